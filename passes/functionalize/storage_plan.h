#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// Chooses the tensors that the storage model holds, as whole classes of possible aliases. It is
/// made before the graph changes, and after the results of writes have lost their uses.
class StoragePlan {
 public:
  StoragePlan(const Analysis& analysis, OperatorCache& operators);

  /// Adds the class of `tensor`, and those that decide its layout. False if the model cannot hold
  /// them, and the plan is then of no use.
  bool include(jit::Value* tensor);

  struct Class {
    DType dtype;
    /// The innermost block that makes all the members.
    jit::Block* home;
  };

  /// What a node does with the members among its operands, other than to read their elements.
  enum class Role : uint8_t { Reads, Writes, ViewsOrCopies, AsksContiguity };

  const std::vector<Class>& classes() const { return classes_; }
  /// The position of the class of a tensor or a list, if it is a member.
  std::optional<size_t> classOf(jit::Value* value) const;
  /// Whether a member gets a new storage, rather than that of other members.
  bool isNew(jit::Value* member) const;
  /// The member in whose order a new one has its dims in memory. Null for the usual order.
  jit::Value* layoutOf(jit::Value* member) const;
  Role roleOf(jit::Node* node) const;
  /// Whether the node views, holds or yields this operand, and does not read it.
  bool passesOn(jit::Node* node, size_t position) const {
    return passed_.contains({node, position});
  }
  /// Whether the node makes a container only for operators that read the tensors in it.
  bool isTemporary(jit::Node* node) const;

 private:
  using Values = std::vector<jit::Value*>;
  using Flows = std::unordered_map<jit::Value*, Values>;

  void classify(jit::Node* node);
  void classifyContainer(jit::Node* node);
  void classifyBlocks(jit::Node* node);
  void flow(jit::Node* user, size_t position, jit::Value* to);
  void exclude(at::ArrayRef<jit::Value*> values);

  /// `value`, and all whose storage it may have. With `repeats`, only where repeated elements pass.
  Values sourcesOf(jit::Value* value, bool repeats = false) const;
  bool canWrite(jit::Node* write, jit::Value* target) const;
  bool includeLayout(jit::Value* tensor);

  const Findings& findings_;
  OperatorCache& operators_;
  bool takesGradients_ = false;
  Flows sources_;
  Flows neighbours_;
  std::set<std::pair<jit::Node*, size_t>> passed_;
  std::unordered_map<jit::Node*, Role> roles_;
  /// What is made, or used, in a way that positions cannot stand for.
  std::unordered_set<jit::Value*> excluded_;
  std::vector<Class> classes_;
  std::unordered_map<jit::Value*, size_t> members_;
  std::unordered_map<jit::Value*, jit::Value*> layouts_;
};

}  // namespace shapeprop
