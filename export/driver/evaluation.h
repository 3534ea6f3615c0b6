#pragma once

#include "export/ir/graph.h"
#include "passes/jit.h"

namespace shapeprop {

/// Takes the operands of a node, an undefined tensor for each that is absent.
using Evaluation = std::function<at::Tensor(const std::vector<at::Tensor>&)>;

/// How torch computes the only result of an ONNX node. Empty for an operator that it is not taught.
Evaluation evaluationOf(const onnx_side::Model& model, const onnx_side::GraphNode& node);

/// For a tensor whose dims and contents are all constants.
at::Tensor tensorOf(const TensorFact& constant);

}  // namespace shapeprop
