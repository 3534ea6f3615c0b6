#include "csrc/shape/kernels/axes.h"

#include <algorithm>
#include <format>
#include <numeric>

#include "csrc/shape/symbol_map.h"

namespace shapeprop {

size_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    throw Contradiction(std::format("axis {} is out of range for rank {}", axis, rank));
  }
  return static_cast<size_t>(axis < 0 ? axis + rank : axis);
}

std::vector<bool> axisMask(const Axes& axes, int64_t rank) {
  std::vector<bool> mask(static_cast<size_t>(rank));
  for (const int64_t axis : axes) {
    const size_t position = normalizeAxis(axis, rank);
    demand(!mask[position], "an axis is named twice");
    mask[position] = true;
  }
  return mask;
}

Axes allAxes(int64_t rank) {
  Axes axes(static_cast<size_t>(rank));
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dims subDims(const Dims& dims, int64_t begin, std::optional<int64_t> end) {
  const int64_t rank = std::ssize(dims);
  const auto clamp = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  return {dims.begin() + clamp(begin),
          dims.begin() + std::max(clamp(begin), clamp(end.value_or(rank)))};
}

Dims operator+(Dims a, const Dims& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Dims withDim(Dims dims, int64_t axis, Expr size) {
  dims[normalizeAxis(axis, dims)] = size;
  return dims;
}

Dims withoutDim(Dims dims, int64_t axis) {
  dims.erase(dims.begin() + static_cast<ptrdiff_t>(normalizeAxis(axis, dims)));
  return dims;
}

Expr product(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), Expr(1), std::multiplies<>());
}

Dims permute(const Dims& dims, const Axes& order) {
  demand(order.size() == dims.size(), "a permutation must name every axis");
  axisMask(order, std::ssize(dims));
  Dims result;
  result.reserve(dims.size());
  for (const int64_t axis : order) result.push_back(dims[normalizeAxis(axis, dims)]);
  return result;
}

Dims unsqueeze(const Dims& dims, const Axes& axes) {
  Dims result;
  auto next = dims.begin();
  for (const bool inserted : axisMask(axes, std::ssize(dims) + std::ssize(axes))) {
    result.push_back(inserted ? 1 : *next++);
  }
  return result;
}

Dims reduce(const Dims& dims, const Axes& axes, bool keepDims) {
  const std::vector<bool> reduced = axisMask(axes, std::ssize(dims));
  Dims result;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (!reduced[axis] || keepDims) result.push_back(reduced[axis] ? 1 : dims[axis]);
  }
  return result;
}

std::optional<std::vector<int64_t>> constantsOf(const Dims& dims) {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Expr dim : dims) {
    const auto value = dim.constant();
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace shapeprop
