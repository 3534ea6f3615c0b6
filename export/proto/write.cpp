// Puts a model's nodes and declared types into messages.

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

  void write(const Graph& graph, onnx::GraphProto& proto) {
    if (graph.source == nullptr) proto.set_name(&graph == &model_.main() ? "main" : "block");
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
        if (attribute.graph != nullptr && attribute.source != nullptr) {
          write(*attribute.graph, *attribute.graph->source);
        }
      }
    }
    if (!model_.rewritten) return;
    detachAll(*proto.mutable_node());
    for (const GraphNode& node : graph.nodes) writeNode(node, proto);
    detachAll(*proto.mutable_initializer());
    detachAll(*proto.mutable_sparse_initializer());
    for (const Initializer& initializer : graph.initializers) {
      if (initializer.weight) continue;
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
      if (position == list.size()) list.Add();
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
      type = createIn<onnx::TypeProto>(arena);
      writeType(declared, *type);
    }
    return type;
  }

  void writeNode(const GraphNode& node, onnx::GraphProto& graph) {
    if (node.source != nullptr) {
      graph.mutable_node()->UnsafeArenaAddAllocated(node.source);
    } else {
      graph.add_node()->set_name(node.name.empty() ? nameOf(node.outputs.at(0))
                                                   : std::string(node.name));
      if (!node.domain.empty())
        graph.mutable_node()->rbegin()->set_domain(std::string(node.domain));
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
      if (attribute.source != nullptr && node.source != nullptr) {
        proto.mutable_attribute()->UnsafeArenaAddAllocated(attribute.source);
        continue;
      }
      AttributeProto& written = *proto.add_attribute();
      writeAttribute(attribute, written);
      if (attribute.graph != nullptr) write(*attribute.graph, *written.mutable_g());
    }
  }

  const Model& model_;
  std::vector<bool> isPort_;
  std::unordered_map<const DeclaredType*, onnx::TypeProto*, SameType, SameType> types_;
  std::unordered_set<std::string_view> nodeNames_;
};

}  // namespace

void writeAttribute(const Attribute& attribute, AttributeProto& proto) {
  if (attribute.source != nullptr) proto = *attribute.source;
  proto.set_name(std::string(attribute.name));
  if (attribute.source != nullptr) return;
  switch (attribute.kind) {
    case Attribute::Kind::Integer:
      proto.set_type(AttributeProto::INT);
      return proto.set_i(attribute.integer);
    case Attribute::Kind::Float:
      proto.set_type(AttributeProto::FLOAT);
      return proto.set_f(attribute.real);
    case Attribute::Kind::Text:
      proto.set_type(AttributeProto::STRING);
      return proto.set_s(std::string(attribute.text));
    case Attribute::Kind::Integers:
      proto.set_type(AttributeProto::INTS);
      return proto.mutable_ints()->Add(attribute.integers.begin(), attribute.integers.end());
    case Attribute::Kind::Floats:
      proto.set_type(AttributeProto::FLOATS);
      return proto.mutable_floats()->Add(attribute.reals.begin(), attribute.reals.end());
    case Attribute::Kind::Texts:
      for (const std::string_view text : attribute.texts) proto.add_strings(std::string(text));
      return proto.set_type(AttributeProto::STRINGS);
    case Attribute::Kind::Tensor:
      proto.set_type(AttributeProto::TENSOR);
      return writeTensor(attribute.value.tensor(), *proto.mutable_t());
    case Attribute::Kind::Subgraph:
      proto.set_type(AttributeProto::GRAPH);
      proto.mutable_g();
  }
}

void writeModel(const Model& model) { writeGraph(model, *model.main().source); }

void writeGraph(const Model& model, onnx::GraphProto& graph) {
  Writer(model).write(model.main(), graph);
}

}  // namespace shapeprop::onnx_side
