#pragma once

#include <deque>
#include <memory_resource>
#include <set>
#include <span>
#include <string_view>

#include "csrc/shape/constraint.h"
#include "csrc/shape/fact.h"

namespace onnx {
class AttributeProto;
class GraphProto;
class NodeProto;
class SparseTensorProto;
class TensorProto;
class ValueInfoProto;
}  // namespace onnx

/// An ONNX model with its names resolved, or a flat graph of aten operators. In one that was read
/// from a `ModelFile`, views and `source` pointers lead into that, so that nothing outside
/// export/proto needs protobuf.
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
  enum class Kind : uint8_t { Integer, Float, Text, Integers, Floats, Texts, Tensor, Subgraph };

  std::string_view name;
  Kind kind = Kind::Integer;
  int64_t integer = 0;
  float real = 0;
  /// A string, or the raw bytes of a tensor.
  std::string_view text;
  std::span<const int64_t> integers;
  std::span<const float> reals;
  std::span<const std::string_view> texts;
  /// A tensor.
  Fact value;
  Graph* graph = nullptr;
  /// Null for a new attribute. If that is a tensor, its contents are all constants.
  onnx::AttributeProto* source = nullptr;
};

/// Where in the TorchScript model a node comes from.
struct Origin {
  /// "layer1.0.conv1"
  std::string module;
  /// Finding the source line is slow, and is only needed for a message.
  std::function<Site()> site;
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
  const Origin* origin = nullptr;
  /// Of a new node. Without one, it goes by the name of its first output.
  std::string_view name;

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

using ByteSink = std::function<void(std::string_view)>;

/// The elements of an initializer, which stay with their owner until they are written.
class Weight {
 public:
  virtual ~Weight() = default;
  /// In row-major order, as `raw_data` has them.
  virtual void write(const ByteSink& sink) const = 0;
};

struct Initializer {
  ValueId value = kAbsent;
  Fact fact;
  /// It is also an input, so a caller may pass another tensor.
  bool isDefault = false;
  /// Of a sparse one, its `values`, which bear the name.
  onnx::TensorProto* source = nullptr;
  onnx::SparseTensorProto* sparse = nullptr;
  /// Of one that has no `source`.
  std::shared_ptr<const Weight> weight = nullptr;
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
  std::deque<Origin> origins;

  Graph& main() { return graphs.front(); }
  const Graph& main() const { return graphs.front(); }
  Value& operator[](ValueId id) { return values[static_cast<size_t>(id)]; }
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  /// A copy that lives as long as the model.
  std::string_view keep(std::string_view text) const {
    char* copy = static_cast<char*>(memory->allocate(text.size() + 1, 1));
    return {copy, text.copy(copy, text.size())};
  }
  template <typename Item>
  std::span<const Item> keepAll(const std::vector<Item>& items) const {
    Item* copy = std::pmr::polymorphic_allocator<Item>(memory.get()).allocate(items.size());
    return {copy, std::uninitialized_copy(items.begin(), items.end(), copy)};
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
