#include "csrc/shape/kernels/window.h"

#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

void demandValid(const Window& window) {
  demand(ge(window.kernel, 1), "the kernel size must be positive");
  demand(ge(window.stride, 1), "the stride must be positive");
  demand(ge(window.dilation, 1), "the dilation must be positive");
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
  const auto factor = Real::add(scale, Real(1), DType::Float64).rounded(Rounding::Floor);
  return factor ? freshSize(size * max(*factor, 0)) : freshSize();
}

}  // namespace shapeprop
