// Random expressions, each built twice: by the algebra, and as a plain function of the symbols.

#include <random>

#include "test/support/algebra.h"

namespace shapeprop::testing {
namespace {

constexpr int kTrials = 1500;

using Point = std::array<int64_t, 4>;

struct Sample {
  Expr expr;
  std::function<int64_t(const Point&)> value;
};

struct Claim {
  Cond condition;
  std::function<bool(const Point&)> holds;
};

class Property : public AlgebraTest {
 protected:
  int64_t draw(int64_t lo, int64_t hi) { return std::uniform_int_distribution(lo, hi)(random_); }

  Point point() { return {draw(1, 40), draw(1, 9), draw(0, 6), draw(-12, 12)}; }

  Valuation at(const Point& point) const {
    return [this, point](Expr symbol) {
      return point.at(static_cast<size_t>(std::ranges::find(symbols_, symbol) - symbols_.begin()));
    };
  }

  Sample leaf() {
    const int64_t constant = draw(-4, 9);
    if (draw(0, 2) == 0) return {constant, [=](const Point&) { return constant; }};
    const auto which = static_cast<size_t>(std::max<int64_t>(draw(-2, 3), 0));
    return {symbols_.at(which), [=](const Point& point) { return point.at(which); }};
  }

  Sample divisor() {
    if (draw(0, 4) == 0) return {symbols_[1], [](const Point& point) { return point[1]; }};
    const int64_t constant = draw(0, 5) == 0 ? draw(-3, -1) : draw(1, 8);
    return {constant, [=](const Point&) { return constant; }};
  }

  Sample sample(int depth) {
    if (depth == 0 || draw(0, 7) == 0) return leaf();
    using Both = std::pair<Expr (*)(Expr, Expr), int64_t (*)(int64_t, int64_t)>;
    static const std::array<Both, 9> kOperators{{
        {floorDiv, checked::floorDiv},
        {mod, checked::mod},
        {truncDiv, [](int64_t a, int64_t b) { return a / b; }},
        {ceilDiv, [](int64_t a, int64_t b) { return -checked::floorDiv(-a, b); }},
        {[](Expr a, Expr b) { return a + b; }, checked::add},
        {[](Expr a, Expr b) { return a - b; }, [](int64_t a, int64_t b) { return a - b; }},
        {[](Expr a, Expr b) { return a * b; }, checked::mul},
        {min, [](int64_t a, int64_t b) { return std::min(a, b); }},
        {max, [](int64_t a, int64_t b) { return std::max(a, b); }},
    }};
    const auto which = static_cast<size_t>(draw(0, kOperators.size() - 1));
    const Both both = kOperators.at(which);
    const Sample a = sample(depth - 1);
    const Sample b = which < 4 ? divisor() : sample(depth - 1);
    return {both.first(a.expr, b.expr),
            [=](const Point& point) { return both.second(a.value(point), b.value(point)); }};
  }

  Claim claim() {
    const Sample a = sample(2);
    const Sample b = sample(static_cast<int>(draw(0, 2)));
    const int64_t kind = draw(0, 3);
    const auto holds = [=](const Point& point) {
      const int64_t difference = a.value(point) - b.value(point);
      return kind < 2 ? difference == 0 : kind == 2 ? difference != 0 : difference >= 0;
    };
    return {(kind < 2 ? eq : kind == 2 ? ne : ge)(a.expr, b.expr), holds};
  }

  /// An expression that was too large has widened, and then only its bounds can be checked.
  void expectAgrees(const Sample& sample, const Point& point) const {
    const Expr latest = sample.expr.simplified();
    const int64_t truth = sample.value(point);
    ASSERT_TRUE(latest.bounds().contains(truth)) << latest;
    if (!latest.dependsOnlyOnInputs()) return;
    ASSERT_EQ(evaluate(latest, at(point)), truth) << latest;
    // Read back by a pool that assumes nothing, the text must mean the same.
    ASSERT_EQ(parseExpr(latest.str(), [&](auto& name) { return *at(point)(symbol(name)); }), truth)
        << latest;
  }

 private:
  std::array<Expr, 4> symbols_{symbol("H"), symbol("B"), symbol("p"), symbol("x")};
  // Fixed, unless --gtest_random_seed asks for other samples.
  std::mt19937_64 random_{static_cast<uint64_t>(GTEST_FLAG_GET(random_seed))};
};

TEST_F(Property, SimplifyingNeverChangesAValue) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sample made = sample(4);
    for (int i = 0; i < 8; ++i) ASSERT_NO_FATAL_FAILURE(expectAgrees(made, point()));
  }
}

TEST_F(Property, PrintingThenParsingGivesTheSameExpression) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Expr made = sample(3).expr;
    ASSERT_EQ(parseExpr(made.str(), knownSymbols(pool())), made);
  }
}

TEST_F(Property, ConditionsKeepTheirMeaning) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Claim made = claim();
    const Sample a = sample(2);
    const Sample b = sample(2);
    const Sample chosen{select(made.condition, a.expr, b.expr),
                        [&](const Point& p) { return (made.holds(p) ? a : b).value(p); }};
    const Cond reread = parseCond(made.condition.str(), knownSymbols(pool()));
    for (int i = 0; i < 8; ++i) {
      const Point where = point();
      ASSERT_EQ(evaluate(made.condition, at(where)), made.holds(where)) << made.condition;
      ASSERT_EQ(evaluate(!reread, at(where)), !made.holds(where)) << made.condition;
      ASSERT_NO_FATAL_FAILURE(expectAgrees(chosen, where));
    }
  }
}

TEST_F(Property, AssumptionsThatHoldNeverChangeAValue) {
  for (int trial = 0; trial < kTrials * 2; ++trial) {
    const Point where = point();
    const Sample older = sample(3);
    const Pool::Scope scope(pool());
    for (int assumed = 0; assumed < 3;) {
      const Claim made = claim();
      if (!made.holds(where)) continue;
      ASSERT_TRUE(pool().assume(made.condition)) << made.condition;
      ++assumed;
      ASSERT_NO_FATAL_FAILURE(expectAgrees(older, where));
      ASSERT_NO_FATAL_FAILURE(expectAgrees(sample(3), where));
    }
  }
}

}  // namespace
}  // namespace shapeprop::testing
