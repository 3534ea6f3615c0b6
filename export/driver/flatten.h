#pragma once

#include "export/driver/bridge.h"
#include "export/driver/export_graph.h"
#include "export/lower/flat_graph.h"

namespace shapeprop {

struct Flattened {
  /// Its inputs and weights bear their final names, and the weights are in the state dict's order.
  onnx_side::FlatGraph graph;
  std::vector<std::string> inputNames;
  std::vector<std::string> outputNames;
  /// The weights that training, or a caller, may give other values.
  std::set<std::string> replaceable;
  /// Sharper facts, which hold only with the defaults of the domain.
  std::unordered_map<onnx_side::ValueId, Fact> withDefaults;
};

/// Copies the rewritten JIT graph, which must outlive the copy, and makes its writes to lists pure.
Flattened flattenGraph(ExportGraph& source, const ExportOptions& options, Bridge& bridge);

}  // namespace shapeprop
