#pragma once

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/symbol_map.h"
#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// What the rules of control flow need of the walker.
class SubgraphWalker {
 public:
  /// Gives the graph's outputs, and replaces the facts of any earlier walk. It runs only where
  /// `reached` holds.
  virtual Facts walk(Graph& graph, const Facts& inputs, const Cond& reached) = 0;

 protected:
  ~SubgraphWalker() = default;
};

/// One node, as a rule sees it: inputs by position, attributes by name. The accessors throw
/// `Undecidable` when an input is not known that well, which leaves only the results' dtypes.
class Call {
 public:
  Call(const Model& model, const GraphNode& node, SubgraphWalker& walker)
      : model_(model), node_(node), walker_(walker) {}

  std::string_view op() const { return node_.op; }
  int64_t opset() const { return node_.opset; }
  size_t size() const { return node_.inputs.size(); }
  size_t resultCount() const { return node_.outputs.size(); }

  bool given(size_t input) const { return input < size() && node_.inputs[input] != kAbsent; }
  /// Throws `Contradiction` if the input is left out.
  const Fact& operator[](size_t input) const;
  /// The inputs from `first` on.
  Facts inputs(size_t first = 0) const;
  /// A tensor of which nothing is known, if the input is unknown.
  const TensorFact& tensor(size_t input) const;
  DType dtype(size_t input) const { return tensor(input).dtype; }
  const Dims& dims(size_t input) const { return tensor(input).dims(); }
  /// The dims of an input that must have this rank; fresh ones if they are not known.
  Dims dims(size_t input, size_t rank) const;
  /// The elements of a tensor of known size. An unknown one is a fresh symbol of any sign.
  Dims integers(size_t input) const;
  /// The element of a tensor that has one.
  Expr integer(size_t input) const;
  /// Integers that older opsets take as an attribute, and newer ones as an input.
  std::optional<Dims> integers(std::string_view name, size_t input) const;

  bool has(std::string_view name) const { return node_.find(name) != nullptr; }
  /// Throws `Contradiction` if it is missing.
  const Attribute& attribute(std::string_view name) const;
  int64_t number(std::string_view name) const { return attribute(name).integer; }
  int64_t number(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  std::string_view text(std::string_view name, std::string_view fallback) const;
  Axes numbers(std::string_view name) const;
  /// Demands `count` of them. Each is `fallback` if the attribute is missing.
  Axes numbers(std::string_view name, size_t count, int64_t fallback) const;
  DType dtype(std::string_view name, DType fallback) const;

  Graph& graph(std::string_view name) const;
  const Value& value(ValueId id) const { return model_[id]; }
  Facts walk(Graph& graph, const Facts& inputs, const Cond& reached) const {
    return walker_.walk(graph, inputs, reached);
  }

  /// A tensor with the first input's dtype.
  TensorFact shaped(std::optional<Dims> shape) const { return {dtype(0), std::move(shape)}; }
  /// A tensor with an input's dtype and shape, and other elements.
  Fact like(size_t input) const;

 private:
  const Model& model_;
  const GraphNode& node_;
  SubgraphWalker& walker_;
};

/// Gives the result, or a tuple of them; those that the node does not ask for are ignored.
///
/// A rule states what the operator needs with `demand`, which throws `Contradiction` if that cannot
/// hold. Where the specification and ONNX Runtime differ on a size, the rule gives a fresh one.
using Rule = Fact (*)(const Call&);

/// Space-separated operators, and their rule. One of another domain is "domain::Name".
struct RuleEntry {
  std::string_view names;
  Rule rule;
};

/// Registers rules when it is constructed: each family has one at namespace scope.
struct Rules {
  Rules(std::initializer_list<RuleEntry> entries);
};

/// The opsets that the rules were written for. Before the oldest, broadcasting was different.
constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 27;

/// Null if the node has no rule.
Rule findRule(const GraphNode& node);

/// Demands that each is a size, which is to say not negative.
Dims asSizes(Dims values);

}  // namespace shapeprop::onnx_side
