// The emitter, and the legalizer that it calls for each node.

#include "export/lower/emitter.h"

#include <algorithm>

#include "csrc/shape/symbol_map.h"
#include "export/ir/printer.h"
#include "export/ir/verifier.h"
#include "test/support/errors.h"

namespace shapeprop::onnx_side {
namespace {

using enum DType;
using Names = std::vector<std::string>;

Model modelOf(int64_t opset) {
  Model model;
  model.opset = opset;
  return model;
}

/// A graph that is being emitted, with the input `x` of shape [B,T].
struct Emission {
  explicit Emission(int64_t opset = Emitter::kOpset, DType dtype = Float32)
      : model(modelOf(opset)), x(emit.input("x", TensorFact(dtype, Dims{b, t}))) {}

  /// Ends the graph, and gives its operators but for `Constant`.
  Names finish(const Tensors& outputs) {
    emit.finish(outputs);
    EXPECT_EQ(checkScopes(model), Names());
    Names operators;
    forEachNode(model.main(), [&](const GraphNode& node) {
      if (!node.is("Constant")) operators.emplace_back(node.op);
    });
    return operators;
  }

  SymbolMap::Guard guard;
  const Expr b = guard.map()->pool().input("B", {1, 99});
  const Expr t = guard.map()->pool().input("T", {1, 99});
  Model model;
  Emitter emit{model};
  const Tensor x;
};

TEST(Emitter, GivesEachResultItsFact) {
  Emission e;
  EXPECT_EQ(Fact(e.emit.concat({e.x, e.x}, -1).fact()).str(), "f32[B,2*T]");
  EXPECT_EQ(Fact((e.x.transpose(0, 1) > 0).fact()).str(), "bool[T,B]");
}

TEST(Emitter, ComputesEachSizeOnce) {
  Emission e;
  const Tensor area = e.emit.size(e.b * e.t);
  EXPECT_EQ(e.emit.size(e.t * e.b).id(), area.id());
  const Names operators = e.finish({area, e.emit.shape({e.b * e.t, 2, e.t})});
  EXPECT_EQ(std::ranges::count(operators, "Mul"), 1) << print(e.model);
}

TEST(Emitter, NeedsNoNodeForAConstantSize) {
  Emission e;
  EXPECT_EQ(e.finish({e.emit.shape({2, e.t - e.t + 3})}), Names());
}

TEST(Emitter, CannotComputeASizeThatNothingHas) {
  Emission e;
  const Expr count = freshSize();
  EXPECT_FALSE(e.emit.knows(count));
  EXPECT_THROW(e.emit.size(count), Undecidable);
  e.emit.learnDims(e.x.apply("NonZero"), {2, count});
  EXPECT_TRUE(e.emit.knows(count + e.b));
}

TEST(Emitter, SharesEqualNodes) {
  Emission e;
  EXPECT_EQ(e.finish({e.x.apply("Relu") + e.x.apply("Relu")}), (Names{"Relu", "Add"}));
}

TEST(Emitter, DoesNotShareRandomNodes) {
  Emission e;
  EXPECT_NE(e.x.apply("RandomNormalLike").id(), e.x.apply("RandomNormalLike").id());
}

TEST(Emitter, LeavesOutWhatDoesNothing) {
  Emission e;
  const Dims same{e.b, e.t};
  EXPECT_EQ(e.x.to(Float32).id(), e.x.id());
  EXPECT_EQ(e.x.reshape(same).id(), e.x.id());
  EXPECT_EQ(e.x.expand(same).id(), e.x.id());
  EXPECT_EQ((e.x * 1).id(), e.x.id());
  EXPECT_EQ(e.x.slice(1, 0, e.t).id(), e.x.id());
  EXPECT_EQ(e.x.transpose(0, 1).transpose(0, 1).id(), e.x.id());
}

TEST(Emitter, KeepsAFloatZeroThatChangesTheSignOfZero) {
  Emission e;
  EXPECT_EQ(e.finish({e.x + 0}), Names{"Add"});
}

TEST(Emitter, ReshapesToAConstantTargetWhereOneWillDo) {
  Emission e;
  EXPECT_EQ(e.finish({e.x.reshape(Dims{e.b * e.t})}), Names{"Reshape"});
}

TEST(Emitter, GivesEachOutputANodeOfItsOwn) {
  Emission e;
  const Tensor y = e.x.apply("Relu");
  EXPECT_EQ(e.finish({e.x, y, y}), (Names{"Relu", "Identity", "Identity"}));
}

TEST(Emitter, KeepsWhatABranchComputesInsideIt) {
  Emission e;
  const auto area = [&] { return Tensors{e.emit.size(e.b * e.t)}; };
  const Tensors chosen = e.emit.branch(e.emit.input("flag", TensorFact(Bool, Dims())), freshBool(),
                                       area, area, {TensorFact(Int64, Dims{1})});
  EXPECT_EQ(std::ranges::count(e.finish({chosen[0], area()[0]}), "Mul"), 3);
}

TEST(Emitter, ChecksEachNodeAgainstItsSchema) {
  Emission e;
  EXPECT_SAYS(messageOf<Refusal>([&] { e.emit.op("Relu", {e.x}, {{"slope", 2}}); }), "slope");
  EXPECT_SAYS(messageOf<Refusal>([&] { return e.x + e.x.to(Float64); }),
              "operand 1 of Add cannot be float64");
}

TEST(Legalizer, PassesAxesAsTheOpsetTakesThem) {
  for (const int64_t opset : {17, 18}) {
    Emission e(opset);
    EXPECT_EQ(e.finish({e.x.reduce("ReduceMean", {1}, false)}), Names{"ReduceMean"});
    const GraphNode& node = e.model.main().nodes.back();
    EXPECT_EQ(node.find("axes") != nullptr, opset == 17);
    EXPECT_EQ(node.inputs.size(), opset == 17 ? 1 : 2);
  }
}

TEST(Legalizer, SpellsOutAnOperatorThatTheOpsetLacks) {
  const auto mishIn = [](int64_t opset) {
    Emission e(opset);
    return e.finish({e.x.apply("Mish")});
  };
  EXPECT_EQ(mishIn(18), Names{"Mish"});
  EXPECT_EQ(mishIn(17), (Names{"Softplus", "Tanh", "Mul"}));
}

TEST(Legalizer, KeepsTheMeaningOfSoftmaxInOldOpsets) {
  const auto softmaxIn = [](int64_t opset) {
    Emission e(opset);
    return e.finish({e.emit.op("Softmax", {e.x}, {{"axis", 0}})});
  };
  EXPECT_EQ(softmaxIn(13), Names{"Softmax"});
  EXPECT_EQ(softmaxIn(12), (Names{"Transpose", "Softmax", "Transpose"}));
}

TEST(Legalizer, WidensADtypeThatTheSchemaOrTheRuntimeLacks) {
  for (const auto& [opset, dtype] : {std::pair(13, Int8), std::pair(18, Int16)}) {
    Emission e(opset, dtype);
    const Tensor y = e.x.apply("Relu");
    EXPECT_EQ(y.dtype(), dtype);
    EXPECT_EQ(e.finish({y}), (Names{"Cast", "Relu", "Cast"}));
  }
}

TEST(Legalizer, LeavesAResultOfAnotherDtypeAlone) {
  Emission e(18, Int16);
  const Tensor positions = e.x.apply("NonZero");
  EXPECT_EQ(positions.dtype(), Int64);
  EXPECT_EQ(e.finish({positions}), (Names{"Cast", "NonZero"}));
}

TEST(Legalizer, NamesTheOpsetThatWouldDo) {
  Emission e(9);
  EXPECT_EQ(messageOf<Refusal>([&] { e.x.apply("Det"); }),
            "it needs ONNX's Det; use a newer opset, 11 or later");
}

TEST(Legalizer, SpellsOutAFunctionThatTheRuntimeLacksInFloat64) {
  for (const DType dtype : {Float32, Float64}) {
    Emission e(18, dtype);
    const Tensor y = e.x.apply("Erf");
    EXPECT_EQ(y.dtype(), dtype);
    EXPECT_EQ(std::ranges::count(e.finish({y}), "Erf"), dtype == Float32 ? 1 : 0);
  }
}

TEST(Legalizer, KeepsOnlyATrueNormFusible) {
  for (const auto& [exponent, axis] : {std::pair(2, 1), std::pair(4, 1), std::pair(2, 0)}) {
    Emission e;
    const Tensor mean = binary("Pow", e.x, exponent).reduce("ReduceMean", {axis}, true);
    const Names operators = e.finish({e.x / (mean + 0.1).apply("Sqrt")});
    EXPECT_EQ(std::ranges::count(operators, "Sum"), exponent == 2 && axis == 1 ? 0 : 1);
  }
}

TEST(Legalizer, KeepsAGatherOfNegativePositionsFromBecomingASlice) {
  for (const double start : {0, -1}) {
    Emission e;
    const Tensor end = e.emit.scalar(e.t, Int64);
    const Tensor positions = e.emit.op("Range", {end.like(start), end, end.like(1)});
    const Names operators = e.finish({e.x.gather(1, positions)});
    EXPECT_EQ(operators.rbegin()[1] == "Range", start == 0);
  }
}

TEST(Legalizer, NeverNarrowsAFloat) {
  Emission e(18, Float64);
  EXPECT_EQ(messageOf<Refusal>([&] { e.x.apply("BitwiseNot"); }),
            "ONNX has no BitwiseNot of float64; compute it in another dtype");
}

}  // namespace
}  // namespace shapeprop::onnx_side
