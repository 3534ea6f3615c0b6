#include <gtest/gtest.h>

#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

Dims fold(const Call& call) {
  const Expr size = call.tensor("x").dim(-1);
  demand(eq(mod(size, call.integer("factor")), 0), "the last dim does not divide");
  return withDim(call.dims("x"), -1, floorDiv(size, call.integer("factor")));
}

class CustomRule : public testing::Test {
 protected:
  CustomRule() { registerRule("mylib::fold", returns(selfType, fold)); }

  static Fact apply(std::optional<Dims> shape) {
    const Signature signature{"mylib::fold", "", {"x", "factor"}};
    const Facts arguments{TensorFact(DType::Float16, std::move(shape)), Expr(4)};
    return findRule(Operands::Tensors, signature.name, "")(Call(signature, arguments, 1));
  }

  SymbolMap::Guard guard;
};

TEST_F(CustomRule, GivesAShapeAndAConstraint) {
  EXPECT_EQ(apply(Dims{2, guard.map()->pool().input("T")}).str(), "f16[2,T//4]");
  EXPECT_EQ(guard.map()->constraints().size(), 1U);
  EXPECT_THROW(apply(Dims{7}), Contradiction);
}

TEST_F(CustomRule, KeepsTheTypeWhenTheShapeIsUndecidable) {
  EXPECT_EQ(apply(std::nullopt).str(), "f16[...]");
  EXPECT_FALSE(guard.map()->isComplete());
}

}  // namespace
}  // namespace shapeprop::aten
