#pragma once

#include "csrc/expr/lowering.h"
#include "passes/analysis.h"

namespace shapeprop {

/// Turns facts back into values of the graph, at its insertion point.
///
/// The caller walks the graph in order and `offer`s each value. A size is then computed from the
/// first tensors that have its symbols, once for each expression.
class Builder {
 public:
  /// For export, the model's tensors become constants, and sizes take their final form.
  explicit Builder(const Analysis& analysis);

  /// Makes `value` what stands for `fact` until the current `Scope` ends.
  void offer(jit::Value* value, const Fact& fact);
  /// The value that was offered for this very number or object, or null.
  jit::Value* find(const Fact& fact) const;
  /// Null if some part of the fact cannot be had here. A container is made anew, never found.
  jit::Value* build(const Fact& fact, const c10::TypePtr& type);
  /// An `int[]`, or null.
  jit::Value* build(const Dims& dims);

  /// Ends the reach of the values offered in one block.
  class Scope {
   public:
    explicit Scope(Builder& builder) : builder_(builder), size_(builder.undo_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Builder& builder_;
    size_t size_;
  };

  // For `lower`. Each gives null if an operand is null.
  using Value = jit::Value*;
  Value constant(int64_t value);
  static Value symbol(Expr /*symbol*/) { return nullptr; }
  Value operand(Expr expr);
  Value apply(Arithmetic operation, Value a, Value b);

 private:
  /// A number is held by `value`, or else is a dim of `tensor`.
  struct Source {
    Value value = nullptr;
    Value tensor = nullptr;
    int64_t axis = 0;
  };

  Expr latest(Expr expr) const { return analysis_.backEnd ? expr.simplified() : expr; }
  void addSource(Expr expr, const Source& source);
  Value constant(const c10::IValue& value, const c10::TypePtr& type);
  Value call(c10::Symbol kind, at::ArrayRef<Value> inputs, const c10::TypePtr& type);
  Value buildCondition(const Cond& condition);
  Value buildObject(const Fact& fact);
  Value buildContainer(const Fact& fact, const c10::TypePtr& stated);

  const Analysis& analysis_;
  jit::Graph& graph_;
  std::unordered_map<int64_t, Value> integers_;
  std::unordered_map<ObjectId, Value> modelObjects_;
  std::unordered_map<Expr, Source> numbers_;
  std::unordered_map<ObjectId, Value> objects_;
  std::vector<std::variant<Expr, ObjectId>> undo_;
};

/// Gives the nodes inserted before `node`, while it lives, that node's source line and scope.
class InsertBefore {
 public:
  explicit InsertBefore(jit::Node* node) : node_(node), previous_(node->prev()), guard_(node) {}
  InsertBefore(const InsertBefore&) = delete;
  InsertBefore& operator=(const InsertBefore&) = delete;
  ~InsertBefore();

 private:
  jit::Node* node_;
  jit::Node* previous_;
  jit::WithInsertPoint guard_;
};

}  // namespace shapeprop
