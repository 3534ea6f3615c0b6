#pragma once

#include "csrc/shape/fact.h"

/// Kernels that add, drop and reorder axes.
namespace shapeprop {

using Axes = std::vector<int64_t>;

/// Counts a negative axis from the end. Throws `Contradiction` for one out of range.
size_t normalizeAxis(int64_t axis, int64_t rank);
inline size_t normalizeAxis(int64_t axis, const Dims& dims) {
  return normalizeAxis(axis, std::ssize(dims));
}

/// One flag for each axis. Throws `Contradiction` if an axis is named twice.
std::vector<bool> axisMask(const Axes& axes, int64_t rank);
/// 0, 1, ..., rank - 1
Axes allAxes(int64_t rank);

/// The dims from `begin` up to `end`; negative positions count from the end, as in Python.
Dims subDims(const Dims& dims, int64_t begin, std::optional<int64_t> end = std::nullopt);
Dims operator+(Dims a, const Dims& b);
Dims withDim(Dims dims, int64_t axis, Expr size);
Dims withoutDim(Dims dims, int64_t axis);
Expr product(const Dims& dims);

Dims permute(const Dims& dims, const Axes& order);
/// `axes` are positions in the result.
Dims unsqueeze(const Dims& dims, const Axes& axes);
Dims reduce(const Dims& dims, const Axes& axes, bool keepDims);

/// The values of dims that are all constants.
std::optional<std::vector<int64_t>> constantsOf(const Dims& dims);

}  // namespace shapeprop
