#include "csrc/shape/requirements.h"

#include <format>
#include <random>

#include "csrc/expr/cases.h"
#include "test/support/algebra.h"

namespace shapeprop::testing {
namespace {

using Texts = std::vector<std::string>;

class RequirementsTest : public AlgebraTest {
 protected:
  /// Each condition is demanded by the line of its position, counting from 1.
  static std::vector<Requirement> requirements(const Texts& conditions, const Texts& assumed = {}) {
    const SymbolMap::Guard guard;
    for (const std::string& text : assumed) guard.map()->assume(cond(text));
    int line = 0;
    for (const std::string& text : conditions) {
      EXPECT_TRUE(guard.map()->require(Constraint{cond(text), {"op", "file", ++line, ""}}));
    }
    return requirementsOf(*guard.map());
  }

  static Texts simplest(const Texts& conditions, const Texts& assumed = {}) {
    Texts texts;
    for (const Requirement& each : requirements(conditions, assumed))
      texts.push_back(each.condition);
    return texts;
  }
};

TEST_F(RequirementsTest, NestedDivisionsBecomeBoundsAndResidues) {
  EXPECT_EQ(simplest({"H//8 == 2*(H//16)", "H//4 == 2*(H//8)", "H//2 == 2*(H//4)", "H % 2 == 0"}),
            Texts{"H % 16 == 0"});
  EXPECT_EQ(simplest({"(H + 1)//2 == 2*((H + 3)//4)"}), Texts{"H % 4 == 0 or H % 4 == 3"});
  EXPECT_EQ(simplest({"H//4 == 2*(H//8)", "H//8 >= 2"}), (Texts{"H >= 16", "H % 8 <= 3"}));
  EXPECT_EQ(simplest({"H % 32 == 0", "H//32 >= 1"}), Texts{"H % 32 == 0"});
  EXPECT_EQ(simplest({"(T//3)*(T//3) >= 50", "T <= 5000000"}), (Texts{"T >= 24", "T <= 5000000"}));
  EXPECT_EQ(simplest({"H % 8 == 0 or H <= 3"}), Texts{"H <= 3 or H % 8 == 0"});
}

TEST_F(RequirementsTest, AChoiceBetweenSizesIsSpelledByCases) {
  const Expr rate = select(cond("R != 16000 and R % 16000 == 0"), 16000, expr("R"));
  const Cond stated = eq(rate, 8000) || eq(rate, 16000);
  const Cond cases = byCases(stated);
  EXPECT_EQ(cases.str(), "R % 16000 == 0 or R == 8000 or R == 16000");
  for (int64_t value = 1000; value < 100000; value += 500) {
    EXPECT_EQ(evaluate(cases, valuationOf({{"R", value}})), value == 8000 || value % 16000 == 0);
  }
}

TEST_F(RequirementsTest, AssumptionsAreNotRepeated) {
  EXPECT_EQ(simplest({"H % 8 == 0", "H >= 30"}, {"H % 2 == 0", "H >= 32"}), Texts{"H % 8 == 0"});
}

TEST_F(RequirementsTest, EachKeepsTheLineThatDemandsIt) {
  const auto found = requirements({"T >= 3", "T <= 512", "T//4 >= 2", "T % 4 == 0"});
  ASSERT_EQ(found.size(), 3);
  EXPECT_EQ(found[0].condition, "T >= 8");
  EXPECT_EQ(found[0].site.line, 3);
  EXPECT_EQ(found[1].site.line, 2);
  EXPECT_EQ(found[2].site.line, 4);
}

TEST_F(RequirementsTest, ASymbolThatChangesNothingIsDropped) {
  EXPECT_EQ(simplest({"B*T*Min(T, 100) >= B*T*T - 1"}), Texts{"T <= 100"});
  EXPECT_EQ(simplest({"B*T <= 100"}), Texts{"B*T <= 100"});
}

TEST_F(RequirementsTest, PinsAreToldFromLimits) {
  EXPECT_EQ(requirements({"T == 11 or T == 1"}).at(0).pins, Texts{"T"});
  EXPECT_EQ(requirements({"(H + 3)//4 == 16"}).at(0).condition, "61 <= H <= 64");
  EXPECT_EQ(requirements({"H*W == 6144"}).at(0).pins, (Texts{"H", "W"}));
  EXPECT_EQ(requirements({"T <= 512"}).at(0).pins, Texts{});
  EXPECT_EQ(requirements({"H == W"}).at(0).pins, Texts{});
}

TEST_F(RequirementsTest, TheSimplestFormAcceptsJustTheSameSizes) {
  std::mt19937 random(5);
  const auto upTo = [&](unsigned limit) { return 1 + random() % limit; };
  const std::function<std::string(int)> term = [&](int depth) -> std::string {
    if (depth == 0) return upTo(6) > 1 ? "H" : upTo(3) > 1 ? std::to_string(upTo(40)) : "B";
    const std::string inner = term(depth - 1);
    const std::array forms{std::format("(({} + {})//{})", inner, upTo(5), upTo(6)),
                           std::format("({} % {})", inner, upTo(8)),
                           std::format("{}*{}", upTo(3), inner),
                           std::format("({}*{})", inner, term(0)),
                           std::format("Min({}, {})", inner, upTo(60)),
                           std::format("Max({}, {})", inner, term(depth - 1))};
    return "(" + forms[upTo(forms.size()) - 1] + ")";
  };
  const auto comparison = [&] {
    return term(2) + std::array{" == ", " >= ", " != "}[upTo(3) - 1] + term(upTo(3) > 1 ? 2 : 0);
  };
  int restated = 0;
  for (int round = 0; round < 600; ++round) {
    const Texts texts{comparison(), comparison() + " or " + comparison()};
    const std::string assumed = std::array{"H >= 1", "H % 3 != 1", "H <= 90"}[round % 3];
    const SymbolMap::Guard guard;
    SymbolMap& map = *guard.map();
    symbol("B");
    map.assume(cond(assumed));
    if (!map.require(cond(texts[0])) || !map.require(cond(texts[1]))) continue;
    const auto found = requirementsOf(map);
    const SymbolMap::Guard clean;
    Cond simple;
    for (const Requirement& each : found) simple = simple && cond(each.condition);
    const Cond stated = cond(texts[0]) && cond(texts[1]);
    const Cond domain = cond(assumed);
    restated += simple.str() != stated.str() ? 1 : 0;
    for (int64_t i = 1; i < 500; ++i) {
      const int64_t far = Pool::kDefaultRange.hi - i % 100;
      const Sizes sizes{{"H", i < 400 ? i : far}, {"B", i % 5 == 0 ? upTo(1000) : upTo(3)}};
      const auto expected = evaluate(stated, valuationOf(sizes));
      const auto actual = evaluate(simple, valuationOf(sizes));
      if (evaluate(domain, valuationOf(sizes)) == false || !expected || !actual) continue;
      ASSERT_EQ(actual, expected) << texts[0] << " and (" << texts[1] << ") given " << assumed
                                  << " became " << simple << " at H = " << sizes.at("H");
    }
  }
  EXPECT_GT(restated, 100);
}

}  // namespace
}  // namespace shapeprop::testing
