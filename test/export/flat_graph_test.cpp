// The printer, the verifier and lowering, on flat graphs that are built by hand.

#include "csrc/shape/symbol_map.h"
#include "export/ir/attributes.h"
#include "export/ir/printer.h"
#include "export/ir/verifier.h"
#include "export/lower/lower.h"
#include "export/lower/table.h"
#include "test/support/errors.h"

namespace shapeprop::onnx_side {
namespace {

using Lines = std::vector<std::string>;

class FlatGraphs : public testing::Test {
 protected:
  FlatGraphs() { graph.inputs = {x}; }

  ValueId value(const Fact& fact, std::string_view name = "%") {
    const ValueId id = model.add(name);
    model[id].fact = fact;
    return id;
  }

  /// Appends a node with one result. The nth node of a test comes from line n of model.py.
  ValueId add(Graph& block, const std::string& name, const ValueIds& inputs, const Fact& result,
              const Settings& settings = {}) {
    const std::string_view kept = model.keep(name);
    Site site{name, "model.py", static_cast<int>(model.origins.size()) + 1, ""};
    GraphNode& node = block.nodes.emplace_back();
    node.domain = kept.substr(0, kept.find("::"));
    node.op = kept.substr(node.domain.size() + 2);
    node.inputs = inputs;
    node.outputs = {value(result)};
    node.origin = &model.origins.emplace_back(Origin{"", [site] { return site; }});
    for (const Setting& setting : settings) node.attributes.push_back(attributeOf(model, setting));
    flat.operators[name] = {{name, "", {"self"}}, aten::Operands::Tensors};
    block.outputs = node.outputs;
    return node.outputs[0];
  }
  ValueId add(const std::string& name, ValueId input) { return add(graph, name, {input}, vector); }

  /// `relu(x) if flag else x`. Returns the value that only the first side defines.
  ValueId addBranch() {
    const ValueId flag = graph.inputs.emplace_back(value(Fact::boolean(true), "flag"));
    Graph& first = model.graphs.emplace_back();
    Graph& second = model.graphs.emplace_back();
    const ValueId inner = add(first, "aten::relu", {x}, vector);
    second.outputs = {x};
    add(graph, "prim::If", {flag}, vector, {{"then", &first}, {"else", &second}});
    return inner;
  }

  std::string refusal() {
    return messageOf<ModelError>([&] { lowerToOnnx(flat, 18); });
  }

  SymbolMap::Guard guard;
  const Fact vector = TensorFact(DType::Float32, Dims{guard.map()->pool().input("N", {1, 99})});
  FlatGraph flat;
  Model& model = flat.model;
  Graph& graph = model.graphs.emplace_back();
  const ValueId x = value(vector, "x");
};

TEST_F(FlatGraphs, PrintFactsBlocksAndSourceLines) {
  addBranch();
  EXPECT_EQ(print(model),
            "graph(%x.0: f32[N], %flag.1: True):\n"
            "  %3: f32[N] = prim::If(%flag.1)  # model.py:2\n"
            "    then():\n"
            "      %2: f32[N] = aten::relu(%x.0)  # model.py:1\n"
            "      return (%2)\n"
            "    else():\n"
            "      return (%x.0)\n"
            "  return (%3)\n");
}

TEST_F(FlatGraphs, PrintWeightsAttributesAndAbsentOperands) {
  const ValueId weight = graph.initializers.emplace_back().value = value(vector, "bias");
  add(graph, "my::Op", {x, kAbsent, weight}, vector,
      {{"axis", 1}, {"alpha", 0.5}, {"mode", "edge"}, {"pads", std::vector<int64_t>{0, 2}}});
  EXPECT_SAYS(print(model), "  %bias.1: f32[N] = weight\n");
  EXPECT_SAYS(print(model),
              "my::Op[axis=1, alpha=0.5, mode='edge', pads=[0, 2]](%x.0, _, %bias.1)");
}

TEST_F(FlatGraphs, MayHoldPureOperatorsListsAndBranches) {
  addBranch();
  add("aten::__and__", x);
  add(graph, "prim::ListConstruct", {x, x}, Fact::list({vector, vector}));
  EXPECT_EQ(checkFlatGraph(model), Lines());
}

TEST_F(FlatGraphs, MayNotUseAValueOutsideItsBlock) {
  add("aten::neg", addBranch());
  EXPECT_EQ(checkFlatGraph(model), Lines{"aten::neg at model.py:3 uses %2, which is not in scope"});
}

TEST_F(FlatGraphs, MayNotUseAValueBeforeItIsDefined) {
  add("aten::neg", add("aten::relu", x));
  std::swap(graph.nodes[0], graph.nodes[1]);
  EXPECT_EQ(checkScopes(model), Lines{"aten::neg at model.py:2 uses %1, which is not in scope"});
}

TEST_F(FlatGraphs, MayNotDefineAValueTwice) {
  add("aten::relu", x);
  graph.outputs = graph.nodes[0].outputs = {x};
  EXPECT_EQ(checkScopes(model), Lines{"aten::relu at model.py:1 defines %0 a second time"});
}

TEST_F(FlatGraphs, MayNotWriteInPlace) {
  add("aten::add_.Tensor", x);
  add("aten::neg.out", x);
  EXPECT_EQ(checkFlatGraph(model), (Lines{"aten::add_.Tensor at model.py:1: it writes in place",
                                          "aten::neg.out at model.py:2: it writes in place"}));
}

TEST_F(FlatGraphs, MayNotHoldContainersThatOnnxLacks) {
  add(graph, "prim::TupleConstruct", {x}, Fact::tuple({vector}));
  add(graph, "prim::ListConstruct", {x}, Fact::list({Fact::list({vector})}));
  add(graph, "my::maybe", {x}, Fact::optional(vector));
  const Lines breaches = checkFlatGraph(model);
  ASSERT_EQ(breaches.size(), 3);
  EXPECT_SAYS(breaches[0], "model.py:1: it makes a tuple");
  EXPECT_SAYS(breaches[1], "model.py:2: it makes a list of containers");
  EXPECT_SAYS(breaches[2], "model.py:3: it makes a value that may be None");
}

TEST_F(FlatGraphs, NeedBlocksThatFitTheirNode) {
  addBranch();
  model.graphs.back().outputs.push_back(x);
  EXPECT_EQ(checkFlatGraph(model),
            Lines{"prim::If at model.py:2: its blocks do not fit its operands and results"});
}

TEST_F(FlatGraphs, AreLoweredByTheTable) {
  add("aten::relu", x);
  EXPECT_SAYS(print(lowerToOnnx(flat, 18).model), "f32[N] = Relu(%x.0)  # model.py:1\n");
}

TEST_F(FlatGraphs, GetOneErrorForAllUnsupportedOperators) {
  add("my::first", add("my::second", add("aten::relu", add("my::first", x))));
  const std::string cure =
      ": it is not supported; write it with other operators, or use "
      "torch.onnx.register_custom_op_symbolic";
  EXPECT_EQ(refusal(), "cannot export my::first at model.py:1 (the first of 2 uses)" + cure +
                           "\ncannot export my::second at model.py:3" + cure);
}

TEST_F(FlatGraphs, RefuseALoweringThatContradictsTheFact) {
  add("aten::relu", x);
  flat.ownLowerings[graph.nodes[0].origin] = [](const Operation& op) {
    return op.emit.concat({op.input(0), op.input(0)}, 0);
  };
  EXPECT_SAYS(refusal(), "model.py:1: its lowering gives [2*N] where the model gives [N]");
}

TEST(OperatorTable, SaysWhatBecomesOfEachOperator) {
  const auto table = operatorTable();
  EXPECT_EQ(table.at("aten::relu"), "lowered");
  EXPECT_EQ(table.at("aten::sort.stable"), "decomposed");
  EXPECT_EQ(table.at("aten::view.dtype"), "refused");
}

TEST(OperatorTable, TakesOneEntryForAName) {
  EXPECT_THROW(Lowerings(aten::Operands::Tensors, {{"relu", {}, always}}), std::logic_error);
}

}  // namespace
}  // namespace shapeprop::onnx_side
