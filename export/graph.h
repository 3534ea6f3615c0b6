#pragma once

#include <deque>
#include <memory_resource>
#include <set>
#include <span>
#include <string_view>

#include "csrc/shape/fact.h"

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
class SparseTensorProto;
class TensorProto;
class ValueInfoProto;
}  // namespace onnx

/// An ONNX model with its names resolved. Views and `source` pointers lead into the `ModelFile`
/// that it was read from, so that nothing outside export/proto needs protobuf.
namespace shapeprop::onnx_side {

using ValueId = int32_t;
/// An optional input or output that is left out.
constexpr ValueId kAbsent = -1;
using ValueIds = std::pmr::vector<ValueId>;

/// A `dim_value`, a `dim_param`, or neither.
struct DeclaredDim {
  int64_t size = -1;
  std::string_view name;
  bool operator==(const DeclaredDim&) const = default;
};

enum class Container : uint8_t { Sequence, Optional };

/// A type as a file spells it: a tensor, inside any number of containers.
struct DeclaredType {
  /// Outermost first.
  std::vector<Container> containers;
  DType dtype = DType::Unknown;
  std::optional<std::vector<DeclaredDim>> dims;
  bool operator==(const DeclaredType&) const = default;
};

struct Value {
  /// Kept by the model.
  std::string_view name;
  /// Unknown until the walk reaches it. An optional is None or Optional, never its bare element.
  Fact fact;
  /// Empty if there is none, or if it is a map or a sparse tensor.
  std::optional<DeclaredType> declared;
  onnx::ValueInfoProto* source = nullptr;
};

struct Graph;

struct Attribute {
  std::string_view name;
  int64_t integer = 0;
  float real = 0;
  /// A string, or the raw bytes of a tensor.
  std::string_view text;
  std::span<const int64_t> integers;
  std::span<const float> reals;
  size_t textCount = 0;
  /// A tensor.
  Fact value;
  Graph* graph = nullptr;
  /// Null for a new attribute, which is an integer, integers, or a tensor of constant contents.
  onnx::AttributeProto* source = nullptr;
};

struct GraphNode {
  explicit GraphNode(std::pmr::memory_resource* memory = std::pmr::get_default_resource())
      : inputs(memory), outputs(memory), attributes(memory) {}

  std::string_view op;
  /// Empty for the default domain.
  std::string_view domain;
  /// The version of that domain. 0 if the model does not import it.
  int64_t opset = 0;
  ValueIds inputs;
  ValueIds outputs;
  std::pmr::vector<Attribute> attributes;
  /// The local function that it calls: a copy for this call, with its attributes bound.
  Graph* function = nullptr;
  onnx::NodeProto* source = nullptr;

  bool is(std::string_view standardOp) const {
    return op == standardOp && domain.empty() && function == nullptr;
  }
  const Attribute* find(std::string_view name) const {
    for (const Attribute& attribute : attributes) {
      if (attribute.name == name) return &attribute;
    }
    return nullptr;
  }
};

struct Initializer {
  ValueId value = kAbsent;
  Fact fact;
  /// It is also an input, so a caller may pass another tensor.
  bool isDefault = false;
  /// Of a sparse one, its `values`, which bear the name.
  onnx::TensorProto* source = nullptr;
  onnx::SparseTensorProto* sparse = nullptr;
};

/// What the latest walk found of a graph.
enum class Reach : uint8_t {
  Unknown,
  Runs,
  /// No input leads into it.
  Never,
  /// It fails for every input that leads into it.
  Fails,
};

struct Graph {
  ValueIds inputs;
  ValueIds outputs;
  std::vector<Initializer> initializers;
  std::vector<GraphNode> nodes;
  /// The values that it and its subgraphs defined when it was read.
  ValueId firstValue = 0;
  ValueId endValue = 0;
  Reach reach = Reach::Unknown;
  onnx::GraphProto* source = nullptr;
};

struct Model {
  /// For the many small lists and names, which would cost more to free than to analyse.
  std::unique_ptr<std::pmr::monotonic_buffer_resource> memory =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  /// The main graph comes first.
  std::deque<Graph> graphs;
  std::deque<Value> values;
  /// The version of the default domain.
  int64_t opset = 0;
  size_t nodeCount = 0;
  /// The `location` of each tensor whose data lies in another file.
  std::set<std::string> externalFiles;
  /// Whether parts that are not looked into may name any value: graphs for training, and
  /// annotations for quantization or sharding.
  bool hasHiddenReads = false;
  /// Whether the nodes differ from those of the file.
  bool rewritten = false;
  /// What the views of new attributes point to.
  std::deque<std::vector<int64_t>> integerLists;

  Graph& main() { return graphs.front(); }
  const Graph& main() const { return graphs.front(); }
  Value& operator[](ValueId id) { return values[static_cast<size_t>(id)]; }
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  /// A copy that lives as long as the model.
  std::string_view keep(std::string_view text) const {
    char* copy = static_cast<char*>(memory->allocate(text.size() + 1, 1));
    return {copy, text.copy(copy, text.size())};
  }
  ValueId add(std::string_view name) {
    values.emplace_back().name = keep(name);
    return static_cast<ValueId>(values.size() - 1);
  }
};

/// Visits each node of `graph`, and after it those of its subgraphs.
template <typename AnyGraph, typename Visit>
void forEachNode(AnyGraph& graph, const Visit& visit) {
  for (auto& node : graph.nodes) {
    visit(node);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) forEachNode<AnyGraph>(*attribute.graph, visit);
    }
  }
}

}  // namespace shapeprop::onnx_side
