#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "csrc/expr/checked.h"

namespace shapeprop {

/// A closed interval of integers. The two extreme int64 values stand for "no bound".
struct Range {
  static constexpr int64_t kInfinity = std::numeric_limits<int64_t>::max();

  int64_t lo = -kInfinity;
  int64_t hi = kInfinity;

  static Range atLeast(int64_t lo) { return clamped(lo, kInfinity); }
  static Range atMost(int64_t hi) { return clamped(-kInfinity, hi); }
  static Range point(int64_t value) { return clamped(value, value); }

  bool hasLo() const { return lo != -kInfinity; }
  bool hasHi() const { return hi != kInfinity; }
  bool isPoint() const { return lo == hi; }
  bool isEmpty() const { return lo > hi; }
  bool contains(int64_t value) const { return contains(point(value)); }
  bool contains(Range other) const { return lo <= other.lo && other.hi <= hi; }
  bool operator==(const Range&) const = default;

  Range intersect(Range other) const { return {std::max(lo, other.lo), std::min(hi, other.hi)}; }
  Range hull(Range other) const { return {std::min(lo, other.lo), std::max(hi, other.hi)}; }

  Range operator-() const { return {-hi, -lo}; }

  friend Range operator+(Range a, Range b) {
    return clamped(a.hasLo() && b.hasLo() ? Wide{a.lo} + b.lo : -kInfinity,
                   a.hasHi() && b.hasHi() ? Wide{a.hi} + b.hi : kInfinity);
  }

  friend Range operator*(Range a, Range b) {
    const auto [lo, hi] =
        std::minmax({Wide{a.lo} * b.lo, Wide{a.lo} * b.hi, Wide{a.hi} * b.lo, Wide{a.hi} * b.hi});
    return clamped(lo, hi);
  }

  /// The values of `x // divisor`, for a positive divisor.
  Range floorDiv(int64_t divisor) const {
    return {hasLo() ? checked::floorDiv(lo, divisor) : lo,
            hasHi() ? checked::floorDiv(hi, divisor) : hi};
  }

  /// The integers `x` for which `factor * x` lies in this range.
  Range unscale(int64_t factor) const {
    if (factor < 0) return (-*this).unscale(checked::abs(factor));
    return {-(-*this).floorDiv(factor).hi, floorDiv(factor).hi};
  }

 private:
  __extension__ using Wide = __int128;

  // A bound that overflows towards the inside stays finite, so that it never reads as infinity.
  static Range clamped(Wide lo, Wide hi) {
    return {static_cast<int64_t>(std::clamp<Wide>(lo, -kInfinity, kInfinity - 1)),
            static_cast<int64_t>(std::clamp<Wide>(hi, 1 - kInfinity, kInfinity))};
  }
};

}  // namespace shapeprop
