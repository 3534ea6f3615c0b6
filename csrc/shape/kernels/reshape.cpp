#include "csrc/shape/kernels/reshape.h"

#include <algorithm>

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

/// The products of both sides, less the positive factors that they share. Cancelling before
/// multiplying keeps the polynomials small.
std::pair<Expr, Expr> cancelledProducts(const Dims& a, const Dims& b) {
  Dims left;
  Dims right;
  std::ranges::transform(b, std::back_inserter(right), &Expr::simplified);
  for (const Expr dim : a) {
    const auto twin = std::ranges::find(right, dim.simplified());
    if (twin != right.end() && dim.bounds().lo >= 1) {
      right.erase(twin);
    } else {
      left.push_back(dim);
    }
  }
  return {product(left), product(right)};
}

void copyZeros(const std::optional<Dims>& from, Dims& target) {
  for (size_t i = 0; i < target.size(); ++i) {
    const Cond copies = eq(target[i], 0);
    if (copies.isFalse()) continue;
    if (!from) {
      target[i] = target[i].bounds().lo >= 0 ? freshSize() : freshInt(Range::atLeast(-1));
    } else if (i < from->size()) {
      target[i] = select(copies, (*from)[i], target[i]);
    } else {
      demand(!copies, "a 0 in the target shape has no dim to copy");
    }
  }
}

void demandSameCount(const Dims& from, const Dims& target) {
  const auto [have, want] = cancelledProducts(from, target);
  if (!SymbolMap::instance().require(eq(have, want))) {
    throw Contradiction("shape " + describe(from) + " has not as many elements as " +
                        describe(target));
  }
}

/// The size at `position` that the other dims of `target` leave.
Expr solve(const Dims& from, const Dims& target, size_t position) {
  const Dims others = withoutDim(target, static_cast<int64_t>(position));
  for (const Expr dim : others) demand(ge(dim, 1), "a size of -1 is ambiguous beside a size of 0");
  const auto [have, known] = cancelledProducts(from, others);
  if (!SymbolMap::instance().require(eq(mod(have, known), 0))) {
    throw Contradiction("shape " + describe(from) + " does not divide into " + describe(target));
  }
  return floorDiv(have, known);
}

}  // namespace

Dims reshape(const std::optional<Dims>& from, Dims target, ZeroMeans zero) {
  if (zero == ZeroMeans::CopyDim) copyZeros(from, target);
  const auto isWild = [](Expr dim) { return dim.constant() == -1; };
  const auto wild = std::ranges::count_if(target, isWild);
  demand(wild <= 1, "only one size can be -1");
  // If the sizes multiply up as they stand, a -1 among them would need a negative count.
  const auto addsUp = [&] {
    const auto [have, want] = cancelledProducts(from.value(), target);
    return have == want;
  };
  const bool othersAreSizes = wild == 1 || (from && addsUp());
  std::vector<size_t> open;
  for (size_t i = 0; i < target.size(); ++i) {
    demand(ge(target[i], othersAreSizes && !isWild(target[i]) ? 0 : -1), "a size is negative");
    if (!ge(target[i], 0).isTrue()) open.push_back(i);
  }

  if (from && open.empty()) {
    demandSameCount(*from, target);
    return target;
  }
  const auto isPositive = [](Expr dim) { return ge(dim, 1).isTrue(); };
  if (from && open.size() == 1 &&
      (wild == 1 ||
       std::ranges::all_of(withoutDim(target, static_cast<int64_t>(open[0])), isPositive))) {
    Expr& size = target[open[0]];
    const Expr solved = solve(*from, target, open[0]);
    demand(eq(size, -1) || eq(size, solved), "the numbers of elements differ");
    size = solved;
    return target;
  }
  SymbolMap::instance().markIncomplete();
  for (const size_t position : open) target[position] = freshSize();
  return target;
}

Dims flatten(const Dims& dims, int64_t first, int64_t last) {
  const auto begin = static_cast<int64_t>(normalizeAxis(first, dims));
  const auto end = static_cast<int64_t>(normalizeAxis(last, dims)) + 1;
  demand(begin < end, "the first axis to flatten comes after the last");
  return subDims(dims, 0, begin) + Dims{product(subDims(dims, begin, end))} + subDims(dims, end);
}

Dims defaultStrides(const Dims& dims) {
  Dims strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return strides;
}

std::optional<Dims> stridesOf(const TensorFact& tensor) {
  if (!tensor.shape) return std::nullopt;
  const auto isNotOne = [](Expr dim) { return ne(dim, 1).isTrue(); };
  if (tensor.layout.defaultStrides ||
      (tensor.layout.contiguous && std::ranges::all_of(*tensor.shape, isNotOne))) {
    return defaultStrides(*tensor.shape);
  }
  return tensor.layout.strides;
}

}  // namespace shapeprop
