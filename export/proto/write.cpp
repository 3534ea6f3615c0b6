// Puts a model's nodes and declared types back into its messages.

#include <unordered_set>

#include "csrc/shape/interruption.h"
#include "export/proto/messages.h"

namespace shapeprop::onnx_side {
namespace {

using google::protobuf::RepeatedPtrField;
using onnx::AttributeProto;

/// Empties a list without clearing its messages, which live on in the arena.
template <typename Message>
void detachAll(RepeatedPtrField<Message>& list) {
  list.UnsafeArenaExtractSubrange(0, list.size(), nullptr);
}

void writeAttribute(const Attribute& attribute, AttributeProto& proto) {
  proto.set_name(std::string(attribute.name));
  if (attribute.value.isTensor()) {
    proto.set_type(AttributeProto::TENSOR);
    writeTensor(attribute.value.tensor(), *proto.mutable_t());
  } else if (!attribute.integers.empty()) {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Add(attribute.integers.begin(), attribute.integers.end());
  } else {
    proto.set_type(AttributeProto::INT);
    proto.set_i(attribute.integer);
  }
}

/// Hashes and compares types by value.
struct SameType {
  size_t operator()(const DeclaredType* type) const {
    auto hash = static_cast<size_t>(onnxCode(type->dtype));
    for (const DeclaredDim& dim : type->dims ? *type->dims : std::span<const DeclaredDim>()) {
      hash = hash * 31 + static_cast<size_t>(dim.size) + std::hash<std::string_view>()(dim.name);
    }
    return hash;
  }
  bool operator()(const DeclaredType* a, const DeclaredType* b) const { return *a == *b; }
};

class Writer {
 public:
  explicit Writer(const Model& model) : model_(model), isPort_(model.values.size()) {}

  void write(const Graph& graph) {
    onnx::GraphProto& proto = *graph.source;
    writePorts(graph.inputs, *proto.mutable_input());
    writePorts(graph.outputs, *proto.mutable_output());
    detachAll(*proto.mutable_value_info());
    for (const Initializer& initializer : graph.initializers) {
      // An initializer states its own type.
      if (model_[initializer.value].source != nullptr) writeValueInfo(initializer.value, proto);
    }
    for (const GraphNode& node : graph.nodes) {
      checkInterrupt();
      for (const ValueId output : node.outputs) writeValueInfo(output, proto);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr) write(*attribute.graph);
      }
    }
    if (!model_.rewritten) return;
    detachAll(*proto.mutable_node());
    for (const GraphNode& node : graph.nodes) writeNode(node, proto);
    detachAll(*proto.mutable_initializer());
    detachAll(*proto.mutable_sparse_initializer());
    for (const Initializer& initializer : graph.initializers) {
      initializer.source->set_name(nameOf(initializer.value));
      if (initializer.sparse != nullptr) {
        proto.mutable_sparse_initializer()->UnsafeArenaAddAllocated(initializer.sparse);
      } else {
        proto.mutable_initializer()->UnsafeArenaAddAllocated(initializer.source);
      }
    }
  }

 private:
  std::string nameOf(ValueId id) const { return std::string(id == kAbsent ? "" : model_[id].name); }

  /// The walk takes a sparse tensor for the dense one that runtimes make of it.
  static void restate(const Value& value, onnx::ValueInfoProto& info) {
    if (value.declared && !info.type().has_sparse_tensor_type()) {
      writeType(*value.declared, *info.mutable_type());
    }
  }

  void writePorts(const ValueIds& ports, RepeatedPtrField<onnx::ValueInfoProto>& list) {
    for (int position = 0; const ValueId id : ports) {
      const Value& value = model_[id];
      onnx::ValueInfoProto& info = list[position++];
      isPort_[static_cast<size_t>(id)] = true;
      info.set_name(nameOf(id));
      restate(value, info);
    }
  }

  void writeValueInfo(ValueId id, onnx::GraphProto& graph) {
    if (id == kAbsent || isPort_[static_cast<size_t>(id)]) return;
    const Value& value = model_[id];
    if (!value.declared && value.source == nullptr) return;
    onnx::ValueInfoProto& info = *graph.add_value_info();
    if (value.source == nullptr) {
      info.unsafe_arena_set_allocated_type(sharedType(*value.declared, graph.GetArena()));
    } else {
      info = *value.source;
      restate(value, info);
    }
    info.set_name(nameOf(id));
  }

  /// A model has few distinct types, and the arena lets many messages point to one.
  onnx::TypeProto* sharedType(const DeclaredType& declared, google::protobuf::Arena* arena) {
    onnx::TypeProto*& type = types_[&declared];
    if (type == nullptr) {
      type = google::protobuf::Arena::Create<onnx::TypeProto>(arena);
      writeType(declared, *type);
    }
    return type;
  }

  void writeNode(const GraphNode& node, onnx::GraphProto& graph) {
    if (node.source != nullptr) {
      graph.mutable_node()->UnsafeArenaAddAllocated(node.source);
    } else {
      graph.add_node()->set_name(nameOf(node.outputs.at(0)));
    }
    onnx::NodeProto& proto = *graph.mutable_node()->rbegin();
    if (proto.op_type() != node.op) proto.set_op_type(std::string(node.op));
    proto.clear_input();
    proto.clear_output();
    for (const ValueId id : node.inputs) proto.add_input(nameOf(id));
    for (const ValueId id : node.outputs) proto.add_output(nameOf(id));
    // Nodes that come from different subgraphs may share a name, which runtimes reject.
    if (!proto.name().empty() && !nodeNames_.insert(proto.name()).second) proto.clear_name();
    detachAll(*proto.mutable_attribute());
    for (const Attribute& attribute : node.attributes) {
      if (attribute.source != nullptr) {
        proto.mutable_attribute()->UnsafeArenaAddAllocated(attribute.source);
      } else {
        writeAttribute(attribute, *proto.add_attribute());
      }
    }
  }

  const Model& model_;
  std::vector<bool> isPort_;
  std::unordered_map<const DeclaredType*, onnx::TypeProto*, SameType, SameType> types_;
  std::unordered_set<std::string_view> nodeNames_;
};

}  // namespace

void writeModel(const Model& model) { Writer(model).write(model.main()); }

}  // namespace shapeprop::onnx_side
