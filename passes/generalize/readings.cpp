#include "passes/generalize/readings.h"

#include <algorithm>

#include "csrc/shape/kernels/axes.h"

namespace shapeprop {
namespace {

// The costs of readings. Keeping a number costs more the less the model explains it.
constexpr int kOperandsOwn = 0;
constexpr int kKeptFirmly = 5;
constexpr int kInputSize = 10;
constexpr int kKeptSmall = 15;
constexpr int kSizeMet = 20;
constexpr int kDerived = 30;
constexpr int kKeptUnexplained = 40;

/// Numbers up to this are too common for a match to mean much.
constexpr int64_t kSmall = 4;
constexpr int64_t kMaxStride = 64;
constexpr size_t kMaxReadings = 16;
constexpr size_t kMaxMet = 256;

int costOfMet(Expr size) { return kSizeMet + std::min(size.node()->size, kDerived - kSizeMet - 1); }

bool sharesSymbol(Expr a, Expr b) {
  return std::ranges::any_of(a.symbols(), [&](Expr symbol) { return b.mentions(symbol); });
}

}  // namespace

Readings ranked(Readings readings) {
  std::ranges::stable_sort(readings, {}, &Reading::cost);
  Readings distinct;
  for (Reading& reading : readings) {
    if (distinct.size() == kMaxReadings) break;
    if (std::ranges::find(distinct, reading.sizes, &Reading::sizes) == distinct.end()) {
      distinct.push_back(std::move(reading));
    }
  }
  return distinct;
}

/// Collects the expressions that have one value at the traced sizes. -11 is read as 11 is.
class SizeReader::Candidates {
 public:
  Candidates(const SizeReader& reader, int64_t number)
      : reader_(reader), sign_(number < 0 ? -1 : 1), magnitude_(checked::abs(number)) {}

  int64_t magnitude() const { return magnitude_; }
  void keep(int cost) { readings_.push_back({{sign_ * magnitude_}, cost}); }

  void offer(Expr size, int cost) {
    size = size.simplified();
    if (size.isConstant() || reader_.valueOf(size) != magnitude_) return;
    readings_.push_back({{size * sign_}, cost});
  }

  /// `size` plus or minus at most `distance`.
  void offerNear(Expr size, int64_t distance, int cost) {
    const auto value = reader_.valueOf(size);
    if (value && magnitude_ > 1 && checked::abs(magnitude_ - *value) <= distance) {
      offer(size + (magnitude_ - *value), cost);
    }
  }

  Readings take() { return ranked(std::move(readings_)); }

 private:
  const SizeReader& reader_;
  int64_t sign_;
  int64_t magnitude_;
  Readings readings_;
};

SizeReader::SizeReader(Sizes traced)
    : traced_(std::move(traced)), inputs_(SymbolMap::instance().pool().inputs()) {}

void SizeReader::notice(const Dims& dims) {
  for (const Expr stated : dims) {
    const Expr dim = stated.simplified();
    if (dim.isConstant()) {
      fixed_.insert(dim.value());
    } else if (dim.dependsOnlyOnInputs() && met_.size() < kMaxMet && !isMet(dim)) {
      met_.push_back(dim);
    }
  }
}

bool SizeReader::isMet(Expr size) const {
  const auto same = [size = size.simplified()](Expr other) { return other.simplified() == size; };
  return std::ranges::any_of(inputs_, same) || std::ranges::any_of(met_, same);
}

bool SizeReader::isInputSize(int64_t number) const {
  return std::ranges::any_of(inputs_, [&](Expr input) { return valueOf(input) == number; });
}

int SizeReader::costOfKeeping(int64_t number) const {
  if (number <= 1) return kKeptFirmly;
  if (isFixedSize(number)) return kInputSize;
  return number <= kSmall ? kKeptSmall : kKeptUnexplained;
}

void SizeReader::addSizesMet(Candidates& candidates, const Dims& suspect) const {
  const auto offer = [&](Expr size, int cost) {
    const auto shares = [&](Expr other) { return sharesSymbol(size, other); };
    if (std::ranges::any_of(suspect, shares)) cost = std::max(cost, kKeptUnexplained);
    candidates.offer(size, cost);
  };
  for (const Expr input : inputs_) offer(input, kInputSize);
  for (const Expr size : met_) offer(size, costOfMet(size));
}

void SizeReader::addDerived(Candidates& candidates, int cost) const {
  const int64_t number = candidates.magnitude();
  if (number <= 1) return;
  const Dims sizes = inputs_ + met_;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Expr size = sizes[i];
    const int64_t value = valueOf(size).value_or(0);
    if (value < 1) continue;
    const int likely = i < inputs_.size() ? cost : kFarFetched + 3;
    const int unlikely = i < inputs_.size() ? kFarFetched + 2 : kFarFetched + 5;
    candidates.offerNear(size, 1, likely);
    candidates.offerNear(size, 2 * kSmall, unlikely + 1);
    if (const int64_t times = number / value; number % value == 0 && times > 1) {
      const bool usual = value > 1 && (times == 2 || isFixedSize(times));
      candidates.offer(size * times, usual ? likely + (times > 2 ? 2 : 0) : unlikely);
    }
    for (int64_t stride = 2; stride <= kMaxStride && value / stride + 1 >= number; ++stride) {
      const bool usual = value % stride == 0 && (stride & (stride - 1)) == 0;
      if (value / stride > number) continue;
      candidates.offer(floorDiv(size, stride), usual ? likely + 1 : unlikely + 1);
      candidates.offer(ceilDiv(size, stride), unlikely + 2);
    }
    candidates.offerNear(size * 2, 1, unlikely + 2);
    for (size_t j = 0; j <= i && (i < inputs_.size() || number % value == 0); ++j) {
      const int64_t other = valueOf(sizes[j]).value_or(0);
      if (other > 1 && value > 1 && number / value == other) {
        candidates.offer(size * sizes[j], i == j ? unlikely : likely);
      }
      if (number - value == other) candidates.offer(size + sizes[j], unlikely);
      if (value - other == number) candidates.offer(size - sizes[j], unlikely + 1);
      if (other - value == number) candidates.offer(sizes[j] - size, unlikely + 1);
    }
  }
}

Readings SizeReader::ofSize(int64_t number) const {
  Candidates candidates(*this, number);
  candidates.keep(costOfKeeping(candidates.magnitude()));
  addSizesMet(candidates);
  addDerived(candidates, kDerived);
  return candidates.take();
}

Readings SizeReader::ofExpanded(int64_t number, Expr dim) const {
  if (number == -1) return {{{number}, kOperandsOwn}};
  if (valueOf(dim) == number && dim != 1) return {{{dim.simplified()}, kOperandsOwn}};
  return ofSize(number);
}

Readings SizeReader::ofPosition(int64_t number, const Dims& dims, size_t axis) const {
  Candidates candidates(*this, number);
  const int64_t magnitude = candidates.magnitude();
  const Expr dim = dims[axis].simplified();
  if (!dim.isConstant() && magnitude > 1 && valueOf(dim) == magnitude) {
    candidates.offer(dim, kOperandsOwn);
    return candidates.take();
  }
  const int keeping = costOfKeeping(magnitude);
  const bool beyond = magnitude > valueOf(dim).value_or(magnitude);
  candidates.keep(keeping == kInputSize || beyond ? kKeptFirmly : keeping);
  // That `x[:, :5]` cuts at the batch size is no likelier than that it cuts at 5.
  Dims elsewhere = withoutDim(dims, static_cast<int64_t>(axis));
  std::erase_if(elsewhere, [&](Expr other) { return sharesSymbol(other, dim); });
  addSizesMet(candidates, elsewhere);
  if (magnitude > kSmall) {
    candidates.offerNear(dim, 1, kDerived);
    candidates.offer(floorDiv(dim, 2), kDerived);
    candidates.offerNear(dim, kSmall, kFarFetched);
  }
  addDerived(candidates, kFarFetched);
  return candidates.take();
}

Readings SizeReader::ofStrided(int64_t number, const Dims& own) const {
  Candidates candidates(*this, number);
  const bool isOwn = std::ranges::find(own, Expr(number)) != own.end();
  candidates.keep(isOwn ? kOperandsOwn : costOfKeeping(candidates.magnitude()));
  for (const Expr size : own) {
    candidates.offer(size, number > 1 ? kOperandsOwn : kInputSize);
    for (int distance = 1; distance <= kSmall; ++distance) {
      candidates.offerNear(size, distance, kSizeMet + distance);
    }
  }
  addSizesMet(candidates);
  addDerived(candidates, kDerived);
  return candidates.take();
}

Readings SizeReader::ofResized(const std::vector<int64_t>& numbers, const Dims& dims) const {
  Readings readings{{Dims(numbers.begin(), numbers.end()), kKeptUnexplained}};
  const auto offer = [&](Reading reading) {
    const auto fits = [&](Expr size, int64_t number) { return valueOf(size) == number; };
    if (std::ranges::equal(reading.sizes, numbers, fits)) readings.push_back(std::move(reading));
  };
  // The sizes of another tensor, each made from the input size that its axis is made from.
  Readings partial{{{}, 0}};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Expr dim = dims[axis].simplified();
    Candidates candidates(*this, numbers[axis]);
    addSizesMet(candidates);
    if (dim == numbers[axis]) candidates.keep(kOperandsOwn);
    Readings longer;
    for (const auto& [sizes, cost] : candidates.take()) {
      const bool related = dim.isConstant() || sharesSymbol(sizes[0], dim);
      for (const Reading& start : partial) {
        longer.push_back({start.sizes + sizes, std::max(start.cost, related ? cost : kFarFetched)});
      }
    }
    partial = ranked(std::move(longer));
  }
  std::ranges::for_each(partial, offer);
  // One scale for every axis.
  const int64_t first = dims.empty() ? 0 : valueOf(dims[0]).value_or(0);
  if (first > 0 && numbers[0] > 1) {
    Dims scaled;
    for (const Expr dim : dims) {
      scaled.push_back(numbers[0] >= first ? dim * (numbers[0] / first)
                                           : floorDiv(dim, first / numbers[0]));
    }
    offer({scaled, kDerived});
  }
  return ranked(std::move(readings));
}

}  // namespace shapeprop
