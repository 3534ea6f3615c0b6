#include "csrc/shape/size_space.h"

#include <gtest/gtest.h>

namespace shapeprop {
namespace {

TEST(SizeSpace, JudgesEachConditionAlsoOutsideTheRanges) {
  SizeSpace space({{"batch size", {1, 8}}, {"H", {4, 64}}});
  EXPECT_EQ(space.holds("H >= 2", {{"H", 1}}), false);
  EXPECT_EQ(space.holds("H % batch_size == 0", {{"H", 90}, {"batch size", 9}}), true);
  EXPECT_EQ(space.holds("H <= u0", {{"H", 4}}), std::nullopt);
  EXPECT_EQ(space.evaluate("batch size", {{"batch size", 3}}), 3);
  EXPECT_EQ(space.evaluate("H//batch_size", {{"H", 3}, {"batch size", 0}}), std::nullopt);
  EXPECT_EQ(space.namesIn("batch_size*H <= H + u0"),
            (std::vector<std::string>{"batch size", "H", "u0"}));
}

TEST(SizeSpace, FindsTheNearestSizesInTheOrderGiven) {
  const SizeSpace space({{"B", {1, 8}}, {"T", {1, 1000}}});
  EXPECT_EQ(space.nearest({"B*T <= 1000", "T % 16 == 0"}, {{"B", 8}, {"T", 1000}}),
            (Sizes{{"B", 8}, {"T", 112}}));
  EXPECT_EQ(space.nearest({"T > 1000"}, {}), std::nullopt);
}

}  // namespace
}  // namespace shapeprop
