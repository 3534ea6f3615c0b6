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
  EXPECT_TRUE(ceiling(expr("2*H")).isUnknown());
}

}  // namespace
}  // namespace shapeprop::testing
