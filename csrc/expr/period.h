#pragma once

#include "csrc/expr/condition.h"

namespace shapeprop {

/// From `start` on, a condition on one symbol has the same truth at `x` and at `x + period`.
struct Periodicity {
  int64_t start = 0;
  int64_t period = 1;
};

/// Covers all the conditions, each of which mentions one symbol, from no earlier than `from`.
/// Sums, products, `Min`, `Max` and divisions by constants always end up periodic. Empty for a
/// symbolic divisor, or if the period or the way to its start is too long to enumerate.
std::optional<Periodicity> periodicityOf(std::span<const Cond> conditions, int64_t from);

}  // namespace shapeprop
