#include <gtest/gtest.h>

#include "csrc/shape/defaults.h"
#include "csrc/shape/inputs.h"

namespace shapeprop {
namespace {

Dims bind(const std::string& spec, const Domain& domain) {
  return bindInputs({{"x", {}, {}}}, {spec}, domain)[0].fact.tensor().dims();
}

TEST(Domain, PromisesLeaveTheDefaultsOut) {
  const SymbolMap::Guard guard;
  Domain domain{{{"C", {2, 9}}}, {"side % 2 == 0"}};
  domain.labels = {"side"};
  const Dims dims = bind("f32[B,C,'side','side']", domain.promised());
  EXPECT_FALSE(ge(dims[0], 1).isTrue() || le(dims[0], Pool::kDefaultRange.hi).isTrue());
  EXPECT_TRUE(ge(dims[1], 2).isTrue());
  EXPECT_FALSE(eq(dims[2], dims[3]).isDecided());
  EXPECT_TRUE(eq(mod(dims[3], 2), 0).isTrue());
  EXPECT_EQ(byLabel(dims[3]), dims[2]);
  const AssumedDefaults defaults;
  EXPECT_TRUE(ge(dims[0], 1).isTrue() && eq(dims[2], dims[3]).isTrue());
}

bool isRefused(std::vector<std::string> assumptions) {
  const SymbolMap::Guard guard;
  try {
    bind("f32[A,B,C,D]", {{}, std::move(assumptions)});
    return false;
  } catch (const UsageError& error) {
    EXPECT_NE(std::string(error.what()).find("no input sizes"), std::string::npos) << error.what();
    return true;
  }
}

TEST(Domain, RefusesAssumptionsThatNoSizesMeet) {
  EXPECT_TRUE(isRefused({"A > B", "B > C", "C > A"}));
  EXPECT_TRUE(isRefused({"A >= B >= C >= D", "D > A"}));
  EXPECT_TRUE(isRefused({"A + B > 2*C", "C >= A", "C >= B"}));
  EXPECT_TRUE(isRefused({"A >= B", "B >= C", "C >= A", "A != C"}));
  EXPECT_TRUE(isRefused({"A > B or A > C", "B > D > A", "C > D"}));
  EXPECT_TRUE(isRefused({"A // 2 > B", "B > C", "2*C > A"}));
  EXPECT_TRUE(isRefused({"Max(A, B) < C", "C < D", "D < B"}));
  EXPECT_TRUE(isRefused({"A * B == 97", "A > 1", "B > 1"}));
  EXPECT_TRUE(isRefused({"A % 4 == 1 or A % 4 == 3", "A % 6 == 0 or A % 6 == 2"}));
}

TEST(Domain, AcceptsAssumptionsThatFewSizesMeet) {
  EXPECT_FALSE(isRefused({"A >= B", "B >= C", "C >= A"}));
  EXPECT_FALSE(isRefused({"A > B", "B > C", "C + 2 >= A"}));
  EXPECT_FALSE(isRefused({"A * B == 91", "A > 1", "B > 1"}));
  EXPECT_FALSE(isRefused({"A % 32 == 0", "A // 32 > B", "B % 5 == 3", "A <= 128"}));
}

}  // namespace
}  // namespace shapeprop
