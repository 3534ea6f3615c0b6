#pragma once

#include "csrc/expr/pool.h"

namespace shapeprop {

/// The frame of every binary operator: update the operands, fold constants, consult the memo.
template <typename OnConstants, typename OnExprs>
Expr binary(Pool::Operation operation, Expr a, Expr b, const OnConstants& onConstants,
            const OnExprs& onExprs) {
  a = a.simplified();
  b = b.simplified();
  if (a.isConstant() && b.isConstant()) return onConstants(a.value(), b.value());
  Pool& pool = *(a.isConstant() ? b : a).node()->pool;
  return pool.memoized(operation, a, b, [&] { return onExprs(pool, a, b); });
}

/// Uses `x//2 + (x + 1)//2 == x` where that shortens the sum: `H + H % 2` is `2*((H + 1)//2)`.
Polynomial withHalvesCombined(Polynomial sum);

/// Bounds of `a - b`, found without interning it. Unbounded if the difference overflows.
Range boundsOfDifference(Expr a, Expr b);

}  // namespace shapeprop
