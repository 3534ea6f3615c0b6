#include "csrc/shape/kernels/window.h"

#include <cmath>

#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

void demandValid(const Window& window) {
  demand(ge(window.kernel, 1), "the kernel size must be positive");
  demand(ge(window.stride, 1), "the stride must be positive");
  demand(ge(window.dilation, 1), "the dilation must be positive");
}

/// `floor(size * scale)` in doubles, for a scale such as 0.6 that stands for a small fraction. The
/// product can only fall short where the true one is whole, and it is rounded back up to that
/// unless the scale is too small by more than 2^-54 of itself, as 0.7 is.
std::optional<Expr> scaledByFraction(Expr size, double scale) {
  constexpr int64_t kMaxDenominator = 1000;
  const Range range = size.bounds();
  for (int64_t bottom = 1; bottom <= kMaxDenominator && range.lo >= 0 && scale > 0; ++bottom) {
    const double top = std::round(scale * static_cast<double>(bottom));
    if (top * static_cast<double>(std::max<int64_t>(range.hi, 1)) > 0x1p50) break;
    const double excess = std::fma(scale, static_cast<double>(bottom), -top);
    if (excess >= -top * 0x1p-54 && excess <= top * 0x1p-52) {
      return floorDiv(size * static_cast<int64_t>(top), bottom);
    }
  }
  return std::nullopt;
}

}  // namespace

Expr windowCount(Expr size, const Window& window, bool ceilMode) {
  demandValid(window);
  const Expr room = size + window.padBefore + window.padAfter - window.extent();
  Expr count = (ceilMode ? ceilDiv(room, window.stride) : floorDiv(room, window.stride)) + 1;
  if (ceilMode) count = max(count - 1, min(count, ceilDiv(size + window.padBefore, window.stride)));
  if (!SymbolMap::instance().require(ge(count, 1))) {
    throw Contradiction("a window of " + window.extent().str() + " does not fit in size " +
                        size.str());
  }
  return count.simplified();
}

Expr transposedSize(Expr size, const Window& window, Expr outputPadding) {
  demandValid(window);
  return (size - 1) * window.stride + window.extent() - window.padBefore - window.padAfter +
         outputPadding;
}

Expr scaledSize(Expr size, const Real& scale, DType dtype) {
  const Real scaled = Real::multiply(Real::of(size, dtype), scale.convertedTo(dtype), dtype);
  if (const auto exact = scaled.rounded(Rounding::Floor)) return *exact;
  if (dtype == DType::Float64 && scale.constant()) {
    if (const auto exact = scaledByFraction(size, *scale.constant())) return *exact;
  }
  const auto factor = Real::add(scale, Real(1), DType::Float64).rounded(Rounding::Floor);
  return SymbolMap::instance().define(factor ? freshSize(size * max(*factor, 0)) : freshSize(),
                                      scaled.formula().whole(Rounding::Floor));
}

}  // namespace shapeprop
