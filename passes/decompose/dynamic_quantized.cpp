// Layers with integer weights, which quantize their float input by its range on each call.

#include <torch/library.h>

#include "passes/decompose/quantized.h"
#include "passes/scripts/scripts.h"

namespace shapeprop {
namespace {

// A layer is (integers [K,N], their zero point, their scale, bias, the input's highest level).
// ONNX's DynamicQuantizeLinear always uses 255 levels, so the steps of torch's kernel are spelled
// out, with its least scale.
constexpr const char* kSource = R"python(
def linear(x: Tensor, layer: Tuple[Tensor, Tensor, Tensor, Tensor, int]):
    weight, weight_zero, weight_scale, bias, top = layer
    with_zero = torch.cat([x.reshape([x.numel()]), torch.zeros([1])])
    low = with_zero.min()
    step = (with_zero.max() - low) / top
    zero = torch.round(-low / step.clamp_min(1e-37))
    scale = step.clamp_min(6.1e-5)
    levels = (torch.round(x * scale.reciprocal()) + zero).clamp(0.0, 255.0)
    product = shapeprop.integer_matmul(levels.to(0), weight, zero.to(0), weight_zero)
    return product.to(6) * (scale * weight_scale) + bias

def step(kind: str, given: Tensor, states: List[Tensor], layer: Tuple[Tensor, Tensor, Tensor, Tensor, int]):
    recalled = linear(states[0], layer)
    if kind == 'lstm':
        gates = (given + recalled).chunk(4, 1)
        cell = gates[1].sigmoid() * states[1] + gates[0].sigmoid() * gates[2].tanh()
        return [gates[3].sigmoid() * cell.tanh(), cell]
    if kind == 'gru':
        a = given.chunk(3, 1)
        b = recalled.chunk(3, 1)
        candidate = (a[2] + b[2] * (a[0] + b[0]).sigmoid()).tanh()
        return [(states[0] - candidate) * (a[1] + b[1]).sigmoid() + candidate]
    return [(given + recalled).tanh() if kind == 'rnn_tanh' else (given + recalled).relu()]

def cell(kind: str, x: Tensor, states: List[Tensor], layers: List[Tuple[Tensor, Tensor, Tensor, Tensor, int]]):
    left = step(kind, linear(x, layers[0]), states, layers[1])
    return left[0], left[-1]

def recurrent(kind: str, x: Tensor, states: List[Tensor], layers: List[Tuple[Tensor, Tensor, Tensor, Tensor, int]],
              bidirectional: bool, batch_first: bool):
    if batch_first:
        x = x.transpose(0, 1)
    directions = 2 if bidirectional else 1
    last_hidden: List[Tensor] = []
    last_cell: List[Tensor] = []
    for depth in range(len(layers) // (2 * directions)):
        outputs: List[Tensor] = []
        for backward in range(directions):
            index = depth * directions + backward
            given = linear(x.flip([0]) if backward == 1 else x, layers[2 * index])
            h = states[0][index]
            c = states[-1][index]
            steps: List[Tensor] = []
            for t in range(x.size(0)):
                left = step(kind, given[t], [h, c], layers[2 * index + 1])
                h = left[0]
                c = left[-1]
                steps.append(h)
            output = torch.stack(steps).reshape([x.size(0), x.size(1), states[0].size(2)])
            outputs.append(output.flip([0]) if backward == 1 else output)
            last_hidden.append(h)
            last_cell.append(c)
        x = torch.cat(outputs, 2)
    return (x.transpose(0, 1) if batch_first else x), torch.stack(last_hidden), torch.stack(last_cell)
)python";

Values insert(const Rewrite& rewrite, std::string_view name, const Values& arguments) {
  static Templates templates(kSource);
  Values results = templates.insert(rewrite.graph(), name, arguments);
  results.resize(rewrite.node->outputs().size());
  return results;
}

jit::Value* listOf(jit::Graph& graph, const Values& items) {
  return graph.insertNode(graph.createList(c10::unshapedType(items.at(0)->type()), items))
      ->output();
}

/// An LSTM has a list of two states, and the others have one.
jit::Value* statesOf(const Rewrite& rewrite) {
  jit::Value* given = rewrite.input("hx");
  return rewrite.call["hx"].isTensor() ? listOf(rewrite.graph(), {given}) : given;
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
                {graph.insertConstant(kind), input, statesOf(rewrite), listOf(graph, layers)});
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
    arguments[packedInput ? 3 : 2] = listOf(graph, weights);
    arguments[packedInput ? 4 : 3] = graph.insertConstant(hasBiases);
    return callFloatTwin(rewrite, kind, arguments);
  }
  if (packedInput) rewrite.refuse("it takes a packed sequence; use --dequantize");
  return insert(
      rewrite, "recurrent",
      {graph.insertConstant(kind), rewrite.node->input(0), statesOf(rewrite),
       listOf(graph, weights), rewrite.input("bidirectional"), rewrite.input("batch_first")});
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
  for (const std::string kind : {"lstm", "gru", "rnn_tanh", "rnn_relu"}) {
    if (name == "aten::quantized_" + kind) return recurrent(rewrite, unpacker, inFloat, kind);
    if (name == "quantized::quantized_" + kind + "_cell_dynamic") {
      return cell(rewrite, unpacker, inFloat, kind);
    }
  }
  return {};
}

// It only exists on the way to ONNX's MatMulInteger, so it has no kernel.
TORCH_LIBRARY_FRAGMENT(shapeprop, library) {
  library.def("integer_matmul(Tensor a, Tensor b, Tensor a_zero, Tensor b_zero) -> Tensor");
}

}  // namespace shapeprop
