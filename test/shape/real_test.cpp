#include <cmath>
#include <random>

#include "csrc/shape/requirements.h"
#include "csrc/shape/scalar.h"
#include "test/support/algebra.h"

namespace shapeprop::testing {
namespace {

using Reals = AlgebraTest;

TEST_F(Reals, ARoundedQuotientKeepsItsCeilingAsAFloat) {
  const auto ceiling = [](Expr size) {
    const Fact third = compute(BinaryOp::TrueDivide, size, Expr(3), DType::Float32);
    return convert(compute(UnaryOp::Ceil, third, DType::Float32), DType::Int64);
  };
  EXPECT_EQ(ceiling(expr("H")).str(), "(H + 2)//3");
  EXPECT_FALSE(ceiling(expr("2*H")).integer().dependsOnlyOnInputs());
}

TEST_F(Reals, AMarginAgainstRoundingMakesTheResultExact) {
  const auto resized = [](double margin) {
    const Fact padded = compute(BinaryOp::Add, expr("H"), Real(margin), DType::Float64);
    const Fact scale = compute(BinaryOp::TrueDivide, padded, Expr(14), DType::Float64);
    return convert(compute(BinaryOp::Multiply, scale, Expr(14), DType::Float64), DType::Int64);
  };
  EXPECT_EQ(resized(0.1).str(), "H");
  const Expr open = resized(0).integer();
  EXPECT_EQ(SymbolMap::instance().formulaOf(open).str(), "int((H/14)*14)");
}

template <typename Float>
void expectTheMachinesIntegers(DType dtype, Expr size) {
  const std::array numbers{0.1, 0.3, 0.5, 0.7, -0.4, 1.0 / 3, 3.0, 14.0, 37.0, -7.0, 1e-3, 1.25};
  const std::array ops{BinaryOp::Add, BinaryOp::Multiply, BinaryOp::TrueDivide};
  std::mt19937 random(1);
  int exact = 0;
  for (int trial = 0; trial < 400; ++trial) {
    std::vector<std::pair<BinaryOp, double>> steps;
    Fact result = size;
    for (size_t count = 1 + random() % 3; steps.size() < count;) {
      const auto [op, number] =
          steps.emplace_back(ops.at(random() % ops.size()), numbers.at(random() % numbers.size()));
      result = compute(op, result, Real(number), dtype);
    }
    const Expr truncated = convert(result, DType::Int64).integer();
    const Expr nearest = convert(compute(UnaryOp::Round, result, dtype), DType::Int64).integer();
    const Fact above = compute(BinaryOp::Greater, result, Real(31.25), dtype);
    exact += truncated.dependsOnlyOnInputs() ? 1 : 0;
    for (int64_t value = 0; value <= 1000; value += value < 200 ? 1 : 25) {
      auto real = static_cast<Float>(value);
      for (const auto& [op, number] : steps) {
        const auto other = static_cast<Float>(number);
        real = op == ops[0] ? real + other : op == ops[1] ? real * other : real / other;
      }
      const Sizes sizes{{"p", value}};
      const Valuation valuation = valuationOf(SymbolMap::instance(), sizes);
      ASSERT_EQ(evaluate(truncated, valuation), static_cast<int64_t>(real)) << trial;
      ASSERT_EQ(evaluate(nearest, valuation), std::llrint(real)) << trial;
      ASSERT_TRUE(truncated.bounds().contains(static_cast<int64_t>(real))) << trial;
      if (!above.isUnknown()) {
        ASSERT_EQ(evaluate(above.truth(), valuation), real > 31.25) << trial;
      }
    }
  }
  EXPECT_GT(exact, 150);
}

TEST_F(Reals, EveryResultIsTheOneThatTheMachineComputes) {
  expectTheMachinesIntegers<double>(DType::Float64, expr("p"));
  expectTheMachinesIntegers<float>(DType::Float32, expr("p"));
}

TEST_F(Reals, AQuotientIsComparedWithAFraction) {
  const Fact rate = compute(BinaryOp::TrueDivide, Expr(16000), expr("N"), DType::Float64);
  EXPECT_EQ(compute(BinaryOp::Greater, rate, Real(31.25), DType::Float64).str(), "N <= 511");
}

}  // namespace
}  // namespace shapeprop::testing
