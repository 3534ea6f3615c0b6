#include "csrc/shape/branch.h"

#include <algorithm>

#include "csrc/shape/merge.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

constexpr int kMaxComparisons = 16;

int countComparisons(const Cond& condition) {
  int count = 0;
  condition.allExprs([&](Expr) { return ++count > 0; });
  return count;
}

class BranchMerger : public Merger {
 public:
  BranchMerger(Cond condition, const Outcome& whenTrue, const Outcome& whenFalse, int mark)
      : condition_(std::move(condition)), whenTrue_(whenTrue), whenFalse_(whenFalse), mark_(mark) {}

 protected:
  Expr integers(Expr a, Expr b) override {
    if (a == b) return a;
    const auto known = std::ranges::find(joined_, std::pair(a, b), &Joined::first);
    if (known != joined_.end()) return known->second;
    return joined_.emplace_back(std::pair(a, b), join(a.simplified(), b.simplified())).second;
  }

  Cond truths(const Cond& a, const Cond& b) override {
    if (a == b) return a;
    // One side's divisor may be zero when the other side is taken.
    const auto divides = [](const Cond& side) {
      return !side.allExprs(std::not_fn(&Expr::hasSymbolicDivisor));
    };
    if (divides(a) || divides(b) ||
        countComparisons(condition_) + countComparisons(a) + countComparisons(b) >
            kMaxComparisons) {
      return freshBool();
    }
    if (a.isDecided()) return a.isTrue() ? condition_ || b : !condition_ && b;
    if (b.isDecided()) return b.isTrue() ? !condition_ || a : condition_ && a;
    return (condition_ && a) || (!condition_ && b);
  }

 private:
  using Joined = std::pair<std::pair<Expr, Expr>, Expr>;

  /// Whether it has a value whichever way the branch goes.
  bool isTotal(Expr expr) const { return expr.predates(mark_) && !expr.hasSymbolicDivisor(); }

  /// The same where `knowledge` holds, and with some value elsewhere.
  std::optional<Expr> madeTotal(Expr expr, const Cond& knowledge) const {
    if (!expr.predates(mark_)) return std::nullopt;
    if (!expr.hasSymbolicDivisor()) return expr;
    const Node& node = *expr.node();
    bool isPossible = true;
    const bool divides = node.op == Op::FloorDiv || node.op == Op::Mod;
    const Expr total = rebuild(node, [&](Expr child) {
      const auto part = madeTotal(child, knowledge);
      const bool isDivisor = divides && child == node.operands[1];
      isPossible = isPossible && part && (!isDivisor || boundsUnder(knowledge, child).lo >= 1);
      return isDivisor ? max(1, part.value_or(child)) : part.value_or(child);
    });
    return isPossible && total.predates(mark_) ? std::optional(total) : std::nullopt;
  }

  Expr join(Expr a, Expr b) const {
    try {
      if (isTotal(b) && implies(whenTrue_.knowledge, eq(a, b))) return b;
      if (isTotal(a) && implies(whenFalse_.knowledge, eq(a, b))) return a;
      const auto fromInputs = [&](Expr expr) {
        return expr.dependsOnlyOnInputs() && isTotal(expr);
      };
      if (condition_.allExprs(fromInputs)) {
        const auto totalA = madeTotal(a, whenTrue_.knowledge);
        const auto totalB = madeTotal(b, whenFalse_.knowledge);
        if (totalA && totalB) return select(condition_, *totalA, *totalB);
      }
      const Range range =
          boundsUnder(whenTrue_.knowledge, a).hull(boundsUnder(whenFalse_.knowledge, b));
      const Expr limitA = limitOf(a);
      const Expr limitB = limitOf(b);
      if (!range.hasLo() || !isTotal(limitA) || !isTotal(limitB)) return freshInt(range);
      const Expr limit = max(limitA, limitB);
      return limit.isConstant() ? freshInt(range) : freshSize(limit, range.lo);
    } catch (const Overflow&) {
      return freshInt(a.bounds().hull(b.bounds()));
    }
  }

  Expr limitOf(Expr expr) const {
    while (!expr.predates(mark_) && expr.isSymbol() && expr.node()->symbol.limit) {
      expr = expr.node()->symbol.limit.value_or(expr);
    }
    return expr;
  }

  Cond condition_;
  const Outcome& whenTrue_;
  const Outcome& whenFalse_;
  int mark_;
  std::vector<Joined> joined_;
};

void requireOrFail(const Constraint& constraint, const std::string& failure) {
  demand(SymbolMap::instance().require(constraint), failure);
}

/// Continues as if only `survivor`'s side existed.
Facts continueWith(const Cond& condition, const Outcome& survivor, const Outcome& failed) {
  requireOrFail({condition, failed.failureSite}, failed.failure);
  if (!survivor.results) throw Contradiction(survivor.failure);
  for (const Constraint& constraint : survivor.constraints) {
    requireOrFail(constraint, failed.failure);
  }
  for (const auto& [id, fact] : survivor.writes) SymbolMap::instance().heap().set(id, fact);
  return *survivor.results;
}

void requireIfTaken(const Cond& skipped, const Outcome& side, const Outcome& other) {
  for (const Constraint& constraint : side.constraints) {
    const bool onBothSides = implies(other.knowledge, constraint.condition);
    requireOrFail(
        {onBothSides ? constraint.condition : skipped || constraint.condition, constraint.site},
        "neither side of a branch can run");
  }
}

}  // namespace

Range boundsUnder(const Cond& knowledge, Expr expr) {
  if (expr.isConstant()) return expr.bounds();
  Pool& pool = *expr.node()->pool;
  const Range outside = expr.bounds();
  const Pool::Scope scope(pool);
  return pool.assume(knowledge) ? expr.bounds() : outside;
}

Outcome walkAssuming(const Cond& assumption, const std::function<Facts()>& block) {
  SymbolMap& map = SymbolMap::instance();
  Heap& heap = map.heap();
  const Heap::Checkpoint checkpoint = heap.checkpoint();
  Outcome outcome;
  {
    const SymbolMap::Scope scope(map);
    try {
      demand(map.pool().assume(assumption), "the branch is never taken");
      Facts results = block();
      for (Fact& result : results) result = heap.current(result);
      outcome.results = std::move(results);
      outcome.constraints = scope.constraints();
      outcome.writes = heap.writesSince(checkpoint);
    } catch (const Contradiction& error) {
      outcome.failure = error.what();
      outcome.failureSite = map.site();
    }
  }
  heap.rollBack(checkpoint);
  outcome.knowledge = assumption;
  for (const Constraint& constraint : outcome.constraints) {
    outcome.knowledge = outcome.knowledge && constraint.condition;
  }
  return outcome;
}

Heap::Writes statesAfter(const Outcome& outcome, Heap::Writes objects) {
  Heap& heap = SymbolMap::instance().heap();
  const Heap::Checkpoint checkpoint = heap.checkpoint();
  for (const auto& [id, fact] : outcome.writes) heap.set(id, fact);
  for (auto& [id, fact] : objects) {
    fact = outcome.writes.contains(id) ? outcome.writes.at(id) : stateOf(id);
  }
  heap.rollBack(checkpoint);
  return objects;
}

Facts walkBranches(const Cond& condition, const std::function<Facts()>& whenTrue,
                   const std::function<Facts()>& whenFalse) {
  const Cond holds = condition.simplified();
  if (holds.isDecided()) return holds.isTrue() ? whenTrue() : whenFalse();
  SymbolMap& map = SymbolMap::instance();
  const int mark = map.pool().symbolCount();
  const Cond fails = !holds;
  const Outcome first = walkAssuming(holds, whenTrue);
  const Outcome second = walkAssuming(fails, whenFalse);
  if (!first.results) return continueWith(fails, second, first);
  if (!second.results) return continueWith(holds, first, second);

  BranchMerger merger(holds, first, second, mark);
  Heap& heap = map.heap();
  Heap::Writes writes = first.writes;
  writes.insert(second.writes.begin(), second.writes.end());
  const Heap::Writes others = statesAfter(second, writes);
  writes = statesAfter(first, std::move(writes));
  for (auto& [id, merged] : writes) merged = merger.merge(Fact(merged), others.at(id));
  Facts results;
  for (size_t i = 0; i < first.results->size(); ++i) {
    results.push_back(merger.merge((*first.results)[i], second.results->at(i)));
  }
  for (const auto& [id, merged] : writes) heap.set(id, merged);
  requireIfTaken(fails, first, second);
  requireIfTaken(holds, second, first);
  return results;
}

}  // namespace shapeprop
