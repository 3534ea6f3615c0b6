#include "csrc/expr/cases.h"

#include <algorithm>

#include "csrc/expr/abbreviations.h"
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

Cond split(const Cond& condition, int splits) {
  const Node* atom = splits > 0 ? indicatorIn(condition) : nullptr;
  if (atom == nullptr) return condition;
  const Cond holds = isPositive(Expr::of(atom));
  const Cond fails = !holds;
  // Empty if the case never arises.
  const auto side = [&](const Cond& premise, int64_t value) -> std::optional<Cond> {
    const Cond rest = condition.map([&](Expr expr) { return replaced(expr, *atom, value); });
    const Pool::Scope scope(*atom->pool);
    if (!atom->pool->assume(premise)) return std::nullopt;
    const Cond there = split(rest.simplified(), splits - 1);
    return there.isDecided() || there.str().size() < rest.str().size() ? there : rest;
  };
  const auto taken = side(holds, 1);
  const auto other = side(fails, 0);
  if (!taken || !other || taken == other) return taken.value_or(other.value_or(condition));
  if (taken->isTrue()) return holds || *other;
  if (other->isTrue()) return fails || *taken;
  return (holds && *taken) || (fails && *other);
}

}  // namespace

Cond byCases(const Cond& condition) try {
  if (indicatorIn(condition) == nullptr) return condition;
  Cond cases = split(condition, kMaxSplits);
  if (const auto parts = condition.parts(); !parts.empty()) {
    const bool needsAll = condition.kind() == Cond::Kind::All;
    Cond apart(needsAll);
    for (const Cond& part : parts)
      apart = needsAll ? apart && byCases(part) : apart || byCases(part);
    if (apart != condition && apart.str().size() < cases.str().size()) cases = apart;
  }
  const size_t length = condition.str().size();
  const size_t limit = length > kMaxReadableLength ? length + length / 2 : length;
  return cases.str().size() < limit ? cases : condition;
} catch (const std::runtime_error&) {  // An overflow, or a division by zero on a dead side.
  return condition;
}

}  // namespace shapeprop
