#pragma once

#include <map>
#include <memory>

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// A serialized `ModelProto`, opened. Large initializers stay in the caller's bytes, unread, so
/// those must outlive it. External data is never opened.
class ModelFile {
 public:
  /// Throws `UsageError` for bytes that are no well-formed model.
  explicit ModelFile(std::string_view bytes);
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;
  ~ModelFile();

  Model& model() { return model_; }
  std::map<std::string, std::string> metadata() const;

  /// The file with the nodes and declared types that `model()` has now. Call it once.
  std::string serialize(const std::map<std::string, std::string>& metadata);
  /// The same with nothing but the metadata, and the main graph's ports and `value_info`.
  std::string serializePatch(const std::map<std::string, std::string>& metadata);

 private:
  void update(const std::map<std::string, std::string>& metadata);

  std::unique_ptr<class Messages> messages_;
  Model model_;
};

}  // namespace shapeprop::onnx_side
