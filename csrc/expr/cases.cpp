#include "csrc/expr/cases.h"

#include <algorithm>

#include "csrc/expr/pool.h"

namespace shapeprop {
namespace {

/// Each split doubles the work.
constexpr int kMaxSplits = 4;

/// A `Min` or a `Max` that is 0 or 1. The innermost comes first.
const Node* indicatorIn(Expr expr) {
  if (expr.isConstant()) return nullptr;
  const Node& node = *expr.node();
  const Node* found = nullptr;
  node.forEachChild([&](const Node& child) {
    if (found == nullptr) found = indicatorIn(Expr::of(&child));
  });
  if (found == nullptr && node.isExtremum() && expr.bounds() == Range{0, 1}) return &node;
  return found;
}

const Node* indicatorIn(const Cond& condition) {
  const Node* found = nullptr;
  condition.allExprs([&](Expr expr) { return (found = indicatorIn(expr)) == nullptr; });
  return found;
}

Expr replaced(Expr expr, const Node& atom, int64_t value) {
  if (expr.node() == &atom) return value;
  if (expr.isConstant() || expr.isSymbol()) return expr;
  return rebuild(*expr.node(), [&](Expr child) { return replaced(child, atom, value); });
}

/// `expr >= 1`, with no `Min` or `Max` at the top.
Cond isPositive(Expr expr) {
  if (expr.isConstant() || !expr.node()->isExtremum()) return ge(expr, 1);
  const auto& operands = expr.node()->operands;
  const bool needsAll = expr.node()->op == Op::Min;
  Cond result(needsAll);
  for (const Expr operand : operands) {
    const bool isAbsolute = !needsAll && std::ranges::count(operands, -operand) > 0;
    const Cond part = isAbsolute ? ne(operand, 0) : isPositive(operand);
    result = needsAll ? result && part : result || part;
  }
  return result;
}

/// What is left of `condition` where `premise` holds. Empty if it never does.
std::optional<Cond> given(const Cond& premise, const Cond& condition) {
  if (premise.isDecided()) return premise.isTrue() ? std::optional(condition) : std::nullopt;
  const Pool::Scope scope(*premise.pool());
  if (!premise.pool()->assume(premise)) return std::nullopt;
  const Cond there = condition.simplified();
  return there.isDecided() ? there : condition;
}

Cond split(const Cond& condition, int splits) {
  const Node* atom = splits > 0 ? indicatorIn(condition) : nullptr;
  if (atom == nullptr) return condition;
  const Cond holds = isPositive(Expr::of(atom));
  const auto side = [&](const Cond& premise, int64_t value) {
    const Cond rest = condition.map([&](Expr expr) { return replaced(expr, *atom, value); });
    return given(premise, split(rest, splits - 1));
  };
  const auto taken = side(holds, 1);
  const auto other = side(!holds, 0);
  if (!taken || !other || taken == other) return taken.value_or(other.value_or(condition));
  if (taken->isTrue()) return holds || *other;
  if (other->isTrue()) return !holds || *taken;
  return (holds && *taken) || (!holds && *other);
}

}  // namespace

Cond byCases(const Cond& condition) try {
  if (indicatorIn(condition) == nullptr) return condition;
  const Cond cases = split(condition, kMaxSplits);
  return cases.str().size() < condition.str().size() ? cases : condition;
} catch (const std::runtime_error&) {  // An overflow, or a division by zero on a dead side.
  return condition;
}

}  // namespace shapeprop
