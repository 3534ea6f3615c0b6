#include "csrc/shape/inputs.h"

#include <gtest/gtest.h>

#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

const TypeSketch kTensor{Kind::Tensor, {}};

std::string bound(const std::vector<Parameter>& parameters, const std::vector<std::string>& specs,
                  const Domain& domain = {}) {
  const SymbolMap::Guard guard;
  std::string text;
  for (const BoundInput& input : bindInputs(parameters, specs, domain)) {
    text += (text.empty() ? "" : "; ") + input.fact.str();
  }
  return text;
}

std::string read(const std::string& spec, const TypeSketch& type = kTensor) {
  return bound({{"x", type, std::nullopt}}, {spec});
}

TEST(Specs, AreReadAsPeopleWriteThem) {
  for (const char* spec : {"f32[B,3,H,W]", " F32 [ B, 3, H, W ] ", "float32[B,3,H,W]",
                           "torch.float32(B, 3, H, W)", "(B, 3, H, W)", "[B,3,H,W]", "Bx3xHxW"}) {
    EXPECT_EQ(read(spec), "f32[B,3,H,W]") << spec;
  }
  EXPECT_EQ(read("1x3x224x224"), "f32[1,3,224,224]");
  EXPECT_EQ(read("long[]"), "i64[]");
  EXPECT_EQ(read("f16[?,-1,8]"), "f16[S0,S1,8]");
  EXPECT_EQ(read("f32[größe,批]"), "f32[größe,批]");
}

TEST(Specs, TellNamesFromArithmetic) {
  EXPECT_EQ(read("f32[P,P+T,2*(T+1)]"), "f32[P,P + T,2*T + 2]");
  const SymbolMap::Guard guard;
  const auto inputs =
      bindInputs({{"x", kTensor, std::nullopt}}, {"f32[batch-size,batch size]"}, {});
  EXPECT_EQ(inputs[0].fact.str(), "f32[batch-size,batch size]");
  EXPECT_EQ(guard.map()->pool().inputs().size(), 2);
}

TEST(Specs, CoverContainersAndScalars) {
  EXPECT_EQ(read("None", {Kind::Optional, {kTensor}}), "None");
  EXPECT_EQ(read("[f32[A], i64[B]]", {Kind::List, {kTensor}}), "[f32[A], i64[B]]");
  EXPECT_EQ(read("(f32[A], 3)", {Kind::Tuple, {kTensor, {Kind::Int, {}}}}), "(f32[A], 3)");
  EXPECT_EQ(read("{ids: i64[B,T]}", {Kind::Dict, {{Kind::Str, {}}, kTensor}}), "{'ids': i64[B,T]}");
  EXPECT_EQ(read("int", {Kind::Int, {}}), "x");
  EXPECT_EQ(read("x=True", {Kind::Bool, {}}), "True");
}

TEST(Specs, BindInOrderOrByName) {
  const std::vector<Parameter> parameters{{"x", kTensor, std::nullopt},
                                          {"mask", {Kind::Optional, {kTensor}}, Fact::none()},
                                          {"need", {Kind::Int, {}}, Expr(1)}};
  EXPECT_EQ(bound(parameters, {"f32[B]"}), "f32[B]; None; 1");
  EXPECT_EQ(bound(parameters, {"need=8", "f32[B]", "mask:bool[B]"}), "f32[B]; bool[B]; 8");
  EXPECT_EQ(bound(parameters, {"f32[B]"}, {{}, {"B == 4"}}), "f32[4]; None; 1");
  EXPECT_THROW(bound(parameters, {}), UsageError);
  EXPECT_THROW(bound(parameters, {"y:f32[B]"}), UsageError);
  EXPECT_THROW(bound(parameters, {"x:f32[B]", "x:f32[B]"}), UsageError);
  EXPECT_THROW(bound(parameters, {"f32[B]", "None", "1", "2"}), UsageError);
  EXPECT_THROW(bound(parameters, {"f32[B]"}, {{{"C", {1, 2}}}, {}}), UsageError);
  EXPECT_THROW(bound(parameters, {"f32[B]"}, {{{"B", {3, 2}}}, {}}), UsageError);
  EXPECT_THROW(bound(parameters, {"f32[B]"}, {{}, {"B < 1"}}), UsageError);
}

TEST(Specs, ThatAreBadAreUsageErrors) {
  for (const std::string& spec : std::vector<std::string>{
           "", "f32", "f33[B]", "f32[B", "f32[B,,3]", "f32[-2]", "f32[B//0]", "f32[B+]", "f32[B/0]",
           "f32[B % or]", "None", "f32[9999999999,9999999999]", "f32[99999999999999999999]",
           std::string(100, '['), "f32[" + std::string(1 << 17, 'B') + "]"}) {
    EXPECT_THROW(read(spec), UsageError) << spec.substr(0, 40);
  }
}

}  // namespace
}  // namespace shapeprop
