#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "csrc/expr/condition.h"
#include "csrc/expr/node.h"

namespace shapeprop {

/// Owns symbols and interned expressions, and what is assumed of them. Not thread-safe.
class Pool {
 public:
  /// The range of an input size unless the user gives another.
  static constexpr Range kDefaultRange{1, int64_t{1} << 24};
  /// An expression of more nodes than this widens to a fresh symbol.
  static constexpr int kMaxExprSize = 200;

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// The input symbol of this name, made with `range` if it is new.
  Expr input(const std::string& name, Range range = kDefaultRange);
  Expr fresh(Range range = {});
  /// A fresh symbol from `lo` up to `limit`.
  Expr freshUpTo(Expr limit, int64_t lo = 0);
  Expr wildcard(Range range);

  /// Finds a symbol by its name or its identifier.
  std::optional<Expr> find(std::string_view name) const;
  /// Names a fresh symbol that has no name yet. Returns false if the name is taken.
  bool setName(Expr symbol, const std::string& name);
  /// Keeps made-up names from colliding with `name`.
  void reserveName(const std::string& name) { reserved_.insert(name); }
  /// Gives a fresh symbol the next free name of u0, u1, ... if it has none.
  void ensureNamed(const Node& symbol);

  const std::vector<Expr>& inputs() const { return inputs_; }
  int symbolCount() const { return symbolCount_; }

  /// Takes `condition` as true from now on. Returns false if it cannot be; the enclosing
  /// `Scope` is then fit only to be closed.
  [[nodiscard]] bool assume(const Cond& condition);
  bool isAssumed(const Cond& disjunction) const;

  /// Forgets, when it ends, what was assumed during its life.
  class Scope {
   public:
    explicit Scope(Pool& pool);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Pool& pool_;
    size_t undoSize_;
    size_t compoundSize_;
    size_t disjunctionSize_;
  };

  /// Marks the symbols made during its life as new numbers each time round a loop.
  class LoopBody {
   public:
    explicit LoopBody(Pool& pool) : pool_(pool) { ++pool_.loopDepth_; }
    LoopBody(const LoopBody&) = delete;
    LoopBody& operator=(const LoopBody&) = delete;
    ~LoopBody() { --pool_.loopDepth_; }

   private:
    Pool& pool_;
  };

  // The rest serves the algebra.

  /// Changes whenever the assumptions do, which outdates every cache at once.
  uint64_t epoch() const { return epoch_; }
  /// Interns, and applies what is assumed of the result. The parts must be simplified.
  Expr make(Polynomial sum);
  Expr make(Op op, std::vector<Expr> operands);
  Expr simplified(const Node& node);

  enum class Operation : uint8_t { Add, Subtract, Multiply, FloorDiv, Min, Max };

  /// Models repeat the same few size computations in every layer.
  template <typename Compute>
  Expr memoized(Operation operation, Expr a, Expr b, const Compute& compute) {
    const size_t index = (hashOf(a) * 31 + hashOf(b)) * 7 + static_cast<size_t>(operation);
    Memo& memo = memos_[index % memos_.size()];
    if (memo.epoch == epoch_ && memo.operation == operation && memo.a == a && memo.b == b) {
      return memo.result;
    }
    const Expr result = compute();
    memo = {epoch_, operation, a, b, result};
    return result;
  }

 private:
  struct Memo {
    uint64_t epoch = 0;
    Operation operation = Operation::Add;
    Expr a, b, result;
  };
  struct NodeHash {
    size_t operator()(const Node* node) const { return node->hash; }
  };
  struct NodeEqual {
    bool operator()(const Node* a, const Node* b) const {
      return a->op == b->op && a->operands == b->operands && a->sum == b->sum;
    }
  };

  static size_t hashOf(Expr expr) {
    return expr.isConstant() ? static_cast<size_t>(expr.value()) : expr.node()->hash;
  }

  Node& newSymbol(SymbolKind kind, Range range);
  void bindName(const Node& symbol, const std::string& name);
  const Node& intern(Node node);
  Expr settle(const Node& node);

  // assume.cpp
  Assumed& edit(const Node& node);
  bool assumeRange(Expr expr, Range range);
  bool narrowAtoms(const Polynomial& sum, Range range);
  bool assumeZero(Expr expr);
  bool rewrite(const Node& atom, Expr replacement);
  bool assumeCongruence(const Node& symbol, int64_t modulus, int64_t residue);
  bool restateCompounds(const Node& symbol);

  std::deque<Node> nodes_;
  std::unordered_set<const Node*, NodeHash, NodeEqual> interned_;
  std::map<std::tuple<const Node*, int64_t, int64_t>, const Node*> quotients_;
  std::map<std::string, const Node*, std::less<>> names_;
  std::unordered_set<std::string> reserved_;
  std::vector<Expr> inputs_;
  std::vector<Memo> memos_ = std::vector<Memo>(1021);
  int symbolCount_ = 0;
  int nextFreshName_ = 0;
  int loopDepth_ = 0;
  int assumeDepth_ = 0;
  uint64_t epoch_ = 1;

  std::vector<std::pair<const Node*, Assumed>> undo_;
  /// Bounds on more than a bare symbol, which a new rewrite of a symbol may put in other terms.
  std::vector<Relation> compounds_;
  std::vector<Cond> disjunctions_;
};

}  // namespace shapeprop
