#pragma once

#include "export/ir/graph.h"
#include "passes/jit.h"

namespace shapeprop {

/// Borrows the tensor.
std::shared_ptr<const onnx_side::Weight> weightOf(const at::Tensor& tensor);

/// Replaces what follows from weights and constants alone by weights that torch computes as they
/// are written. Those named in `kept` take no part, and unless `thoroughly` only constants do.
void foldWeights(onnx_side::Model& model, bool thoroughly, const std::set<std::string>& kept);

}  // namespace shapeprop
