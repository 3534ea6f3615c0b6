// Padding that depends on a size rounds it up to a multiple, or brings it to another size.

#include <algorithm>

#include "passes/generalize/readings.h"

namespace shapeprop {
namespace {

constexpr int64_t kMaxMultiple = 1024;
constexpr int64_t kRound = 8;

/// Where `shape` splits `padded` into windows of `size`: 0 for neighbours, 1 for a strided grid.
std::optional<int> splitOf(const std::vector<int64_t>& shape, int64_t padded, int64_t size) {
  for (const int order : {0, 1}) {
    for (size_t i = 0; i + 1 < shape.size(); ++i) {
      const int64_t count = shape[i + order];
      if (shape[i + 1 - order] == size && (count == padded / size || count == -1)) return order;
    }
  }
  return std::nullopt;
}

}  // namespace

Readings SizeReader::ofPadding(int64_t before, int64_t after, Expr dim,
                               const PaddingUse& use) const {
  const bool isTelling = std::max(before, after) > kSmall && before != after;
  const int keeping = isTelling ? kKeptUnexplained : kSizeMet;
  Readings readings{{{before, after}, keeping}};
  dim = dim.simplified();
  const auto offer = [&](Expr left, Expr right, int cost) {
    if (valueOf(left) == before && valueOf(right) == after) {
      readings.push_back({{left.simplified(), right.simplified()}, cost});
    }
  };
  const auto offerAtOneEnd = [&](Expr total, int cost) {
    offer(0, total, cost);
    offer(total, 0, before == 0 ? kFarFetched : cost);
  };
  const auto offerHalved = [&](Expr total, int cost) {
    offer(floorDiv(total, 2), total - floorDiv(total, 2), cost);
  };
  const int64_t total = before + after;
  const int64_t padded = valueOf(dim).value_or(0) + total;
  if (padded < 1) return readings;

  for (const Expr size : sizesMet()) {
    if (size == dim) continue;
    if (valueOf(size) == padded) {
      // The same amount at both ends is a filter's margin, unless a constraint says otherwise.
      const bool related = (dim.isConstant() || sharesSymbol(size, dim)) && before != after;
      const int cost = isTelling ? kDerived : related && total > 0 ? keeping : kKeptUnexplained;
      offerHalved(size - dim, cost);
      offerAtOneEnd(size - dim, total == 0 ? cost + 1 : cost);
    }
    for (const int64_t less : {0, 1}) {
      if (total == 0 || valueOf(size) != std::max(before, after) + less) continue;
      const int cost = std::max(before, after) > kSmall ? keeping : kFarFetched;
      offerAtOneEnd(size - less, cost);
      offer(size - less, size - less, cost);
    }
  }
  if (dim.isConstant()) return ranked(std::move(readings));

  // A shift by the length, as for relative positions.
  for (const int64_t less : {0, 1}) offerAtOneEnd(dim - less, isTelling ? kDerived : kFarFetched);
  if (total > 0) {
    const bool isRound = isFixedSize(padded) || padded % kRound == 0 || padded % 10 == 0;
    offerAtOneEnd(padded - dim, isTelling && isRound ? keeping : kFarFetched);
  }
  for (int64_t size = std::max<int64_t>(total + 1, 2); size <= std::min(padded, kMaxMultiple);
       ++size) {
    if (padded % size != 0) continue;
    const bool isPowerOfTwo = (size & (size - 1)) == 0;
    int cost = total > 1 && size >= kRound && isPowerOfTwo ? keeping : kFarFetched;
    if (const auto order = splitOf(use.shape, padded, size)) {
      cost = kInputSize + *order + (std::ranges::count(use.shape, size) > 1 ? 0 : 2);
    }
    if (size == use.stride && size == use.kernel) cost = kInputSize;
    offerAtOneEnd(mod(-dim, size), cost);
    offerHalved(mod(-dim, size), total > 1 ? cost : cost + kDerived);
  }
  if (use.stride > 1 && use.kernel > use.stride) {
    // TensorFlow's "same", which looks like a constant amount at any one size.
    offerHalved((ceilDiv(dim, use.stride) - 1) * use.stride + use.kernel - dim, keeping);
  }
  return ranked(std::move(readings));
}

}  // namespace shapeprop
