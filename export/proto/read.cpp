// Resolves the names of a model's messages, and rejects a graph that is not well formed.

#include <algorithm>
#include <format>
#include <map>
#include <memory_resource>

#include "csrc/shape/interruption.h"
#include "export/proto/messages.h"

namespace shapeprop::onnx_side {
namespace {

using google::protobuf::RepeatedPtrField;
using onnx::AttributeProto;
using onnx::NodeProto;

/// Of subgraphs and function calls together.
constexpr int kMaxDepth = 64;
/// Functions that call each other twice over would otherwise grow without bound.
constexpr size_t kMaxCalledNodes = 500000;

using Opsets = RepeatedPtrField<onnx::OperatorSetIdProto>;

std::string_view canonical(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

int64_t versionOf(const Opsets& opsets, std::string_view domain) {
  for (const auto& opset : opsets) {
    if (canonical(opset.domain()) == domain) return opset.version();
  }
  return 0;
}

Attribute::Kind kindOf(const AttributeProto& proto) {
  using enum Attribute::Kind;
  if (proto.has_g()) return Subgraph;
  if (proto.has_t() || proto.has_sparse_tensor()) return Tensor;
  if (proto.has_s() || proto.strings_size() > 0) return proto.has_s() ? Text : Texts;
  if (proto.has_f() || proto.floats_size() > 0) return proto.has_f() ? Float : Floats;
  return proto.has_i() ? Integer : Integers;
}

/// The names of one graph or function body.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  /// Inside a function: the attributes of the call, then the function's defaults.
  const std::vector<Attribute>* arguments = nullptr;
  int depth = 0;
  std::pmr::monotonic_buffer_resource memory{};
  std::pmr::unordered_map<std::string_view, ValueId> names{&memory};

  std::optional<ValueId> find(std::string_view name) const {
    const auto found = names.find(name);
    if (found != names.end()) return found->second;
    return outer != nullptr ? outer->find(name) : std::nullopt;
  }
};

class Reader {
 public:
  explicit Reader(Messages& messages) : messages_(messages), root_(messages.root()) {
    for (onnx::FunctionProto& function : *root_.mutable_functions()) {
      functions_[{canonical(function.domain()), function.name(), function.overload()}] = &function;
    }
  }

  Model read() && {
    // The first two versions of the format had one opset, and no field for it.
    if (root_.opset_import().empty() && root_.ir_version() >= 3) {
      throw UsageError("the model imports no opset");
    }
    model_.opset = versionOf(root_.opset_import(), "");
    model_.hasHiddenReads = root_.training_info_size() > 0;
    model_.externalFiles = externalFilesOf(root_);
    for (const onnx::TrainingInfoProto& training : root_.training_info()) {
      for (const auto& binding : training.initialization_binding()) trained_.insert(binding.key());
      for (const auto& binding : training.update_binding()) trained_.insert(binding.key());
    }
    Scope outermost;
    outermost.opsets = &root_.opset_import();
    readGraph(*root_.mutable_graph(), outermost);
    return std::move(model_);
  }

 private:
  ValueId define(const std::string& name, Scope& scope) {
    const ValueId id = model_.add(name);
    if (!scope.names.emplace(name, id).second) {
      throw UsageError("the value '" + name + "' is defined twice");
    }
    return id;
  }

  void declare(ValueId id, onnx::ValueInfoProto& info) {
    model_[id].declared = readType(info.type());
    model_[id].source = &info;
  }

  Graph& beginGraph(const Scope& scope) {
    if (scope.depth > kMaxDepth) {
      throw UsageError(std::format(
          "subgraphs and functions are nested more than {} deep, or a function calls itself",
          kMaxDepth));
    }
    Graph& graph = model_.graphs.emplace_back();
    graph.firstValue = static_cast<ValueId>(model_.values.size());
    return graph;
  }

  static ValueId resultNamed(const std::string& name, const Scope& scope) {
    const ValueId id = scope.find(name).value_or(kAbsent);
    if (id == kAbsent) throw UsageError("nothing defines the output '" + name + "'");
    return id;
  }

  Graph* readGraph(onnx::GraphProto& proto, const Scope& outer) {
    Scope scope{&outer, outer.opsets, outer.arguments, outer.depth + 1};
    scope.names.reserve(static_cast<size_t>(proto.node_size()) +
                        static_cast<size_t>(proto.initializer_size()));
    Graph& graph = beginGraph(scope);
    graph.source = &proto;
    for (onnx::ValueInfoProto& input : *proto.mutable_input()) {
      declare(graph.inputs.emplace_back(define(input.name(), scope)), input);
    }
    const auto initialize = [&](onnx::TensorProto& source, TensorFact fact,
                                onnx::SparseTensorProto* sparse) {
      // ONNX Runtime reads the outer value of that name instead, if another branch reads it.
      if (outer.find(source.name())) {
        fact = TensorFact(fact.dtype, std::nullopt);
        model_.hasHiddenReads = true;
      }
      const auto known = scope.names.find(source.name());
      const bool isInput =
          known != scope.names.end() && known->second - graph.firstValue < proto.input_size();
      // Before version 4 every initializer had to be listed as an input.
      graph.initializers.push_back({isInput ? known->second : define(source.name(), scope),
                                    std::move(fact), isInput && root_.ir_version() >= 4, &source,
                                    sparse});
    };
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      const bool isFixed = messages_.holdsDataOf(tensor) && !trained_.contains(tensor.name());
      initialize(tensor, readTensor(tensor, isFixed), nullptr);
    }
    for (onnx::SparseTensorProto& tensor : *proto.mutable_sparse_initializer()) {
      initialize(*tensor.mutable_values(), readTensor(tensor), &tensor);
    }
    if (proto.quantization_annotation_size() > 0) model_.hasHiddenReads = true;
    readNodes(*proto.mutable_node(), graph, scope);
    for (onnx::ValueInfoProto& output : *proto.mutable_output()) {
      const ValueId id = graph.outputs.emplace_back(resultNamed(output.name(), scope));
      if (id >= graph.firstValue && model_[id].source == nullptr) declare(id, output);
    }
    for (onnx::ValueInfoProto& info : *proto.mutable_value_info()) {
      const auto found = scope.names.find(info.name());
      if (found != scope.names.end() && model_[found->second].source == nullptr) {
        declare(found->second, info);
      }
    }
    return &graph;
  }

  Graph* readCall(onnx::FunctionProto& function, const GraphNode& call, const Scope& caller) {
    calledNodes_ += static_cast<size_t>(function.node_size()) + 1;
    if (calledNodes_ > kMaxCalledNodes) {
      throw UsageError(std::format("its functions expand to over {} nodes", kMaxCalledNodes));
    }
    if (std::ssize(call.inputs) > function.input_size() ||
        std::ssize(call.outputs) > function.output_size()) {
      throw UsageError("a call of '" + function.name() + "' has too many inputs or outputs");
    }
    std::vector<Attribute> arguments(call.attributes.begin(), call.attributes.end());
    for (AttributeProto& fallback : *function.mutable_attribute_proto()) {
      arguments.emplace_back().name = fallback.name();
      arguments.back().source = &fallback;
    }
    Scope scope{nullptr, &function.opset_import(), &arguments, caller.depth + 1};
    Graph& graph = beginGraph(scope);
    for (size_t i = 0; const std::string& name : function.input()) {
      if (i < call.inputs.size() && call.inputs[i] != kAbsent) {
        graph.inputs.push_back(define(name, scope));
      } else {
        scope.names.emplace(name, kAbsent);
      }
      ++i;
    }
    readNodes(*function.mutable_node(), graph, scope);
    for (const std::string& name : function.output()) {
      graph.outputs.push_back(resultNamed(name, scope));
    }
    return &graph;
  }

  void readNodes(RepeatedPtrField<NodeProto>& nodes, Graph& graph, Scope& scope) {
    model_.nodeCount += static_cast<size_t>(nodes.size());
    graph.nodes.reserve(static_cast<size_t>(nodes.size()));
    for (NodeProto& proto : nodes)
      readNode(proto, graph.nodes.emplace_back(model_.memory.get()), scope);
    graph.endValue = static_cast<ValueId>(model_.values.size());
  }

  void readNode(NodeProto& proto, GraphNode& node, Scope& scope) {
    checkInterrupt();
    if (proto.device_configurations_size() > 0) model_.hasHiddenReads = true;
    node.source = &proto;
    node.op = proto.op_type();
    node.domain = canonical(proto.domain());
    node.opset = versionOf(*scope.opsets, node.domain);
    node.inputs.reserve(static_cast<size_t>(proto.input_size()));
    for (const std::string& name : proto.input()) {
      const auto id = name.empty() ? kAbsent : scope.find(name);
      if (!id) {
        throw UsageError(
            std::format("{} reads '{}', which nothing before it defines: the graph is cyclic, "
                        "unsorted or incomplete",
                        node.op, name));
      }
      node.inputs.push_back(*id);
    }
    node.attributes.reserve(static_cast<size_t>(proto.attribute_size()));
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      if (AttributeProto* bound = resolve(attribute, scope)) {
        node.attributes.push_back(readAttribute(attribute.name(), *bound, scope));
      }
    }
    for (const std::string& name : proto.output()) {
      node.outputs.push_back(name.empty() ? kAbsent : define(name, scope));
    }
    if (functions_.empty()) return;
    if (const auto found = functions_.find({node.domain, node.op, proto.overload()});
        found != functions_.end()) {
      node.function = readCall(*found->second, node, scope);
    }
  }

  /// Null for a reference to an attribute that the call leaves out.
  static AttributeProto* resolve(AttributeProto& attribute, const Scope& scope) {
    if (attribute.ref_attr_name().empty()) return &attribute;
    if (scope.arguments == nullptr) {
      throw UsageError("the attribute '" + attribute.name() +
                       "' is a reference outside a function");
    }
    const auto found =
        std::ranges::find(*scope.arguments, attribute.ref_attr_name(), &Attribute::name);
    return found == scope.arguments->end() ? nullptr : found->source;
  }

  Attribute readAttribute(std::string_view name, AttributeProto& proto, const Scope& scope) {
    Attribute attribute;
    attribute.name = name;
    attribute.source = &proto;
    attribute.integer = proto.i();
    attribute.real = proto.f();
    attribute.text = proto.has_t() ? proto.t().raw_data() : proto.s();
    attribute.integers = {proto.ints().data(), static_cast<size_t>(proto.ints_size())};
    attribute.reals = {proto.floats().data(), static_cast<size_t>(proto.floats_size())};
    attribute.texts = model_.keepAll(
        std::vector<std::string_view>(proto.strings().begin(), proto.strings().end()));
    attribute.kind = kindOf(proto);
    if (proto.has_t()) attribute.value = readTensor(proto.t(), true);
    if (proto.has_sparse_tensor()) attribute.value = readTensor(proto.sparse_tensor());
    if (proto.has_g()) attribute.graph = readGraph(*proto.mutable_g(), scope);
    if (proto.graphs_size() > 0) model_.hasHiddenReads = true;
    return attribute;
  }

  Messages& messages_;
  onnx::ModelProto& root_;
  /// By domain, name and overload.
  std::map<std::array<std::string_view, 3>, onnx::FunctionProto*> functions_;
  /// The initializers that training assigns to, of which the file holds only a first value.
  std::set<std::string_view> trained_;
  size_t calledNodes_ = 0;
  Model model_;
};

}  // namespace

Model readModel(Messages& messages) { return Reader(messages).read(); }

}  // namespace shapeprop::onnx_side
