#include <random>

#include "csrc/expr/abbreviations.h"
#include "test/support/algebra.h"

namespace shapeprop::testing {
namespace {

using Extremum = AlgebraTest;

TEST_F(Extremum, AnOuterBoundMakesInnerOnesNeedless) {
  EXPECT_EQ(simplify("Max(0, Max(0, T - 3) - 2)"), "Max(0, T - 5)");
  EXPECT_EQ(simplify("Max(1, Max(1, H//2)//2)"), "Max(1, H//4)");
  EXPECT_EQ(simplify("Max(0, 5 - Min(7, W))"), "Max(0, 5 - W)");
  EXPECT_EQ(expr("Min(8, Max(x, Min(9, y)))"), expr("Min(8, Max(x, y))"));
}

TEST_F(Extremum, AnInnerBoundThatMattersStays) {
  EXPECT_EQ(simplify("Max(0, 5 - Max(2, T))"), "Max(0, 5 - Max(2, T))");
  EXPECT_EQ(simplify("Max(W, Max(3, T) - 1)"), "Max(Max(3, T) - 1, W)");
}

TEST_F(Extremum, ALongOneFollowsNewAssumptions) {
  Expr largest = 0;
  for (int i = 0; i < 12; ++i) largest = max(largest, expr("B" + std::to_string(i)));
  assume("B0 == B1");
  EXPECT_EQ(largest.simplified().node()->operands.size(), 11);
  assume("B2 <= 5 and B3 >= 5");
  EXPECT_FALSE(largest.simplified().mentions(expr("B2")));
}

TEST_F(Extremum, AChoiceThatJumpsIsOneFactor) {
  const Expr chosen = select(cond("H >= 8"), expr("Min(8, H)"), expr("Min(H, 4 - H//2)"));
  ASSERT_TRUE(chosen.node()->isExtremum()) << chosen;
  const std::array<int64_t, 10> wanted{1, 2, 3, 2, 2, 1, 1, 8, 8, 8};
  for (int64_t h = 1; const int64_t size : wanted) {
    EXPECT_EQ(evaluate(chosen, [&](Expr) { return h; }), size);
    ++h;
  }
}

TEST_F(Extremum, ChainsOfClampsKeepTheirValues) {
  std::mt19937 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test is seeded.
  const auto draw = [&](int64_t lo, int64_t hi) {
    return std::uniform_int_distribution(lo, hi)(random);
  };
  const Expr x = expr("x");
  const Expr y = expr("y");
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<std::array<int64_t, 3>> steps(7);
    for (auto& step : steps) step = {draw(0, 6), draw(-4, 4), draw(0, 3)};
    // On constants the operators only compute.
    const auto chain = [&](Expr value, Expr other) {
      for (const auto& [kind, number, which] : steps) {
        const Expr operand = which == 0 ? other + number : number;
        const std::array results{min(value, operand),       max(value, operand),
                                 min(operand, value),       max(operand, value),
                                 value + operand,           operand - value,
                                 floorDiv(value, which + 2)};
        value = results.at(static_cast<size_t>(kind));
      }
      return value;
    };
    const Expr whole = chain(x, y);
    for (int point = 0; point < 8; ++point) {
      const int64_t a = draw(-12, 12);
      const int64_t b = draw(-6, 6);
      const auto at = [&](Expr symbol) { return symbol == x ? a : b; };
      ASSERT_EQ(evaluate(whole, at), chain(a, b).value()) << whole;
    }
  }
}

TEST(Abbreviation, FollowsFromTheTextAndAvoidsTakenNames) {
  const auto any = [](const std::string&) { return true; };
  const std::string name = abbreviate("H*W", any);
  EXPECT_TRUE(isName(name));
  EXPECT_NE(abbreviate("W*H", any), name);
  EXPECT_EQ(abbreviate("H*W", [&](const std::string& each) { return each != name; }), name + "_");
}

}  // namespace
}  // namespace shapeprop::testing
