// Conditional values as plain arithmetic, so that they can be printed as dims.

#include "csrc/expr/pool.h"

namespace shapeprop {
namespace {

/// Replaces each `x//c` by `(x - 1)//c`, which is the same unless `c` divides `x`. It turns
/// "pad to a multiple if there is a remainder" into one rounding.
Expr roundedUp(Expr expr) {
  if (expr.isConstant() || expr.isSymbol()) return expr;
  const Node& node = *expr.node();
  if (node.isDivisionByConstant()) return floorDiv(node.operands[0] - 1, node.operands[1]);
  return rebuild(node, roundedUp);
}

/// One scope serves all the candidates, since each scope discards what was simplified before it.
void keepEqual(std::vector<Expr>& candidates, Expr value, const Cond& premise) {
  const Pool::Scope scope(*premise.pool());
  if (!premise.pool()->assume(premise)) return;
  std::erase_if(candidates, [&](Expr candidate) {
    return candidate != value && !eq(candidate.simplified(), value.simplified()).isTrue();
  });
}

/// The same value where `premise` holds, in the shortest form that this gives it.
Expr given(const Cond& premise, Expr value) {
  if (value.isConstant() || value.isSymbol()) return value;
  Pool& pool = *premise.pool();
  const int mark = pool.symbolCount();
  Expr there = value;
  if (const Pool::Scope scope(pool); pool.assume(premise)) there = value.simplified();
  // A symbol that stands for too large an expression has its bounds only there.
  if (!there.predates(mark) || there.hasSymbolicDivisor()) return value;
  there = there.simplified();
  return there.isConstant() || there.node()->size < value.node()->size ? there : value;
}

/// Leaves out each part of a conjunction that only tells apart cases in which `a == b`.
Cond withoutIdleParts(const Cond& holds, Expr a, Expr b) {
  if (holds.kind() != Cond::Kind::All) return holds;
  Cond needed;
  for (const Cond& part : holds.parts()) {
    if (part.kind() != Cond::Kind::NonZero || !implies(!part, eq(a, b))) needed = needed && part;
  }
  return needed;
}

}  // namespace

Expr indicator(const Cond& condition) {
  using Kind = Cond::Kind;
  switch (condition.kind()) {
    case Kind::True:
    case Kind::False:
      return condition.isTrue() ? 1 : 0;
    case Kind::NonNegative:
      return min(1, max(0, condition.expr() + 1));
    case Kind::NonZero:
      return min(1, abs(condition.expr()));
    case Kind::Zero:
      return 1 - min(1, abs(condition.expr()));
    case Kind::All:
    case Kind::Any:
      break;
  }
  Expr result = condition.kind() == Kind::All ? 1 : 0;
  for (const Cond& part : condition.parts()) {
    result =
        condition.kind() == Kind::All ? min(result, indicator(part)) : max(result, indicator(part));
  }
  return result;
}

Expr select(const Cond& condition, Expr a, Expr b) {
  const Cond holds = withoutIdleParts(condition.simplified(), a, b);
  if (holds.isDecided() || a == b) return holds.isFalse() ? b : a;
  const Cond fails = !holds;
  if (fails.isDecided()) return fails.isTrue() ? b : a;
  std::vector<Expr> candidates{a, b, min(a, b), max(a, b), roundedUp(a), roundedUp(b)};
  keepEqual(candidates, a, holds);
  keepEqual(candidates, b, fails);
  if (!candidates.empty()) return candidates.front();
  a = given(holds, a);
  b = given(fails, b);
  const Expr taken = indicator(holds);
  if ((a - b).isConstant()) return b + taken * (a - b);
  // An extremum stays one factor in a product, where a sum would be multiplied out.
  candidates = {min(a, b), max(a, b), max(b, taken * a), max(a, indicator(fails) * b)};
  keepEqual(candidates, a, holds);
  keepEqual(candidates, b, fails);
  return candidates.empty() ? b + taken * (a - b) : candidates.front();
}

}  // namespace shapeprop
