#pragma once

#include "passes/findings.h"
#include "passes/scripts/scripts.h"

namespace shapeprop {

inline bool isTensorValue(const jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::TensorType;
}

/// Whether the result follows the elements of the operand, and not just its shape or dtype.
bool passesGradient(const jit::Node* node, size_t position);

/// Whether the node changes a list or a dict.
bool changesContainer(const jit::Node* node);

/// Whether the value is a container that some node may change, perhaps under another name.
bool mayChange(const jit::Value* value);

/// The values of a graph that autograd may connect with some sources.
class Dependence {
 public:
  /// No path leads through `barrier`.
  Dependence(jit::Graph& graph, const Findings& findings, Values sources,
             const jit::Value* barrier = nullptr);

  bool has(const jit::Value* value) const { return dependent_.contains(value); }
  /// Whether the operand has it, or is a container that may have been given it by then.
  bool reaches(const jit::Node* node, size_t position) const;
  /// The same of any operand, of the node or of one inside it.
  bool isReadBy(jit::Node* node) const;
  /// Whether a parameter of a loop has it from before the trip.
  bool isCarried(const jit::Value* value) const { return carried_.contains(value); }

  /// For a value that is new in the graph.
  void copy(const jit::Value* from, const jit::Value* to);

 private:
  void visit(jit::Node* node);
  void visitLoop(jit::Node* loop);
  void mark(const jit::Value* value);

  const Findings& findings_;
  Values sources_;
  const jit::Value* barrier_;
  std::unordered_set<const jit::Value*> dependent_;
  std::unordered_set<const jit::Value*> carried_;
  /// The first statement of the graph that may put a dependent value into a container.
  const jit::Node* firstWrite_ = nullptr;
};

}  // namespace shapeprop
