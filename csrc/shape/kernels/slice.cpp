#include "csrc/shape/kernels/slice.h"

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

/// Past any real size, so that "to the end" never meets arithmetic that could overflow.
constexpr int64_t kFar = int64_t{1} << 62;

bool isFar(Expr index, int64_t sign) {
  return index.isConstant() && (sign > 0 ? index.value() >= kFar : index.value() <= -kFar);
}

/// Takes the side that is proved, and only builds both if neither is.
template <typename Negative, typename Other>
Expr bySign(Expr index, const Negative& negative, const Other& other) {
  const Cond fromEnd = lt(index, 0);
  if (fromEnd.isDecided()) return fromEnd.isTrue() ? negative() : other();
  return select(fromEnd, negative(), other());
}

Slice forward(Expr size, Expr start, Expr end, Expr step) {
  if (isFar(start, 1) || isFar(end, -1)) return {0, 0};
  if (isFar(start, -1)) start = 0;
  const Expr stop = isFar(end, 1)
                        ? size
                        : bySign(end, [&] { return end + size; }, [&] { return min(end, size); });
  const Expr span =
      bySign(start, [&] { return min(stop, stop - size - start); }, [&] { return stop - start; });
  const Expr first = bySign(start, [&] { return max(start + size, 0); }, [&] { return start; });
  return {first, ceilDiv(max(span, 0), step)};
}

/// The index of the same element in the reversed axis.
Expr mirrored(Expr index) {
  if (isFar(index, 1) || isFar(index, -1)) return index.value() > 0 ? -kFar : kFar;
  return -1 - index;
}

}  // namespace

Slice slice(Expr size, std::optional<Expr> start, std::optional<Expr> end, Expr step) {
  demand(ne(step, 0), "the step of a slice is 0");
  if (gt(step, 0).isTrue()) {
    // A step past the end takes one element, however large it is.
    return forward(size, start.value_or(0), end.value_or(kFar),
                   isFar(step, 1) ? max(size, 1) : step);
  }
  if (!lt(step, 0).isTrue()) throw Undecidable("the sign of a step is not known");
  const Slice reversed = slice(size, start ? mirrored(*start) : 0, end ? mirrored(*end) : kFar,
                               isFar(step, -1) ? kFar : -step);
  return {size - 1 - reversed.start, reversed.length};
}

Expr wrapIndex(Expr index, Expr size) {
  if (!SymbolMap::instance().require(lt(index, size) && ge(index, -size))) {
    throw Contradiction("index " + index.str() + " is out of range for size " + size.str());
  }
  return bySign(index, [&] { return index + size; }, [&] { return index; });
}

void demandIndicesWithin(const TensorFact& indices, Expr least, Expr size) {
  constexpr std::string_view kFailure = "an index is out of range";
  if (!indices.shape) return;
  const Cond empty = eq(product(*indices.shape), 0);
  demand(empty || gt(size, 0), kFailure);
  if (indices.extremes) {
    demand(empty || (ge(indices.extremes->least, least) && lt(indices.extremes->greatest, size)),
           kFailure);
  } else if (indices.contents) {
    for (const Fact& index : *indices.contents) {
      if (!index.is(Fact::Kind::Int)) continue;
      demand(ge(index.integer(), least) && lt(index.integer(), size), kFailure);
    }
  }
}

Expr rangeLength(Expr start, Expr end, Expr step) {
  demand(ne(step, 0), "the step of a range is 0");
  return max(ceilDiv(end - start, step), 0);
}

ListFact splitEvenly(Expr size, Expr each, Expr count) {
  const Expr last = size - each * (count - 1);
  const auto pieces = count.constant();
  if (pieces && *pieces >= 1 && *pieces <= static_cast<int64_t>(ListFact::kMaxAppended)) {
    Facts lengths(static_cast<size_t>(*pieces), each);
    lengths.back() = last;
    return Fact::list(std::move(lengths)).asList();
  }
  if (eq(last, each).isTrue()) return ListFact::summary(count, each);
  const Range range{std::min<int64_t>(size.bounds().lo, 1), each.bounds().hi};
  return ListFact::summary(count, SymbolMap::instance().pool().wildcard(range));
}

}  // namespace shapeprop
