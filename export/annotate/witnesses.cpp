#include "export/annotate/witnesses.h"

#include <algorithm>
#include <array>
#include <random>

namespace shapeprop::onnx_side {
namespace {

constexpr std::array<int64_t, 16> kSizes{2, 3,  1,  5,   7,   8,   12,   17,
                                         0, 37, 64, 101, 224, 509, 4099, 70001};
constexpr size_t kMixedSamples = 32;
/// A search that fails is slow, and the next one is likely to fail too.
constexpr int kMaxFailures = 2;

std::vector<Sizes> spread() {
  SymbolMap& map = SymbolMap::instance();
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): it must repeat.
  std::vector<Sizes> samples;
  int failures = 0;
  for (size_t round = 0; round < kMixedSamples + kSizes.size() && failures < kMaxFailures;
       ++round) {
    Sizes wanted;
    for (const Expr input : map.pool().inputs()) {
      const size_t choice =
          round < kMixedSamples ? random() % kSizes.size() : round - kMixedSamples;
      wanted[input.node()->symbol.name] = kSizes[choice];
    }
    if (auto sizes = sizesNear(map, wanted)) {
      samples.push_back(std::move(*sizes));
    } else {
      ++failures;
    }
  }
  // Small sizes make the clearest report.
  std::ranges::stable_sort(samples, {}, [](const Sizes& sizes) {
    int64_t largest = 0;
    for (const auto& [name, size] : sizes) largest = std::max(largest, size);
    return largest;
  });
  return samples;
}

}  // namespace

const Sizes* Witnesses::find(const std::function<bool(const Valuation&)>& test) {
  if (!samples_) samples_ = spread();
  for (const Sizes& sizes : *samples_) {
    if (test(valuationOf(sizes))) return &sizes;
  }
  return nullptr;
}

bool differAt(Expr a, Expr b, const Valuation& valuation) {
  const auto x = evaluate(a, valuation);
  const auto y = evaluate(b, valuation);
  return x && y && *x != *y;
}

std::string describeSizes(const Sizes& sizes) {
  std::string text;
  for (const auto& [name, size] : sizes) {
    text += (text.empty() ? "" : ", ") + name + "=" + std::to_string(size);
  }
  return text;
}

}  // namespace shapeprop::onnx_side
