#pragma once

#include <string>

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// A flat graph or an ONNX graph as text: a line for each node, with its facts and source line.
std::string print(const Model& model);

}  // namespace shapeprop::onnx_side
