#pragma once

#include <cstdint>

#include "csrc/expr/errors.h"

/// int64 arithmetic with Python's rounding, which throws instead of wrapping.
namespace shapeprop::checked {

inline int64_t add(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) throw Overflow();
  return result;
}

inline int64_t mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw Overflow();
  return result;
}

inline int64_t abs(int64_t a) { return a < 0 ? mul(a, -1) : a; }

inline int64_t floorDiv(int64_t a, int64_t b) {
  if (b == 0) throw Contradiction("division by zero");
  if (b == -1) return mul(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

inline int64_t mod(int64_t a, int64_t b) {
  if (b == 0) throw Contradiction("division by zero");
  if (b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

}  // namespace shapeprop::checked
