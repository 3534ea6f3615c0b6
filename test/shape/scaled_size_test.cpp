#include <gtest/gtest.h>

#include <cmath>

#include "csrc/shape/kernels/window.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

TEST(ScaledSize, IsExactWhereRoundingCannotDecideIt) {
  const SymbolMap::Guard guard;
  const Expr size = guard.map()->pool().input("N");
  EXPECT_EQ(scaledSize(size, Real(0.6), DType::Float64), floorDiv(3 * size, 5));
  EXPECT_EQ(scaledSize(size, Real(1.0 / 3), DType::Float64), floorDiv(size, 3));
  // 90 * 0.7 is 62.99999999999999.
  EXPECT_FALSE(scaledSize(size, Real(0.7), DType::Float64).dependsOnlyOnInputs());
}

TEST(ScaledSize, AgreesWithDoubles) {
  const SymbolMap::Guard guard;
  const Expr size = guard.map()->pool().input("N");
  for (int hundredths = 1; hundredths <= 300; ++hundredths) {
    const double scale = hundredths / 100.0;
    const Expr scaled = scaledSize(size, Real(scale), DType::Float64);
    if (!scaled.dependsOnlyOnInputs()) continue;
    for (int64_t n = 5; n < (1 << 24); n += n < 2000 ? 5 : 99900) {
      ASSERT_EQ(evaluate(scaled, [&](Expr) { return n; }),
                static_cast<int64_t>(std::floor(static_cast<double>(n) * scale)))
          << n << " * " << scale;
    }
  }
}

}  // namespace
}  // namespace shapeprop
