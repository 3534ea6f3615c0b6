// A reshape keeps the elements in order, so each symbolic factor of the operand's dims belongs to a
// size of the target that spans the same elements.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "csrc/shape/kernels/axes.h"
#include "passes/generalize/readings.h"

namespace shapeprop {
namespace {

constexpr int kMaxSteps = 1 << 14;
/// The costs of disagreeing with a size that the graph computes, and of replacing it as well.
constexpr int kDisagrees = SizeReader::kFarFetched;
constexpr int kReplaces = 2 * SizeReader::kFarFetched;

/// The products of the sizes before one, and up to it.
std::vector<Range> spansOf(const std::vector<int64_t>& sizes) {
  std::vector<Range> spans;
  for (const int64_t size : sizes) {
    const int64_t before = spans.empty() ? 1 : spans.back().hi;
    spans.push_back({before, checked::mul(before, size)});
  }
  return spans;
}

/// Appends the symbolic factors of `size`, which is their product times a number.
void factorize(Expr size, const Dims& known, Dims& factors) {
  if (size.isConstant()) return;
  const Polynomial sum = Polynomial::of(size);
  Pool& pool = *size.node()->pool;
  Dims divisors = known;
  for (const Node* atom : sum.commonFactors()) divisors.push_back(Expr::of(atom));
  for (const Expr divisor : divisors) {
    if (divisor.isConstant()) continue;
    const auto [quotient, remainder] = sum.divide(Polynomial::of(divisor));
    if (!remainder.isZero() || quotient.terms.empty()) continue;
    factorize(divisor, known, factors);
    factorize(pool.make(quotient), known, factors);
    return;
  }
  factors.push_back(floorDiv(size, std::gcd(sum.content(), checked::abs(sum.constant))));
}

}  // namespace

class SizeReader::Regrouping {
 public:
  Regrouping(const SizeReader& reader, const Dims& target, const std::vector<bool>& literal)
      : reader_(reader), target_(target), literal_(literal), given_(target.size()) {}

  Readings from(const Dims& dims) {
    const auto sizes = valuesOf(dims);
    const auto wanted = valuesOf(target_);
    if (!sizes || !wanted || std::ranges::any_of(*sizes, [](int64_t n) { return n < 1; }))
      return {};
    left_ = *wanted;
    const std::vector<Range> spans = spansOf(*sizes);
    const int64_t count = spans.empty() ? 1 : spans.back().hi;
    if (const auto wild = std::ranges::find(left_, -1); wild != left_.end()) {
      wild_ = static_cast<size_t>(wild - left_.begin());
      *wild = 1;
      *wild = count / std::max<int64_t>(spansOf(left_).back().hi, 1);
    }
    if (left_.empty() || std::ranges::min(left_) < 1) return {};
    slots_ = spansOf(left_);
    if (slots_.back().hi != count) return {};

    Dims known;
    std::ranges::transform(reader_.met_, std::back_inserter(known), &Expr::simplified);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      Dims factors;
      factorize(dims[axis].simplified(), known, factors);
      for (const Expr factor : factors) choices_.push_back(placementsOf(factor, axis, spans[axis]));
    }
    offerPermutation(dims, *sizes);
    place(0, 0);
    return ranked(std::move(readings_));
  }

 private:
  /// A factor, or a part of one, in one size of the target.
  struct Placement {
    size_t slot = 0;
    Expr size;
    int64_t value = 1;
    int cost = 0;
  };

  std::optional<std::vector<int64_t>> valuesOf(const Dims& dims) const {
    std::vector<int64_t> values;
    for (const Expr dim : dims) {
      const auto value = reader_.valueOf(dim);
      if (!value) return std::nullopt;
      values.push_back(*value);
    }
    return values;
  }

  /// The operand's own dims in another order, as in the shift of relative positions.
  void offerPermutation(const Dims& dims, const std::vector<int64_t>& sizes) {
    if (sizes == left_ || wild_ != SIZE_MAX || !std::ranges::is_permutation(sizes, left_)) return;
    Dims permuted;
    std::vector<int64_t> unused = sizes;
    for (size_t slot = 0; slot < left_.size(); ++slot) {
      const auto axis = std::ranges::find(unused, left_[slot]);
      permuted.push_back(literal_[slot] ? dims[axis - unused.begin()].simplified()
                                        : target_[slot].simplified());
      *axis = 0;
    }
    // Dims of size 1 move without any such shift.
    const auto isLong = [](int64_t size) { return size > 1; };
    if (!std::ranges::equal(sizes | std::views::filter(isLong),
                            left_ | std::views::filter(isLong))) {
      readings_.push_back({permuted, 1});
    }
  }

  std::vector<Placement> placementsOf(Expr factor, size_t axis, Range span) const {
    const int64_t value = reader_.valueOf(factor).value_or(0);
    std::vector<Placement> whole;
    std::vector<Placement> parts;
    for (size_t slot = 0; value > 0 && slot < slots_.size(); ++slot) {
      const Range shared = span.intersect(slots_[slot]);
      if (shared.isEmpty() || (shared.isPoint() && !span.isPoint() && !slots_[slot].isPoint())) {
        continue;
      }
      const int64_t room = shared.hi % shared.lo == 0 ? shared.hi / shared.lo : left_[slot];
      if (room % value == 0) {
        // A size of 1 fits anywhere, and most likely stays on its axis.
        whole.push_back({slot, factor, value, value == 1 && slot != axis ? 1 : 0});
      } else if (const int64_t part = std::gcd(room, value); part > 1 || slot == wild_) {
        parts.push_back({slot, floorDiv(factor, value / part), part, 0});
      }
    }
    if (!whole.empty() || parts.empty()) return whole;
    // Of `H` split in two, the part that grows is the -1, or else the outer and the larger.
    const int64_t largest = std::ranges::max(parts, {}, &Placement::value).value;
    const bool anyWild = std::ranges::find(parts, wild_, &Placement::slot) != parts.end();
    for (Placement& part : parts) {
      const int unusual = (&part != &parts.front() ? 1 : 0) + (part.value != largest ? 1 : 0);
      // A window has the same size on every axis, and the counts of windows differ.
      const int repeated = std::ranges::count(left_, part.value) > 1 || part.value == 1 ? 3 : 0;
      if (part.slot != wild_) part.cost = unusual + repeated + (anyWild ? kFarFetched : 0);
    }
    return parts;
  }

  void place(size_t index, int cost) {
    if (++steps_ > kMaxSteps) throw Undecidable("a reshape has too many readings");
    if (index == choices_.size()) {
      finish(cost);
      return;
    }
    for (const Placement& placement : choices_[index]) {
      if (left_[placement.slot] % placement.value != 0) continue;
      left_[placement.slot] /= placement.value;
      given_[placement.slot].push_back(placement.size);
      place(index + 1, cost + placement.cost);
      given_[placement.slot].pop_back();
      left_[placement.slot] *= placement.value;
    }
  }

  void finish(int cost) {
    Dims all;
    Dims literalsOnly;
    for (size_t slot = 0; slot < target_.size(); ++slot) {
      const Expr size = product(given_[slot]) * left_[slot];
      if (!size.isConstant() && !reader_.isMet(size)) {
        cost += static_cast<int>(given_[slot].size()) - (left_[slot] == 1 ? 1 : 0);
      }
      all.push_back(slot == wild_ ? target_[slot].simplified() : size);
      literalsOnly.push_back(literal_[slot] ? all.back() : target_[slot].simplified());
    }
    readings_.push_back({literalsOnly, cost + (all == literalsOnly ? 0 : kDisagrees)});
    // A literal may hide in the arithmetic, as in `len(x) * x.size(1)`.
    readings_.push_back({all, cost + kReplaces});
  }

  const SizeReader& reader_;
  const Dims& target_;
  const std::vector<bool>& literal_;
  /// The position of the -1.
  size_t wild_ = SIZE_MAX;
  std::vector<Range> slots_;
  std::vector<std::vector<Placement>> choices_;
  /// For each size of the target: the factors placed in it, and the number that they leave.
  std::vector<Dims> given_;
  std::vector<int64_t> left_;
  int steps_ = 0;
  Readings readings_;
};

Readings SizeReader::ofReshaped(const Dims& target, const std::vector<bool>& literal,
                                const Dims& from) const {
  return Regrouping(*this, target, literal).from(from);
}

}  // namespace shapeprop
