#pragma once

#include "passes/differentiate/dependence.h"
#include "passes/operators.h"
#include "passes/specialize/builder.h"

namespace shapeprop {

struct Gradient {
  /// Null if nothing leads to it.
  jit::Value* value = nullptr;
  /// A bool, if only some runs lead to it. In the others `value` may hold anything, since a zero
  /// would not survive an infinite derivative.
  jit::Value* isDefined = nullptr;

  /// Inserts the gradient with zeros where it is not defined.
  jit::Value* orZeros() const;
};

/// Inserts, at the graph's insertion point, the code that takes gradients from the results of
/// nodes to their operands.
class ReversePass {
 public:
  struct Context {
    jit::Graph& graph;
    /// It also covers the nodes that are computed again.
    Findings& findings;
    Dependence& dependence;
    Builder& builder;
    OperatorCache& operators;
  };

  /// `block` is the one that it walks, or null for all that lead to the insertion point.
  explicit ReversePass(const Context& context, const jit::Block* block = nullptr)
      : context_(context), graph_(context.graph), block_(block) {}

  void accumulate(jit::Value* value, Gradient gradient);
  /// The readers of the node's results must have had their turn.
  void propagate(jit::Node* node);

  Gradient of(const jit::Value* value) const;
  /// The values that have a gradient, in the order in which they got it.
  const Values& reached() const { return reached_; }

 private:
  using Gradients = std::vector<Gradient>;
  using Copies = std::unordered_map<jit::Value*, jit::Value*>;

  Gradient gradientOfList(jit::Value* list);
  void propagateOperator(jit::Node* node, const Gradients& seeds);

  // control_flow.cpp
  void propagateBranch(jit::Node* branch, const Gradients& seeds);
  void propagateLoop(jit::Node* loop, const Gradients& seeds);
  /// Computes the block again and then walks it backwards. `copies` binds its parameters.
  ReversePass throughBlock(jit::Block* block, const Gradients& seeds, Copies copies);
  /// Those of `reached` that the walked block takes from outside.
  Values captured() const;

  Context context_;
  jit::Graph& graph_;
  const jit::Block* block_;
  std::unordered_map<const jit::Value*, Gradient> gradients_;
  Values reached_;
};

/// The members of a list that a gradient passes through. Throws `ModelError` if they are open.
Values fixedMembersOf(jit::Value* list);

/// Inserts the sum of two gradients of one value.
Gradient operator+(const Gradient& a, const Gradient& b);

}  // namespace shapeprop
