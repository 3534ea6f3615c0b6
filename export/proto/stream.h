#pragma once

#include <map>

#include "export/ir/graph.h"

/// Writes a model that was built in memory. Each weight goes from its owner straight to the sink.
namespace shapeprop::onnx_side {

using Metadata = std::map<std::string, std::string>;

/// Where weights go that do not fit into the model's own file.
struct ExternalData {
  /// The name of that file, beside the model's.
  std::string location;
  ByteSink sink;
};

/// Whether the weights would take the file past protobuf's limit of 2 GB.
bool needsExternalData(const Model& model);

void streamModel(const Model& model, const Metadata& metadata, const ByteSink& sink,
                 const ExternalData* external = nullptr);

}  // namespace shapeprop::onnx_side
