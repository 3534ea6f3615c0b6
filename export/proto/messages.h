#pragma once

#include <onnx/onnx_pb.h>

#include <unordered_map>

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// A message whose members live in the arena too. Before protobuf 26, `Arena::Create` gives one
/// that frees them itself.
template <typename Message>
Message* createIn(google::protobuf::Arena* arena) {
  return Message::default_instance().New(arena);
}

/// The protobuf messages of one model, less the payload of its large initializers.
class Messages {
 public:
  explicit Messages(std::string_view bytes);

  onnx::ModelProto& root() { return *root_; }
  bool holdsDataOf(const onnx::TensorProto& tensor) const { return !large_.contains(&tensor); }
  /// With the payloads put back. It takes the messages apart, so call it once.
  std::string serialize();

 private:
  void mergeGraph(std::string_view bytes);

  google::protobuf::Arena arena_;
  onnx::ModelProto* root_;
  /// The whole field, tag included, that each large initializer came from.
  std::unordered_map<const onnx::TensorProto*, std::string_view> large_;
};

/// Nothing for a map, a sparse tensor or a missing type.
std::optional<DeclaredType> readType(const onnx::TypeProto& type);
/// Keeps what `DeclaredType` does not cover, such as denotations.
void writeType(const DeclaredType& declared, onnx::TypeProto& type);

/// With `withData`, the contents of a small tensor too. Throws `UsageError` if it is malformed.
TensorFact readTensor(const onnx::TensorProto& tensor, bool withData);
TensorFact readTensor(const onnx::SparseTensorProto& tensor);
/// For a tensor whose dims and contents are all constants.
void writeTensor(const TensorFact& fact, onnx::TensorProto& tensor);

/// The `location` of each tensor whose data lies in another file.
std::set<std::string> externalFilesOf(const onnx::ModelProto& model);

Model readModel(Messages& messages);
/// Into the messages that the model was read from.
void writeModel(const Model& model);
/// Of a model that has none, into a message of an arena. It leaves the weights out.
void writeGraph(const Model& model, onnx::GraphProto& graph);
/// A subgraph is left empty.
void writeAttribute(const Attribute& attribute, onnx::AttributeProto& proto);

/// The tag and the length of a field of so many bytes.
std::string fieldHeader(int field, size_t length);
constexpr size_t kMaxMessageBytes = std::numeric_limits<int>::max();

}  // namespace shapeprop::onnx_side
