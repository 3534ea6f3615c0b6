#include "csrc/shape/kernels/broadcast.h"

#include "csrc/shape/clash.h"
#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/merge.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

constexpr size_t kMaxBroadcastSymbols = 12;

/// The disjunction, less each case that another one covers: `T == Min(512, T) or T == 1` is just
/// `T <= 512`, which the simplifier can use.
Cond anyOf(std::vector<Cond> cases) {
  std::erase_if(cases, std::mem_fn(&Cond::isFalse));
  for (size_t i = cases.size(); i-- > 0;) {
    for (size_t other = 0; other < cases.size(); ++other) {
      if (other == i || !implies(cases[i], cases[other])) continue;
      cases.erase(cases.begin() + static_cast<ptrdiff_t>(i));
      break;
    }
  }
  Cond result(false);
  for (const Cond& option : cases) result = result || option;
  return result;
}

void demandCompatible(const Cond& condition, Expr a, Expr b) {
  if (!SymbolMap::instance().require(condition)) {
    throw Clash("sizes " + a.str() + " and " + b.str() + " do not broadcast", a, b);
  }
}

/// Adds by halves, so that few of the additions are of long sums.
Expr totalLength(std::span<const Dims> parts, size_t axis) {
  if (parts.size() == 1) return parts.front()[axis];
  const size_t half = parts.size() / 2;
  const Expr first = totalLength(parts.first(half), axis);
  return first + totalLength(parts.subspan(half), axis);
}

}  // namespace

Expr broadcast(Expr a, Expr b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  const Cond equal = eq(a, b);
  // Every layer repeats the same demand, and pruning it is slow.
  if (!equal.isTrue() && !(equal || eq(a, 1) || eq(b, 1)).simplified().isTrue()) {
    demandCompatible(anyOf({equal, eq(a, 1), eq(b, 1)}), a, b);
  }
  if (eq(a, b).isTrue()) return unify(a, b, "sizes");
  if (ne(a, 1).isTrue()) return a.simplified();
  if (ne(b, 1).isTrue()) return b.simplified();
  // As `Min(1, B)` does with `B`, one of them may only ever be 1 or the other.
  for (const auto& [kept, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (le(other, 1).isTrue() && implies(le(other, 0), eq(kept, 0))) return kept.simplified();
  }
  // Each further size would be compared with all that are in the result already.
  const auto isLong = [](Expr size) { return size.symbols().size() >= kMaxBroadcastSymbols; };
  if (isLong(a) || isLong(b)) return freshInt(a.bounds().hull(b.bounds()));
  // 0 wins over 1, and otherwise the larger size does.
  return max(a, b) * min(1, min(a, b));
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    result[result.size() - back] = broadcast(a[a.size() - back], b[b.size() - back]);
  }
  return result;
}

void demandBroadcastsTo(const Dims& from, const Dims& target) {
  demand(from.size() <= target.size(), "an operand has more dims than the result");
  for (size_t back = 1; back <= from.size(); ++back) {
    const Expr size = from[from.size() - back];
    const Expr wanted = target[target.size() - back];
    if (size != wanted && size != 1) {
      demandCompatible(anyOf({eq(size, wanted), eq(size, 1)}), size, wanted);
    }
  }
}

Dims unifyShapes(const Dims& a, const Dims& b, std::string_view what) {
  if (a.size() != b.size()) throw Contradiction(std::string(what) + " must have the same rank");
  Dims result;
  for (size_t axis = 0; axis < a.size(); ++axis) result.push_back(unify(a[axis], b[axis], what));
  return result;
}

Dims matmul(const Dims& a, const Dims& b) {
  demand(!a.empty() && !b.empty(), "a matrix product needs operands of rank 1 or more");
  unify(a.back(), b[b.size() == 1 ? 0 : b.size() - 2], "the inner dims of a matrix product");
  Dims result = broadcast(subDims(a, 0, -2), subDims(b, 0, -2));
  if (a.size() > 1) result.push_back(a[a.size() - 2]);
  if (b.size() > 1) result.push_back(b.back());
  return result;
}

Dims concat(const std::vector<Dims>& parts, int64_t axis) {
  demand(!parts.empty(), "there is nothing to join");
  Dims result = parts.front();
  const size_t along = normalizeAxis(axis, result);
  for (const Dims& part : std::span(parts).subspan(1)) {
    demand(part.size() == result.size(), "joined tensors must have the same rank");
    for (size_t i = 0; i < part.size(); ++i) {
      if (i != along) result[i] = unify(result[i], part[i], "the other dims of joined tensors");
    }
  }
  result[along] = totalLength(parts, along);
  return result;
}

Dims concatList(const ListFact& list, int64_t axis, bool newAxis) {
  const auto dimsOf = [&](const Fact& part) {
    return newAxis ? unsqueeze(part.tensor().dims(), {axis}) : part.tensor().dims();
  };
  if (list.items) {
    std::vector<Dims> parts;
    for (const Fact& item : *list.items) parts.push_back(dimsOf(item));
    return concat(parts, axis);
  }
  demand(ge(list.length, 1), "there is nothing to join");
  const Dims common = dimsOf(list.element);
  const size_t along = normalizeAxis(axis, common);
  Dims result = dimsOf(sample(list));
  for (size_t i = 0; i < common.size(); ++i) {
    if (i != along && isWildcard(common[i])) SymbolMap::instance().markIncomplete();
  }
  const Expr each = common[along];
  result[along] = isWildcard(each)
                      ? freshInt(Range::atLeast(std::max<int64_t>(each.bounds().lo, 0)))
                      : each * list.length;
  return result;
}

}  // namespace shapeprop
