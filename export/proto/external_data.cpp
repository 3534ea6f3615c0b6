// Finds every tensor of a model, also in functions that nothing calls and in graphs for training.

#include "export/proto/messages.h"

namespace shapeprop::onnx_side {
namespace {

class Locations {
 public:
  std::set<std::string> of(const onnx::ModelProto& model) && {
    add(model.graph());
    for (const onnx::FunctionProto& function : model.functions()) {
      addAll(function.node());
      addAll(function.attribute_proto());
    }
    for (const onnx::TrainingInfoProto& training : model.training_info()) {
      add(training.initialization());
      add(training.algorithm());
    }
    return std::move(found_);
  }

 private:
  template <typename Message>
  void addAll(const google::protobuf::RepeatedPtrField<Message>& messages) {
    for (const Message& message : messages) add(message);
  }

  void add(const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") found_.insert(entry.value());
    }
  }

  void add(const onnx::SparseTensorProto& tensor) {
    add(tensor.values());
    add(tensor.indices());
  }

  void add(const onnx::AttributeProto& attribute) {
    add(attribute.t());
    addAll(attribute.tensors());
    add(attribute.sparse_tensor());
    addAll(attribute.sparse_tensors());
    add(attribute.g());
    addAll(attribute.graphs());
  }

  void add(const onnx::NodeProto& node) { addAll(node.attribute()); }

  void add(const onnx::GraphProto& graph) {
    addAll(graph.initializer());
    addAll(graph.sparse_initializer());
    addAll(graph.node());
  }

  std::set<std::string> found_;
};

}  // namespace

std::set<std::string> externalFilesOf(const onnx::ModelProto& model) {
  return Locations().of(model);
}

}  // namespace shapeprop::onnx_side
