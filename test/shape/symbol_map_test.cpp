#include <thread>

#include "csrc/shape/kernels/contents.h"
#include "test/support/algebra.h"

namespace shapeprop::testing {
namespace {

using Map = AlgebraTest;

TEST_F(Map, AnswersByValueName) {
  SymbolMap& map = SymbolMap::instance();
  map.setInput("x", TensorFact(DType::Float32, dims({"B", "3"})));
  map.set("sizes", vectorTensor(dims({"2*B", "7"})));
  map.set("axes", Fact::intList({0, 2}), Evidence::Traced);

  EXPECT_EQ(map.rank("x"), 2);
  EXPECT_EQ(map.shape("x"), dims({"B", "3"}));
  EXPECT_EQ(map.shapeValue("sizes"), dims({"2*B", "7"}));
  EXPECT_EQ(map.constantValue("sizes"), std::nullopt);
  EXPECT_EQ(map.constantValue("axes"), (std::vector<int64_t>{0, 2}));
  using Data = std::vector<std::variant<int64_t, std::string>>;
  EXPECT_EQ(map.onnxShapeData("sizes"), (Data{"2*B", 7}));
  EXPECT_TRUE(map.isProved("x"));
  EXPECT_FALSE(map.isProved("axes"));
  EXPECT_EQ(map.rank("missing"), std::nullopt);
}

TEST_F(Map, NamesDimsAndReadsThemBack) {
  const Expr half = expr("(H + 1)//2");
  EXPECT_EQ(SymbolMap::instance().dimOf(SymbolMap::dimName(half)), half);
  EXPECT_EQ(SymbolMap::instance().dimOf("Reshape41_dim_0"), std::nullopt);
}

TEST_F(Map, RenamesErasesPrintsAndClears) {
  SymbolMap& map = SymbolMap::instance();
  map.setInput("x", TensorFact(DType::Float32, dims({"B"})));
  map.setInput("y", TensorFact(DType::Int64, dims({"4"})));
  demand(cond("B <= 8"), "");
  EXPECT_FALSE(map.allInputsStatic());
  map.rename("x", "z");
  EXPECT_EQ(map.str(), "y: i64[4]\nz: f32[B]\nrequires B <= 8\n");
  map.erase("z");
  EXPECT_TRUE(map.allInputsStatic());
  map.clear();
  EXPECT_EQ(map.str(), "");
}

TEST_F(Map, GuardsAndThreadsEachHaveTheirOwn) {
  SymbolMap::instance().set("x", Expr(1));
  {
    const SymbolMap::Guard nested;
    EXPECT_EQ(SymbolMap::instance().find("x"), nullptr);
  }
  std::thread([] { EXPECT_EQ(SymbolMap::instance().find("x"), nullptr); }).join();
  EXPECT_NE(SymbolMap::instance().find("x"), nullptr);
}

TEST_F(Map, ConstraintsStayInTheirScope) {
  SymbolMap& map = SymbolMap::instance();
  {
    const SymbolMap::Scope scope(map);
    demand(cond("T <= 512"), "");
    EXPECT_EQ(scope.constraints().size(), 1);
    EXPECT_THROW(demand(cond("T > 600"), "too long"), Contradiction);
  }
  EXPECT_TRUE(map.constraints().empty());
  EXPECT_FALSE(cond("T <= 512").isDecided());
}

}  // namespace
}  // namespace shapeprop::testing
