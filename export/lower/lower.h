#pragma once

#include "export/lower/flat_graph.h"

namespace shapeprop::onnx_side {

struct LoweredGraph {
  /// Its nodes point to the origins of the flat graph, which must outlive it.
  Model model;
  /// Each tensor of the flat graph, and the value that stands for it.
  std::vector<std::pair<ValueId, ValueId>> counterparts;
};

/// Works in the `SymbolMap` of the graph's facts, and keeps the names of its inputs and weights.
/// Throws one `ModelError` that lists every operator that it cannot lower.
LoweredGraph lowerToOnnx(const FlatGraph& flat, int64_t opset);

}  // namespace shapeprop::onnx_side
