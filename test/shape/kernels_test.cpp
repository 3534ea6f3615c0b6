#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/reshape.h"
#include "csrc/shape/kernels/slice.h"
#include "csrc/shape/kernels/window.h"
#include "test/support/algebra.h"

namespace shapeprop::testing {
namespace {

class Kernels : public AlgebraTest {
 protected:
  static std::string lastConstraint() {
    return SymbolMap::instance().constraints().back().condition.str();
  }

  static std::optional<int64_t> at(Expr expr, const std::map<std::string, int64_t>& values) {
    return evaluate(expr, [&](Expr symbol) { return values.at(symbol.node()->symbol.name); });
  }
};

TEST_F(Kernels, BroadcastingDoesNotProveEquality) {
  const Dims left = dims({"A", "1", "C"});
  EXPECT_EQ(describe(broadcast(left, dims({"B", "C"}))), "[A,B,C]");
  EXPECT_EQ(broadcast(expr("A"), expr("B")).str(), "Max(A, B)");
  EXPECT_FALSE(cond("A == B").isDecided());
  EXPECT_EQ(at(broadcast(expr("p"), expr("q")), {{"p", 1}, {"q", 0}}), 0);
  EXPECT_THROW(broadcast(Expr(2), Expr(3)), Contradiction);
}

TEST_F(Kernels, ProductsAndJoinsUnifyDims) {
  EXPECT_EQ(describe(matmul(dims({"B", "T", "D"}), dims({"8", "E"}))), "[B,T,E]");
  EXPECT_EQ(lastConstraint(), "D == 8");
  EXPECT_EQ(describe(concat({dims({"B", "D"}), dims({"T", "8"})}, 0)), "[B + T,8]");
  EXPECT_THROW(concat({dims({"B", "D"}), dims({"B"})}, 0), Contradiction);
}

TEST_F(Kernels, ReshapeSolvesMinusOneAndReadsZeroAsAsked) {
  EXPECT_EQ(describe(reshape(dims({"B", "T", "12"}), dims({"B", "-1", "4"}))), "[B,3*T,4]");
  EXPECT_EQ(describe(reshape(dims({"B", "6"}), {0, -1, 2}, ZeroMeans::CopyDim)), "[B,3,2]");
  EXPECT_THROW(reshape(dims({"B", "6"}), {0, 6}), Contradiction);
  EXPECT_THROW(reshape(dims({"B", "6"}), {-1, -1}), Contradiction);
  EXPECT_THROW(reshape(dims({"p", "6"}), {0, -1}), Contradiction);
}

TEST_F(Kernels, SlicesClampAsPythonDoes) {
  EXPECT_EQ(slice(expr("T"), 0, 512).length.str(), "Min(512, T)");
  EXPECT_EQ(slice(expr("T"), 0, INT64_MAX).length.str(), "T");
  for (const int64_t step : {1, 2, -1, -3}) {
    const Slice part = slice(expr("p"), expr("i"), expr("j"), step);
    for (int64_t code = 0; code < int64_t{5} * 13 * 13; ++code) {
      const int64_t size = code % 5;
      const int64_t start = code / 5 % 13 - 6;
      const int64_t end = code / 5 / 13 - 6;
      const auto clamped = [&](int64_t index) {
        const int64_t shift = step < 0 ? 1 : 0;
        return std::clamp(index < 0 ? index + size : index, -shift, size - shift);
      };
      int64_t length = 0;
      while ((clamped(end) - clamped(start) - length * step) * step > 0) ++length;
      const std::map<std::string, int64_t> values{{"p", size}, {"i", start}, {"j", end}};
      ASSERT_EQ(at(part.length, values), length) << size << "[" << start << ":" << end << "]";
      ASSERT_TRUE(length == 0 || at(part.start, values) == clamped(start));
    }
  }
}

TEST_F(Kernels, IndicesMustBeInRange) {
  EXPECT_EQ(wrapIndex(-3, expr("T")).str(), "T - 3");
  EXPECT_EQ(lastConstraint(), "T >= 3");
  EXPECT_THROW(wrapIndex(expr("T"), expr("T")), Contradiction);
  EXPECT_THROW(normalizeAxis(-3, 2), Contradiction);
}

TEST_F(Kernels, WindowsComposeAndMustFit) {
  Expr size = expr("H");
  for (int layer = 0; layer < 5; ++layer) size = windowCount(size, {3, 2, 1, 1});
  EXPECT_EQ(size.str(), "(H + 31)//32");
  EXPECT_EQ(windowCount(expr("W"), {5}).str(), "W - 4");
  EXPECT_EQ(lastConstraint(), "W >= 5");
  // In ceil mode the fourth window would start in the padding.
  EXPECT_EQ(windowCount(5, {2, 2, 1, 1}, true), 3);
  EXPECT_EQ(windowCount(5, {2, 2}, true), 3);
  EXPECT_EQ(transposedSize(expr("H"), {3, 2, 1, 1}, 1).str(), "2*H");
}

}  // namespace
}  // namespace shapeprop::testing
