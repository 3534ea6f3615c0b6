// Min and Max.

#include <algorithm>

#include "csrc/expr/operators.h"

namespace shapeprop {
namespace {

/// Whether `a` makes `b` needless as an operand of `op`.
bool dominates(Op op, Expr a, Expr b) {
  const Range difference = boundsOfDifference(a, b);
  return op == Op::Min ? difference.hi <= 0 : difference.lo >= 0;
}

Expr extremum(Pool& pool, Op op, Expr a, Expr b) {
  if (dominates(op, a, b)) return a;
  if (dominates(op, b, a)) return b;
  std::vector<Expr> kept;
  const auto keep = [&](Expr operand) {
    if (std::ranges::any_of(kept, [&](Expr held) { return dominates(op, held, operand); })) return;
    std::erase_if(kept, [&](Expr held) { return dominates(op, operand, held); });
    kept.push_back(operand);
  };
  // Min(Min(512, T), 64) -> Min(64, T)
  for (const Expr side : {a, b}) {
    if (!side.isConstant() && side.node()->op == op) {
      std::ranges::for_each(side.node()->operands, keep);
    } else {
      keep(side);
    }
  }
  if (kept.size() == 1) return kept.front();
  std::ranges::sort(kept, [](Expr x, Expr y) { return compare(x, y) < 0; });
  return pool.make(op, std::move(kept));
}

}  // namespace

Expr min(Expr a, Expr b) {
  return binary(
      Pool::Operation::Min, a, b, [](int64_t x, int64_t y) { return std::min(x, y); },
      [](Pool& pool, Expr x, Expr y) { return extremum(pool, Op::Min, x, y); });
}

Expr max(Expr a, Expr b) {
  return binary(
      Pool::Operation::Max, a, b, [](int64_t x, int64_t y) { return std::max(x, y); },
      [](Pool& pool, Expr x, Expr y) { return extremum(pool, Op::Max, x, y); });
}

Expr abs(Expr a) { return max(a, -a); }

}  // namespace shapeprop
