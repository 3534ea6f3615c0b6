#pragma once

#include "export/annotate/annotate.h"
#include "export/driver/export.h"
#include "export/driver/export_graph.h"

/// What an export says of itself: to its caller, and in the file's metadata.
namespace shapeprop {

/// All that is known before the graph is lowered.
ExportSummary summarize(const ExportGraph& graph, std::vector<std::string> inputNames,
                        std::vector<std::string> outputNames);

/// Also enters the facts of the inputs in the current `SymbolMap`.
onnx_side::ExportFacts factsForFinishing(const ExportGraph& graph, ExportSummary& summary,
                                         const ExportOptions& options,
                                         std::set<std::string> replaceable);

/// Adds what finishing found. Throws `ModelError` if the ONNX graph is provably another model.
void complete(ExportSummary& summary, const onnx_side::Finished& finished,
              const std::function<Site(const std::string& value)>& siteOf);

}  // namespace shapeprop
