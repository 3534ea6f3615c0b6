#include "test/support/algebra.h"

namespace shapeprop::testing {
namespace {

using Algebra = AlgebraTest;

TEST_F(Algebra, SumsAndProductsAreCanonical) {
  EXPECT_EQ(expr("(B + 1)*(B - 1)"), expr("B*B - 1"));
  EXPECT_EQ(simplify("T + B + T - B"), "2*T");
  EXPECT_EQ(simplify("(H - 1)*(W - 2)*3"), "(H - 1)*(3*W - 6)");
  EXPECT_EQ(simplify("5 - T"), "5 - T");
}

TEST_F(Algebra, NestedDivisionsCollapse) {
  Expr size = expr("H");
  for (int i = 0; i < 5; ++i) size = floorDiv(size + 2 - 3, 2) + 1;
  EXPECT_EQ(size.str(), "(H + 31)//32");
  EXPECT_EQ(simplify("(4*H + 6)//8"), "(H + 1)//2");
  EXPECT_EQ(simplify("(H - 3)//2 + 1"), "(H - 1)//2");
}

TEST_F(Algebra, TruncatesByADivisorOfEitherSign) {
  const Expr a = expr("a");
  const Expr quotient = truncDiv(a, expr("b"));
  for (const int64_t x : {-7, 0, 7}) {
    for (const int64_t y : {-2, -1, 3}) {
      EXPECT_EQ(evaluate(quotient, [&](Expr symbol) { return symbol == a ? x : y; }), x / y);
    }
  }
}

TEST_F(Algebra, ALongSumKeepsItsBounds) {
  Expr total = 0;
  for (int i = 0; i < 300; ++i) total = total + freshSize(expr("p*q"), 1);
  EXPECT_EQ(total.bounds(), (Range{300, 300000000}));
}

TEST_F(Algebra, DivisionLosesTheRemainder) {
  EXPECT_EQ(simplify("H//2*2"), "2*(H//2)");
  EXPECT_EQ(simplify("H - H//2*2"), "H % 2");
  EXPECT_EQ(simplify("H + (7 - H % 7) % 7"), "7*((H + 6)//7)");
  EXPECT_EQ(simplify("H//2 + (H + 1)//2"), "H");
  EXPECT_EQ(simplify("H//4 + H//4 % 2"), "2*((H + 4)//8)");
}

TEST_F(Algebra, SymbolicDivisorsCancel) {
  EXPECT_EQ(simplify("(B*T*64)//(B*16)"), "4*T");
  EXPECT_EQ(simplify("((H - 1)*(W + 2))//(W + 2)"), "H - 1");
  EXPECT_EQ(simplify("(3*B*T)//(2*B)"), "(3*T)//2");
  EXPECT_EQ(simplify("(B*T) % T"), "0");
}

TEST_F(Algebra, TruncationDiffersFromFloorBelowZero) {
  EXPECT_EQ(truncDiv(-7, 2), Expr(-3));
  EXPECT_EQ(floorDiv(-7, 2), Expr(-4));
  EXPECT_EQ(truncDiv(expr("H"), 2), expr("H//2"));
  EXPECT_NE(truncDiv(expr("x"), 2), expr("x//2"));
}

TEST_F(Algebra, ExtremaDropWhatCannotWin) {
  EXPECT_EQ(simplify("Min(Min(512, T), 64)"), "Min(64, T)");
  EXPECT_EQ(simplify("Max(H, H//2)"), "H");
  EXPECT_EQ(simplify("Max(0, (H - 1)*(W - 1))"), "(H - 1)*(W - 1)");
  EXPECT_EQ(simplify("Min(T, 512) - 1 - Min(T - 1, 511)"), "0");
}

TEST_F(Algebra, ConditionsTakeTheirSimplestForm) {
  EXPECT_EQ(cond("(N - 80)//320 >= 1").str(), "N >= 400");
  EXPECT_EQ(cond("Min(512, T) == T").str(), "T <= 512");
  EXPECT_EQ(cond("32*(H//32) == H").str(), "H % 32 == 0");
  EXPECT_EQ(cond("B*T == B*U").str(), "T == U");
  EXPECT_TRUE(cond("2*H == 2*W + 1").isFalse());
}

TEST_F(Algebra, AFactorThatMayBeZeroDoesNotCancel) {
  assume("p*T == p*U");
  EXPECT_FALSE(cond("T == U").isDecided());
}

TEST_F(Algebra, DivisibilityFeedsTheSimplifier) {
  const Expr before = expr("(H + 31)//32");
  assume("H % 32 == 0");
  EXPECT_EQ(simplify("32*(H//32)"), "H");
  EXPECT_EQ(before.simplified().str(), "H//32");
  EXPECT_EQ(simplify("2*((H + 31)//32)"), "H//16");
  EXPECT_TRUE(cond("H % 8 == 0 and H >= 32").isTrue());
}

TEST_F(Algebra, AssumptionsEndWithTheirScope) {
  Expr inside;
  {
    const Pool::Scope scope(pool());
    assume("H % 4 == 0 and T <= 512 and W == 2*B");
    inside = expr("(H + 3)//4");
    EXPECT_EQ(simplify("Min(T, 512) + W//2"), "B + T");
  }
  EXPECT_EQ(simplify("Min(T, 512)"), "Min(512, T)");
  EXPECT_EQ(inside.simplified(), expr("H//4"));
  EXPECT_FALSE(cond("W == 2*B").isDecided());
}

TEST_F(Algebra, RelationsBoundOtherSums) {
  assume("p < T and P + T <= 1024");
  EXPECT_EQ(simplify("Min(p + 1, T)"), "p + 1");
  EXPECT_TRUE(cond("T <= 1023").isTrue());
  EXPECT_TRUE(le(pool().freshUpTo(expr("B*T")), expr("B*T + 1")).isTrue());
}

TEST_F(Algebra, SelectFindsPlainForms) {
  EXPECT_EQ(select(cond("T > 64"), 64, expr("T")).str(), "Min(64, T)");
  EXPECT_EQ(select(cond("H % 7 != 0"), expr("H + 7 - H % 7"), expr("H")).str(), "7*((H + 6)//7)");
}

TEST_F(Algebra, OverflowIsCaught) { EXPECT_THROW(expr("H") * (1LL << 62) * 4, Overflow); }

TEST_F(Algebra, ADivisionStaysWhereUndoingItWouldOverflow) {
  EXPECT_EQ(cond("A*B*C//4096 >= 4611686018427387").str(), "(A*B*C)//4096 >= 4611686018427387");
}

TEST_F(Algebra, TheLeastCoefficientIsNotNegated) {
  assume("a*b <= 5");
  EXPECT_TRUE((expr("a*b") * INT64_MIN).bounds().contains(0));
}

TEST_F(Algebra, AHugeExpressionWidens) {
  Expr size = expr("H");
  for (int i = 0; i < 100; ++i) size = floorDiv(size * 3 + expr("W"), 7) * 2;
  EXPECT_LE(size.node()->size, Pool::kMaxExprSize);
  EXPECT_FALSE(size.dependsOnlyOnInputs());
  EXPECT_GE(size.bounds().lo, 0);
}

TEST_F(Algebra, ReadsSympy) {
  EXPECT_EQ(expr("floor(H/2 - 1/2) + 1"), expr("(H + 1)//2"));
  EXPECT_EQ(expr("ceiling(H/4) + Mod(H, 3) + H**2"), expr("(H + 3)//4 + H % 3 + H*H"));
}

TEST_F(Algebra, BadTextIsAUsageError) {
  for (const std::string text :
       {"", "H +", "H/2", "(H", "H//0", "sqrt(H)", "3x", "H > 1", "H**W", "99999999999999999999"}) {
    EXPECT_THROW(expr(text), UsageError) << text;
  }
  EXPECT_THROW(expr(std::string(1000, '(') + "1" + std::string(1000, ')')), UsageError);
}

TEST_F(Algebra, ANameThatIsNoIdentifierStaysOneName) {
  const Expr batch = pool().input("batch-size");
  EXPECT_EQ(batch.str(), "batch-size");
  EXPECT_EQ((batch * 2).str(), "2*batch_size");
  EXPECT_EQ(parseExpr("2*batch_size", knownSymbols(pool())), batch * 2);
}

}  // namespace
}  // namespace shapeprop::testing
