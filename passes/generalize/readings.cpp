#include "passes/generalize/readings.h"

#include <algorithm>
#include <utility>

#include "csrc/shape/kernels/axes.h"

namespace shapeprop {
namespace {

constexpr int64_t kMaxStride = 64;
constexpr size_t kMaxMet = 256;
/// Sizes are derived only from so many of the latest met.
constexpr int64_t kMaxRecent = 12;

int costOfMet(Expr size) {
  return std::min(SizeReader::kSizeMet + size.node()->size, SizeReader::kDerived - 1);
}

}  // namespace

bool sharesSymbol(Expr a, Expr b) {
  return std::ranges::any_of(a.symbols(), [&](Expr symbol) { return b.mentions(symbol); });
}

Readings ranked(Readings readings) {
  std::ranges::stable_sort(readings, {}, &Reading::cost);
  Readings distinct;
  for (Reading& reading : readings) {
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

SizeReader::SizeReader(std::vector<Sizes> traced)
    : traced_(std::move(traced)), inputs_(SymbolMap::instance().pool().inputs()) {}

void SizeReader::notice(const Dims& dims) {
  Expr previous;
  for (const Expr stated : dims) {
    const Expr dim = stated.simplified();
    const std::pair pair(std::exchange(previous, dim), dim);
    if (!pair.first.isConstant() && !dim.isConstant() && neighbours_.size() < kMaxMet &&
        std::ranges::find(neighbours_, pair) == neighbours_.end()) {
      neighbours_.push_back(pair);
    }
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

Dims SizeReader::sizesMet() const {
  Dims sizes;
  for (const Expr size : inputs_ + met_) {
    if (!size.simplified().isConstant()) sizes.push_back(size.simplified());
  }
  return sizes;
}

bool SizeReader::isInputSize(int64_t number) const {
  return std::ranges::any_of(inputs_, [&](Expr input) {
    return !input.simplified().isConstant() && valueOf(input) == number;
  });
}

int SizeReader::costOfKeeping(int64_t number) const {
  if (number <= 1) return kKeptFirmly;
  return isFixedSize(number) || number <= kSmall ? kInputSize : kKeptUnexplained;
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
  const Dims sizes = inputs_ + subDims(met_, std::max<int64_t>(std::ssize(met_) - kMaxRecent, 0));
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Expr size = sizes[i];
    const int64_t value = valueOf(size).value_or(0);
    if (value < 1) continue;
    const int likely = i < inputs_.size() ? cost : kFarFetched + 3;
    // Too many numbers are a multiple or a part of some size for that alone to decide.
    const int possible = std::max(likely, kKeptUnexplained);
    const int unlikely = i < inputs_.size() ? kFarFetched + 2 : kFarFetched + 5;
    candidates.offerNear(size, 1, likely);
    candidates.offerNear(size, 2 * kSmall, unlikely + 1);
    if (const int64_t times = number / value; number % value == 0 && times > 1) {
      const bool usual = value > 1 && (times == 2 || isFixedSize(times));
      candidates.offer(size * times, usual ? possible : unlikely);
    }
    for (int64_t stride = 2; stride <= kMaxStride && value / stride + 1 >= number; ++stride) {
      const int odd = (stride & (stride - 1)) == 0 ? 0 : 2;
      const bool usual = value % stride == 0 && odd == 0;
      if (value / stride > number) continue;
      candidates.offer(floorDiv(size, stride), usual ? possible : unlikely + 1 + odd);
      candidates.offer(ceilDiv(size, stride), unlikely + 2 + odd);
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

Readings SizeReader::ofSize(int64_t number, std::optional<int64_t> next) const {
  Candidates candidates(*this, number);
  candidates.keep(costOfKeeping(candidates.magnitude()));
  // In `zeros(2, 11)`, the 2 is the batch if that has been the neighbour of an 11.
  for (const auto& [first, second] : neighbours_) {
    if (first.isSymbol() && next && next != number && valueOf(second) == next) {
      candidates.offer(first, number == 1 ? kKeptFirmly - 1 : kInputSize - 1);
    }
  }
  for (const Expr input : inputs_) candidates.offer(input, number == 1 ? kKeptFirmly : kInputSize);
  addSizesMet(candidates);
  addDerived(candidates, kDerived);
  return candidates.take();
}

Readings SizeReader::ofExpanded(int64_t number, Expr dim, bool leads) const {
  if (number == -1) return {{{number}, kOperandsOwn}};
  if (valueOf(dim) == number && dim != 1) return {{{dim.simplified()}, kOperandsOwn}};
  return ofRepeats(number, 1, leads);
}

Readings SizeReader::ofRepeats(int64_t number, Expr dim, bool leads) const {
  Readings readings = ofSize(number);
  for (auto& [sizes, cost, formula] : readings) {
    if (sharesSymbol(sizes[0], dim)) {
      cost = std::max(cost, kKeptUnexplained);
    } else if (number == 1 && !sizes[0].isConstant() && (!leads || dim != 1)) {
      cost = std::max(cost, kSizeMet);
    } else if (leads && dim == 1 && sizes[0].isSymbol() && number <= kSmall) {
      --cost;
    }
  }
  return ranked(std::move(readings));
}

Readings SizeReader::ofSetting(int64_t number) const {
  Candidates candidates(*this, number);
  candidates.keep(candidates.magnitude() <= kSmall ? kKeptFirmly : kInputSize);
  addSizesMet(candidates);
  addDerived(candidates, kFarFetched);
  return candidates.take();
}

Readings SizeReader::ofStoredDim(int64_t number) const {
  Candidates candidates(*this, number);
  candidates.keep(number <= kSmall ? kKeptFirmly : costOfKeeping(number));
  if (number <= 1) return candidates.take();
  addSizesMet(candidates);
  for (const Expr input : inputs_) {
    candidates.offerNear(input, 1, kKeptUnexplained);
    candidates.offerNear(input * 2, 1, kKeptUnexplained);
  }
  return candidates.take();
}

Readings SizeReader::ofPosition(int64_t number, const Dims& dims, size_t axis) const {
  Candidates candidates(*this, number);
  const int64_t magnitude = candidates.magnitude();
  const Expr dim = dims[axis].simplified();
  const int keeping = costOfKeeping(magnitude);
  for (const auto& [padded, original] : unpadded_) {
    if (padded.simplified() == dim && magnitude > 1) candidates.offer(original, kOperandsOwn);
  }
  if (!dim.isConstant() && magnitude > 1 && valueOf(dim) == magnitude) {
    candidates.offer(dim, kOperandsOwn + 1);
    candidates.keep(kFarFetched);
    addSizesMet(candidates);
    return candidates.take();
  }
  const bool beyond = magnitude > valueOf(dim).value_or(magnitude);
  const bool isUsual = isFixedSize(magnitude) || (magnitude <= kSmall && !dim.isConstant());
  candidates.keep(isUsual || beyond ? kKeptFirmly : keeping);
  // That `x[:, :5]` cuts at the batch size is no likelier than that it cuts at 5.
  Dims elsewhere = withoutDim(dims, static_cast<int64_t>(axis));
  std::erase_if(elsewhere, [&](Expr other) { return sharesSymbol(other, dim); });
  addSizesMet(candidates, elsewhere);
  if (magnitude > kSmall) {
    candidates.offerNear(dim, 1, isUsual ? kKeptFirmly : kDerived);
    candidates.offerNear(dim, kSmall, kKeptUnexplained);
    for (const Expr part :
         {floorDiv(dim, 2), ceilDiv(dim, 2), floorDiv(dim, 3), floorDiv(dim, 4)}) {
      candidates.offer(part, kKeptUnexplained);
    }
  }
  // A window at the end or in the middle of a table.
  for (const Expr size : dim.isConstant() ? sizesMet() : Dims()) {
    const bool isRound = magnitude % 8 == 0 || magnitude % 10 == 0;
    const int cost = magnitude <= kMaxStride ? kFarFetched : isRound ? kKeptUnexplained : kDerived;
    const Expr middle = floorDiv(dim, 2);
    for (const Expr edge : {dim - size, middle + size, middle - size, middle - size + 1}) {
      candidates.offer(edge, cost);
    }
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
  // A square result of an oblong operand is a setting of the model.
  const bool isSquare =
      numbers.size() > 1 && std::ranges::min(numbers) == std::ranges::max(numbers);
  const bool isSet =
      std::ranges::max(numbers) == 1 || (isSquare && valueOf(dims.front()) != valueOf(dims.back()));
  Readings readings{{Dims(numbers.begin(), numbers.end()), isSet ? kKeptFirmly : kKeptUnexplained}};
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
    if (dim == numbers[axis] || numbers[axis] == 1) candidates.keep(kOperandsOwn);
    Readings longer;
    for (const auto& [sizes, cost, formula] : candidates.take()) {
      const bool related = dim.isConstant() || sizes[0].isConstant() || sharesSymbol(sizes[0], dim);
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
    // Of one axis, any number is some multiple or part.
    offer({scaled, isSquare || dims.size() == 1 ? kKeptUnexplained : kDerived});
  }
  // Of a square operand, it could be either.
  if (isSquare) readings[0].cost = std::ranges::min(readings, {}, &Reading::cost).cost;
  return ranked(std::move(readings));
}

Readings SizeReader::ofWindow(const std::vector<int64_t>& numbers, const Dims& dims) const {
  const Dims stated(numbers.begin(), numbers.end());
  Dims spanning = stated;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (numbers[axis] > 1 && valueOf(dims[axis]) == numbers[axis]) {
      spanning[axis] = dims[axis].simplified();
    }
  }
  const auto [least, most] = std::ranges::minmax(numbers);
  const bool isSquare = numbers.size() > 1 && least == most;
  const bool isOblong = valueOf(dims.front()) != valueOf(dims.back());
  int cost = isSquare ? kInputSize : kOperandsOwn;
  if (isSquare ? isOblong || most <= kSmall : most <= kSmall && (least == 1 || !isOblong)) {
    cost = kSizeMet;
  }
  return ranked({{stated, kInputSize}, {spanning, cost}});
}

}  // namespace shapeprop
