#pragma once

#include "export/driver/export_graph.h"
#include "passes/specialize/builder.h"

/// Makes the edges of a graph flat, as an ONNX file's are.
namespace shapeprop {

/// Adds an input for each tensor and run-time number in the arguments, and builds the arguments
/// from those. The old inputs stay, unused once the graph has been folded.
std::vector<ExportGraph::Port> flattenInputs(const Analysis& analysis, Builder& builder);

/// Returns each tensor and number in the results apart, or only those in the groups that `pick`
/// names. The graph must have been folded.
std::vector<ExportGraph::Port> flattenOutputs(const Analysis& analysis,
                                              const std::vector<std::string>& names,
                                              const std::vector<std::string>& pick);

}  // namespace shapeprop
