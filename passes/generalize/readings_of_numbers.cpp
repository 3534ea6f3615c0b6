// No shape tells what the 11 of `x / 11` is. The evidence is where the other operand comes from,
// how unlikely the number is to be a setting, and what it is in other traces.

#include <algorithm>
#include <cmath>
#include <format>
#include <numbers>

#include "passes/generalize/readings.h"

namespace shapeprop {
namespace {

/// The number may have passed through float32.
constexpr double kTolerance = 2e-7;
constexpr size_t kMaxFactors = 7;
constexpr int64_t kMaxOffset = 8;
constexpr int64_t kMaxDivisor = 64;
constexpr double kPowers[] = {1, -1, 0.5, -0.5, 0};
constexpr double kScales[] = {
    1, -1, 2, 0.5, std::numbers::pi, 2 * std::numbers::pi, -2 * std::numbers::pi};

bool isClose(double a, double b) { return std::abs(a - b) <= kTolerance * std::abs(b); }

/// Whether people write such a number, or its reciprocal, as a setting.
bool isRound(int64_t number) {
  if (number == 127 || number == 255) return true;
  for (const int64_t prime : {2, 5}) {
    while (number % prime == 0) number /= prime;
  }
  return number == 1 || number == 3 || number == 9;
}

/// The size of which `number` is this formula.
std::optional<int64_t> sizeBehind(double number, PowerLaw formula) {
  const double ratio = number / formula.scale;
  const double size =
      std::round(formula.power == 0 ? std::exp(ratio) : std::pow(ratio, 1 / formula.power));
  if (!(size >= 1 && size < 1e12) || !isClose(formula.of(size), number)) return std::nullopt;
  return static_cast<int64_t>(size);
}

/// A size, or a product of some, that a number may come from.
struct Source {
  Dims factors;
  int64_t value = 1;
  bool isCounted = false;
  /// It is a dim of the operand, or an input size.
  bool isNear = false;

  Expr size() const {
    Expr product = 1;
    for (const Expr factor : factors) product = product * factor;
    return product.simplified();
  }
};

std::vector<Source> sourcesOf(const SizeReader& reader, const Usage& usage) {
  std::vector<Source> sources{{}};
  size_t factors = 0;
  for (const Dims* dims : {&usage.counts, &usage.dims}) {
    for (const Expr dim : *dims) {
      const int64_t value = reader.valueOf(dim).value_or(0);
      if (value < 1 || value > (1 << 24) || dim == 1 || ++factors > kMaxFactors) continue;
      for (size_t i = 0, count = sources.size(); i < count; ++i) {
        Source longer = sources[i];
        if (longer.value > (int64_t{1} << 38)) continue;
        longer.factors.push_back(dim);
        longer.value *= value;
        longer.isCounted = dims == &usage.counts;
        longer.isNear = longer.factors.size() == 1;
        sources.push_back(std::move(longer));
      }
    }
  }
  sources.erase(sources.begin());
  const Dims met = reader.sizesMet();
  for (size_t i = 0; i < met.size(); ++i) {
    const int64_t value = reader.valueOf(met[i]).value_or(0);
    sources.push_back({{met[i]}, value, false, met[i].isSymbol()});
    for (size_t j = 0; j < i && met[i].isSymbol() && value < (1 << 24); ++j) {
      const int64_t other = reader.valueOf(met[j]).value_or(0);
      if (other < (1 << 24)) sources.push_back({{met[i], met[j]}, value * other});
    }
  }
  return sources;
}

/// The cost of reading a number as `formula` of `source + offset`. `kSizeMet` ties with keeping it.
int costOf(const Source& source, int64_t offset, PowerLaw formula, const Usage& usage) {
  const int64_t size = source.value + offset;
  const bool isPlain = offset == 0 && std::abs(formula.scale) == 1;
  const bool isWhole = std::abs(formula.power) == 1;
  const auto root = std::llround(std::sqrt(static_cast<double>(size)));
  const bool isRational = isWhole || (formula.power != 0 && root * root == size);
  const bool isSetting =
      size <= SizeReader::kSmall + 2 ||
      (isRational && isRound(isWhole ? size : root) && std::abs(formula.scale) <= 2);
  const bool normalizes = formula.power == (usage.divides ? 1 : -1);
  const int detours = (offset != 0 ? 1 : 0) + (std::abs(formula.scale) != 1 ? 2 : 0);
  if (source.isCounted) {
    if (isPlain && normalizes && (size > 1 || usage.divides)) return SizeReader::kOperandsOwn;
    if (size <= SizeReader::kSmall) {
      return isPlain && size > 2 ? SizeReader::kSizeMet : SizeReader::kFarFetched;
    }
    if (usage.compares && isWhole && (isSetting || !isPlain)) return SizeReader::kSizeMet;
    if (detours < 2 || !isSetting) return 1 + detours;
    return normalizes ? SizeReader::kSizeMet : SizeReader::kFarFetched;
  }
  if (size <= SizeReader::kSmall) return SizeReader::kFarFetched;
  const bool isSmallTerm = formula.power == 1 && usage.combines && size <= 32;
  if (!isSetting && !isSmallTerm && !usage.compares && (isPlain || source.isNear)) {
    if (detours < 2) return SizeReader::kInputSize + detours + (source.isNear ? 0 : 2);
    return SizeReader::kSizeMet;
  }
  const bool isProduct =
      source.factors.size() > 1 && std::ranges::none_of(source.factors, &Expr::isConstant);
  const bool isSuspect = isPlain ? source.isNear || (isProduct && normalizes)
                                 : source.isNear && detours < 2 && (normalizes || !isSetting);
  return isSuspect ? SizeReader::kSizeMet : SizeReader::kFarFetched;
}

}  // namespace

double PowerLaw::of(double size) const {
  return scale * (power == 0 ? std::log(size) : std::pow(size, power));
}

std::string PowerLaw::str(Expr size) const {
  if (*this == PowerLaw()) return size.str();
  const std::string operand = size.isSymbol() ? size.str() : "(" + size.str() + ")";
  const std::string term = power == 0               ? "log(" + size.str() + ")"
                           : std::abs(power) == 0.5 ? "sqrt(" + size.str() + ")"
                                                    : operand;
  if (power < 0) return std::format("{:g}/{}", scale, term);
  return scale == 1 ? term : std::format("{:g}*{}", scale, term);
}

bool isSteady(const Samples& samples) {
  return std::ranges::all_of(samples, [&](double sample) {
    return sample == samples[0] || (std::isnan(sample) && std::isnan(samples[0]));
  });
}

bool SizeReader::fits(Expr size, const Samples& samples, PowerLaw formula) const {
  for (size_t trace = 0; trace < samples.size(); ++trace) {
    const auto value = valueOf(size, trace);
    if (!value) return false;
    const auto exact = static_cast<double>(*value);
    if (formula == PowerLaw() ? exact != samples[trace]
                              : !isClose(formula.of(exact), samples[trace])) {
      return false;
    }
  }
  return true;
}

bool SizeReader::varies(Expr size) const {
  return !fits(size, Samples(traced_.size(), static_cast<double>(valueOf(size).value_or(0))));
}

Readings SizeReader::ofNumber(const Samples& samples, const Usage& usage) const {
  const double number = samples[0];
  int keeping = numbers_.contains(number) ? kSizeMet - 1 : kSizeMet;
  Readings readings;
  const std::vector<Source> sources = sourcesOf(*this, usage);
  for (const double power : kPowers) {
    for (const double scale : kScales) {
      const PowerLaw formula{scale, power};
      const auto size =
          std::abs(power) == 1 || scale == 1 ? sizeBehind(number, formula) : std::nullopt;
      for (size_t i = 0; size && i < sources.size(); ++i) {
        const int64_t offset = *size - sources[i].value;
        if (std::abs(offset) > (std::abs(power) == 1 ? 1 : 0)) continue;
        const int cost = costOf(sources[i], offset, formula, usage);
        if (cost >= kFarFetched && isSteady(samples)) continue;
        const Expr expr = sources[i].size() + offset;
        // The traces differ in a size, and yet agree on this number.
        const auto changes = [&](Expr symbol) { return varies(symbol); };
        if (offset != 0 && isSteady(samples) && std::ranges::any_of(expr.symbols(), changes))
          continue;
        if (!expr.isConstant() && fits(expr, samples, formula)) {
          readings.push_back({{expr}, cost, formula});
        } else if (expr.isConstant() && offset == 0 && scale == 1) {
          keeping = std::min({keeping, cost, kSizeMet - 1});
        }
        // As the square root of the model's width is.
        if (!sources[i].isCounted && isFixedSize(*size)) keeping = std::min(keeping, cost);
      }
    }
  }
  // The last of the relative positions, at which they are clamped.
  for (const Expr size : sizesMet()) {
    const bool isCounted = std::ranges::find(usage.counts, size) != usage.counts.end();
    if ((isCounted || size.isSymbol()) && number > 2 * kMaxOffset && fits(size * 2 - 1, samples)) {
      readings.push_back({{size * 2 - 1}, isCounted ? kInputSize : kSizeMet});
    }
  }
  if (isSteady(samples)) {
    readings.insert(readings.begin(), Reading{{0}, keeping});
    return ranked(std::move(readings));
  }
  const bool isWhole = std::ranges::all_of(
      samples, [](double n) { return n == std::round(n) && std::abs(n) < 1e12; });
  if (readings.empty() && isWhole) readings = ofVarying(samples);
  for (size_t i = 0; readings.empty() && i < sources.size(); ++i) {
    for (const int64_t offset : {0, -1, 1}) {
      const Expr expr = sources[i].size() + offset;
      for (const double power : {1.0, -1.0, 0.5, -0.5, 0.0, 2.0, -2.0}) {
        const PowerLaw formula{
            number / PowerLaw{1, power}.of(static_cast<double>(sources[i].value + offset)), power};
        if (std::isfinite(formula.scale) && fits(expr, samples, formula)) {
          readings.push_back({{expr}, offset == 0 ? kDerived : kFarFetched, formula});
        }
      }
    }
  }
  return ranked(std::move(readings));
}

Readings SizeReader::ofVarying(const Samples& samples) const {
  Readings readings;
  const auto number = static_cast<int64_t>(samples[0]);
  const auto other = static_cast<size_t>(
      std::ranges::find_if(samples, [&](double n) { return n != samples[0]; }) - samples.begin());
  if (other == samples.size()) return {};
  // The line through two traces, if it is simple. A third one tests it.
  const auto offerLine = [&](Expr term, int cost) {
    const auto first = valueOf(term);
    const auto second = valueOf(term, other);
    const int64_t rise = static_cast<int64_t>(samples[other]) - number;
    if (!first || !second || first == second || rise % (*second - *first) != 0) return;
    const int64_t slope = rise / (*second - *first);
    const int64_t offset = number - checked::mul(slope, *first);
    const Expr line = term * slope + offset;
    const bool isSimple = std::abs(offset) <= kMaxOffset || std::abs(slope) == 1;
    if (!fits(line, samples) || (!isSimple && samples.size() < 3)) return;
    const int detours = (slope != 1 ? 1 : 0) + (offset == 0 ? 0 : std::abs(offset) == 1 ? 2 : 6);
    readings.push_back({{line}, cost + detours});
  };
  const Dims met = sizesMet();
  for (size_t i = 0; i < met.size(); ++i) {
    const int cost = met[i].isSymbol() ? 0 : 1;
    offerLine(met[i], cost);
    for (size_t j = 0; j <= i; ++j) {
      offerLine(met[i] * met[j], cost + 3);
      if (i == j || !met[j].isSymbol()) continue;
      for (const Expr term :
           {met[i] + met[j], met[i] - met[j], min(met[i], met[j]), max(met[i], met[j])}) {
        offerLine(term, cost + 5);
      }
    }
    for (int64_t stride = 2; stride <= kMaxDivisor; ++stride) {
      const int rounding = cost + ((stride & (stride - 1)) == 0 ? 3 : 4);
      offerLine(floorDiv(met[i], stride), rounding);
      offerLine(ceilDiv(met[i], stride), rounding);
      offerLine(mod(met[i], stride), rounding + 1);
      offerLine(mod(-met[i], stride), rounding + 1);
    }
  }
  return ranked(std::move(readings));
}

}  // namespace shapeprop
