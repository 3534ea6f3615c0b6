// Layers with integer weights, which quantize their float input by its range on each call.

#include "passes/decompose/quantized.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

Values insert(const Rewrite& rewrite, const std::string& name, const Values& arguments) {
  Values results = insertScript(rewrite.graph(), "quantized_" + name, arguments);
  results.resize(rewrite.node->outputs().size());
  return results;
}

/// An LSTM has a list of two states, and the others have one.
jit::Value* statesOf(const Rewrite& rewrite) {
  jit::Value* given = rewrite.input("hx");
  return rewrite.call["hx"].isTensor() ? insertList(rewrite.graph(), {given}) : given;
}

Values callFloatTwin(const Rewrite& rewrite, const std::string& name, const Values& arguments) {
  jit::Graph& graph = rewrite.graph();
  const size_t results = rewrite.node->outputs().size();
  return graph.insertNode(graph.create(c10::Symbol::aten(name), arguments, results))
      ->outputs()
      .vec();
}

Values linear(const Rewrite& rewrite, Unpacker& unpacker, bool inFloat) {
  const std::string& name = rewrite.call.name();
  jit::Graph& graph = rewrite.graph();
  jit::Value* input = rewrite.node->input(0);
  const jit::Object packed = unpacker.objectOf(rewrite.call[1]);
  jit::Value* result = nullptr;
  if (inFloat || Unpacker::isHalf(packed)) {
    const Values parts = unpacker.floats(graph, packed);
    result = graph.insert(c10::aten::linear, {input, parts[0], parts[1]});
  } else {
    jit::Value* layer = unpacker.integers(graph, packed, rewrite.call.flag("reduce_range"));
    result = insert(rewrite, "linear", {input, layer})[0];
  }
  return {name.starts_with("quantized::linear_relu") ? graph.insert(c10::aten::relu, {result})
                                                     : result};
}

Values cell(const Rewrite& rewrite, Unpacker& unpacker, bool inFloat, const std::string& kind) {
  jit::Graph& graph = rewrite.graph();
  jit::Value* input = rewrite.node->input(0);
  const jit::Object first = unpacker.objectOf(rewrite.call["w_ih"]);
  const jit::Object second = unpacker.objectOf(rewrite.call["w_hh"]);
  if (inFloat || Unpacker::isHalf(first)) {
    const Values a = unpacker.floats(graph, first);
    const Values b = unpacker.floats(graph, second);
    return callFloatTwin(rewrite, kind + "_cell",
                         {input, rewrite.input("hx"), a[0], b[0], a[1], b[1]});
  }
  const Values layers{unpacker.integers(graph, first, true),
                      unpacker.integers(graph, second, true)};
  return insert(rewrite, "cell",
                {graph.insertConstant(kind), input, statesOf(rewrite), insertList(graph, layers)});
}

Values recurrent(const Rewrite& rewrite, Unpacker& unpacker, bool inFloat,
                 const std::string& kind) {
  jit::Graph& graph = rewrite.graph();
  Values weights;
  bool hasBiases = true;
  for (const Fact& packed : rewrite.call["params"].items()) {
    const Unpacker::Cell cell = unpacker.cell(unpacker.objectOf(packed));
    inFloat |= Unpacker::isHalf(cell.input);
    if (!inFloat) {
      weights.push_back(unpacker.integers(graph, cell.input, cell.reduceRange));
      weights.push_back(unpacker.integers(graph, cell.hidden, cell.reduceRange));
      continue;
    }
    const Values a = unpacker.floats(graph, cell.input);
    const Values b = unpacker.floats(graph, cell.hidden);
    hasBiases = !a[1]->mustBeNone();
    weights.insert(weights.end(), {a[0], b[0]});
    if (hasBiases) weights.insert(weights.end(), {a[1], b[1]});
  }
  const bool packedInput = rewrite.call.takes("batch_sizes");
  if (inFloat) {
    Values arguments = rewrite.node->inputs().slice(0, 9).vec();
    arguments[packedInput ? 3 : 2] = insertList(graph, weights);
    arguments[packedInput ? 4 : 3] = graph.insertConstant(hasBiases);
    return callFloatTwin(rewrite, kind, arguments);
  }
  if (packedInput) rewrite.refuse("it takes a packed sequence; use --dequantize");
  return insert(
      rewrite, "recurrent",
      {graph.insertConstant(kind), rewrite.node->input(0), statesOf(rewrite),
       insertList(graph, weights), rewrite.input("bidirectional"), rewrite.input("batch_first")});
}

}  // namespace

Values decomposeDynamic(const Rewrite& rewrite, Unpacker& unpacker, bool inFloat) {
  const std::string& name = rewrite.call.name();
  if (name.starts_with("quantized::linear_dynamic") ||
      name.starts_with("quantized::linear_relu_dynamic")) {
    return linear(rewrite, unpacker, inFloat);
  }
  if (name == "quantized::embedding_byte" && !rewrite.call.flag("pruned_weights")) {
    jit::Value* table = unpacker.table(rewrite.graph(), unpacker.objectOf(rewrite.call[0]));
    return {rewrite.graph().insert(c10::aten::embedding, {table, rewrite.input("indices")})};
  }
  if (name == "quantized::embedding_bag_byte" && !rewrite.call.flag("pruned_weights") &&
      rewrite.call.given("offsets")) {
    jit::Graph& graph = rewrite.graph();
    // The kernel always sums.
    jit::Value* bags =
        graph.insert(c10::aten::embedding_bag,
                     {unpacker.table(graph, unpacker.objectOf(rewrite.call[0])),
                      rewrite.input("indices"), rewrite.input("offsets"), false, 0, false,
                      rewrite.input("per_sample_weights"), rewrite.input("include_last_offset")});
    return {graph.insertNode(graph.createTupleUnpack(bags))->output(0)};
  }
  for (const std::string kind : {"lstm", "gru", "rnn_tanh", "rnn_relu"}) {
    if (name == "aten::quantized_" + kind) return recurrent(rewrite, unpacker, inFloat, kind);
    if (name == "quantized::quantized_" + kind + "_cell_dynamic") {
      return cell(rewrite, unpacker, inFloat, kind);
    }
  }
  return {};
}

}  // namespace shapeprop
