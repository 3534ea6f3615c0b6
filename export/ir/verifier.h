#pragma once

#include <string>

#include "export/ir/graph.h"

/// Each check gives a line for each breach, which names the node. None means that all is well.
namespace shapeprop::onnx_side {

/// Of any graph: each value is defined once, and is used only after that and within its scope.
std::vector<std::string> checkScopes(const Model& model);

/// The contract between the JIT half of export and lowering. A flat graph holds only pure operators
/// on tensors, numbers and flat lists of them, `prim::If` and `prim::Loop`.
std::vector<std::string> checkFlatGraph(const Model& model);

}  // namespace shapeprop::onnx_side
