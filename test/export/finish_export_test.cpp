#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include "csrc/shape/symbol_map.h"
#include "export/annotate/annotate.h"
#include "export/proto/model_file.h"

namespace shapeprop::onnx_side {
namespace {

/// Stands in for the TorchScript analysis of a model whose input is `x: f32[B,T]`.
class FinishExport : public testing::Test {
 protected:
  FinishExport() {
    facts.simplify = false;
    map.setInput("x", tensor({b, t}));
  }

  static Fact tensor(Dims dims) { return TensorFact(DType::Float32, std::move(dims)); }

  /// The declared shapes are false, as the exporter's may be.
  Finished finish(const std::string& body, const std::string& outputs = "float[n,n] y") {
    const std::string text = R"(<ir_version: 9, opset_import: ["" : 18, "custom" : 1]>)"
                             "main (float[n,n] x) => (" +
                             outputs + ") {" + body + "}";
    onnx::ModelProto model;
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
    const std::string bytes = model.SerializeAsString();
    ModelFile file(bytes);
    Finished finished = finishModel(file.model(), facts);
    EXPECT_TRUE(written.ParseFromString(file.serialize(facts.metadata)));
    return finished;
  }

  static std::string shapeIn(const onnx::GraphProto& graph, const std::string& name) {
    for (const auto* infos : {&graph.input(), &graph.value_info(), &graph.output()}) {
      for (const onnx::ValueInfoProto& info : *infos) {
        if (info.name() != name) continue;
        if (!info.type().tensor_type().has_shape()) return "unranked";
        std::string text;
        for (const auto& dim : info.type().tensor_type().shape().dim()) {
          text += (dim.has_dim_value() ? std::to_string(dim.dim_value()) : dim.dim_param()) + ";";
        }
        return text;
      }
    }
    return "absent";
  }
  std::string shapeOf(const std::string& name) const { return shapeIn(written.graph(), name); }

  SymbolMap::Guard guard;
  SymbolMap& map = SymbolMap::instance();
  Expr b = map.pool().input("B");
  Expr t = map.pool().input("T");
  ExportFacts facts;
  onnx::ModelProto written;
};

constexpr const char* kBakedReshape = R"(s = Constant<value_ints = [2, -1]>() r = Reshape(x, s)
                                         y = Add(r, x))";

TEST_F(FinishExport, ReplacesTheExportersShapes) {
  facts.metadata["note"] = "B < 3; \"text\"";
  const Finished finished = finish("r = Relu(x) y = Concat<axis = 1>(r, x)");
  EXPECT_EQ(shapeOf("x"), "B;T;");
  EXPECT_EQ(shapeOf("r"), "B;T;");
  EXPECT_EQ(shapeOf("y"), "B;2*T;");
  EXPECT_EQ(written.metadata_props(0).value(), "B < 3; \"text\"");
  EXPECT_EQ(finished.operators.at("Relu"), 1);
  EXPECT_TRUE(finished.warnings.empty() && finished.extraConstraints.empty() && !finished.inside);
}

TEST_F(FinishExport, InputsKeepTheirDimsUnderConstraints) {
  ASSERT_TRUE(map.require(eq(b, t)));
  finish("y = Relu(x)");
  EXPECT_EQ(shapeOf("x"), "B;T;");
  EXPECT_EQ(shapeOf("y"), "B;B;");
}

TEST_F(FinishExport, SeedsCoverCustomOperators) {
  map.set("c", tensor({t, 3}));
  map.set("d", tensor({t, 3}), Evidence::Traced);
  const Finished finished = finish("c = custom.Op(x) d = custom.Op(x) y = Transpose(c)");
  EXPECT_EQ(shapeOf("y"), "3;T;");
  EXPECT_EQ(shapeOf("d"), "absent");
  EXPECT_EQ(finished.missingRules.at("custom::Op"), 2);
}

TEST_F(FinishExport, AnUnprovedRankIsNotWritten) {
  finish("y = Squeeze(x)");
  EXPECT_EQ(shapeOf("y"), "unranked");
}

TEST_F(FinishExport, SeedsShareTheirFreshSymbols) {
  const Expr count = freshSize(b * t);
  map.set("p", TensorFact(DType::Int64, Dims{count, 2}));
  map.set("q", TensorFact(DType::Int64, Dims{2, count}));
  finish("n = NonZero(x) p = Transpose(n) q = NonZero(x) y = Relu(x)");
  EXPECT_EQ(shapeOf("p"), "u0;2;");
  EXPECT_EQ(shapeOf("q"), "2;u0;");
}

TEST_F(FinishExport, ASeedThatVariesInALoopIsIgnored) {
  {
    const Pool::LoopBody body(map.pool());
    map.set("c", tensor({freshSize(), t}));
    map.set("d", *map.find("c"));
  }
  finish("c = custom.Op(x) d = custom.Op(x) y = Relu(x)");
  EXPECT_EQ(shapeOf("c"), "u0;T;");
  EXPECT_EQ(shapeOf("d"), "u1;T;");
}

TEST_F(FinishExport, ReportsADisagreementAndKeepsItsOwnFact) {
  map.set("r", tensor({b, min(t, 512)}));
  facts.outputs = {tensor({b, t, 1})};
  const Finished finished = finish("r = Relu(x) y = Relu(r)");
  ASSERT_TRUE(finished.inside && finished.atOutput);
  EXPECT_EQ(finished.inside->value, "r");
  EXPECT_EQ(finished.inside->found, "[B,T]");
  EXPECT_EQ(finished.atOutput->expected, "[B,T,1]");
  EXPECT_EQ(shapeOf("r"), "B;T;");
}

TEST_F(FinishExport, AnotherFormOfTheSameSizeIsNoDisagreement) {
  // A product of two consecutive numbers is even, which the algebra does not know.
  const Expr same = t + mod(t * (t + 1), 2);
  ASSERT_FALSE(eq(same, t).isTrue());
  map.set("y", tensor({b, same}));
  EXPECT_FALSE(finish("y = Relu(x)").inside);
}

TEST_F(FinishExport, ReportsABakedSize) {
  const Finished finished = finish(kBakedReshape);
  ASSERT_FALSE(finished.extraConstraints.empty());
  EXPECT_EQ(finished.extraConstraints.front().site.file, "r");
  EXPECT_TRUE(map.constraints().empty());
}

TEST_F(FinishExport, WhatTorchScriptDemandsTooIsNoBakedSize) {
  ASSERT_TRUE(map.require(eq(b, 2)));
  const Finished finished = finish(kBakedReshape);
  EXPECT_TRUE(finished.extraConstraints.empty() && finished.warnings.empty());
}

TEST_F(FinishExport, OnlyWarnsIfTorchScriptMayDemandItToo) {
  map.markIncomplete();
  const Finished finished = finish(kBakedReshape);
  EXPECT_TRUE(finished.extraConstraints.empty());
  EXPECT_FALSE(finished.warnings.empty());
}

TEST_F(FinishExport, KeepsOutputNamesThatAreNewOrProved) {
  facts.outputDimNames = {{"y", {{0, "B"}, {1, "wide"}}}, {"z", {{0, "T"}, {1, "wide"}}}};
  const Finished finished = finish("y = Concat<axis = 1>(x, x) z = Relu(x)", "float y, float z");
  EXPECT_EQ(shapeOf("y"), "B;wide;");
  EXPECT_EQ(shapeOf("z"), "B;T;");
  EXPECT_EQ(finished.warnings.size(), 2);
}

TEST_F(FinishExport, AGuessAboutALoopIsNoDisagreement) {
  map.set("y", tensor({4 * b, t}));
  const Finished finished = finish(R"(n = Constant<value_int = 3>()
      y = Loop(n, , x) <body = b (int64 i, bool go, float[n,n] s) => (bool on, float[n,n] grown) {
        on = Identity(go) grown = Concat<axis = 0>(s, x) }>)");
  EXPECT_FALSE(finished.inside);
  EXPECT_EQ(shapeOf("y"), "4*B;T;");
  EXPECT_EQ(shapeIn(written.graph().node(1).attribute(0).g(), "s"), ";T;");
}

}  // namespace
}  // namespace shapeprop::onnx_side
