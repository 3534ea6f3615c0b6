// Recurrent layers and cells.

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

struct Layer {
  std::string_view op;
  /// For each of ONNX's gates, its position among torch's.
  Axes gates;
  std::string_view activation = {};
};

Tensor reorderGates(const Tensor& weight, const Axes& gates) {
  const Dims byGate = Dims{std::ssize(gates), floorDiv(weight.dim(0), std::ssize(gates))} +
                      subDims(weight.dims(), 1);
  return weight.reshape(byGate)
      .gather(0, weight.emitter().integers(gates))
      .reshape(Dims{1} + weight.dims());
}

/// The weights of one layer, as ONNX takes them: for the input, for the state, and the biases.
Tensors weightsOf(const Layer& layer, std::span<const Tensor> given, int64_t directions) {
  const size_t each = given.size() / static_cast<size_t>(directions);
  Tensors stacked;
  for (size_t kind = 0; kind < each; ++kind) {
    Tensors parts;
    for (size_t at = kind; at < given.size(); at += each)
      parts.push_back(reorderGates(given[at], layer.gates));
    stacked.push_back(given[0].emitter().concat(parts, 0));
  }
  return {stacked[0], stacked[1],
          each > 2 ? given[0].emitter().concat({stacked[2], stacked[3]}, 1) : Tensor()};
}

/// The layout of a packed sequence, from the number of rows in each of its steps.
struct Packing {
  Packing(const Tensor& counts, Expr batch)
      : isActive(counts.emitter().range(batch) < counts.unsqueeze({1})) {}

  Tensor lengths() const { return isActive.to(DType::Int64).reduce("ReduceSum", {0}, false); }

  /// By step and sequence. Past the end of a sequence it repeats some row.
  Tensor spread(const Tensor& rows) const {
    const Tensor counted =
        binary("CumSum", flat(isActive).to(DType::Int64), rows.emitter().constant(0, DType::Int64));
    return rows.gather(0, (counted - 1).reshape(isActive.dims()));
  }

  Tensor pack(const Tensor& padded) const {
    return padded.emitter().op("Compress", {flat(padded), flat(isActive)}, {{"axis", 0}});
  }

  static Tensor flat(const Tensor& x) {
    return x.reshape(Dims{x.dim(0) * x.dim(1)} + subDims(x.dims(), 2));
  }

  Tensor isActive;
};

Results padPacked(Op op) {
  const Tensor counts = op.input("batch_sizes");
  const int64_t batchAxis = op.flag("batch_first") ? 0 : 1;
  const Expr batch = op.result().tensor().dim(batchAxis);
  if (!op.emit.knows(batch)) op.emit.learnInteger(counts.gather(0, counts.like(0)), batch);
  const Expr spare = max(op.integer("total_length") - counts.dim(0), 0);
  const Packing packing(op.emit.op("Pad", {counts, op.emit.shape({0, spare})}), batch);
  const Tensor rows = op.input(0);
  const Tensor isActive =
      packing.isActive.reshape(packing.isActive.dims() + Dims(rows.dims().size() - 1, 1));
  const Tensor padded = where(isActive, packing.spread(rows), op.promoted("padding_value"));
  return Tensors{batchAxis == 0 ? padded.transpose(0, 1) : padded, packing.lengths()};
}

Results recur(Op op, const Layer& layer) {
  const int64_t layers = op.constant("num_layers");
  const int64_t directions = op.flag("bidirectional") ? 2 : 1;
  const Tensors weights = op.inputs("params");
  const size_t perLayer = static_cast<size_t>(directions) * (op.flag("has_biases") ? 4 : 2);
  if (weights.size() != perLayer * static_cast<size_t>(layers))
    throw Refusal("ONNX has no projections in a packed sequence; pass it padded");
  const Tensors states = op["hx"].isTensor() ? Tensors{op.input("hx")} : op.inputs("hx");
  const Expr width = weights[1].dim(1);
  Settings settings{{"hidden_size", width.constant().value()},
                    {"direction", directions == 2 ? "bidirectional" : "forward"}};
  if (layer.op == "GRU") settings.emplace_back("linear_before_reset", 1);
  if (!layer.activation.empty()) {
    settings.emplace_back("activations",
                          std::vector(static_cast<size_t>(directions), layer.activation));
  }

  Tensor x = op.flag("batch_first") ? op.input(0).transpose(0, 1) : op.input(0);
  std::optional<Packing> packing;
  if (op.takes("batch_sizes"))
    x = packing.emplace(op.input("batch_sizes"), states[0].dim(1)).spread(x);
  std::vector<Tensors> last(states.size());
  for (int64_t i = 0; i < layers; ++i) {
    if (i > 0 && op.flag("train") && !op.isDefault("dropout", 0)) {
      x = op.emit.op("Dropout",
                     {x, op.input("dropout", DType::Float32), op.emit.constant(1, DType::Bool)});
    }
    Tensors inputs = weightsOf(
        layer, std::span(weights).subspan(static_cast<size_t>(i) * perLayer, perLayer), directions);
    inputs.insert(inputs.begin(), x);
    inputs.push_back(packing ? packing->lengths().to(DType::Int32) : Tensor());
    for (const Tensor& state : states)
      inputs.push_back(state.slice(0, i * directions, (i + 1) * directions));
    const Tensors results = op.emit.emit({layer.op, inputs, settings, 1 + states.size()});
    x = (directions == 2 ? results[0].transpose(1, 2) : results[0])
            .reshape({x.dim(0), x.dim(1), directions * width});
    for (size_t kind = 0; kind < last.size(); ++kind) last[kind].push_back(results[1 + kind]);
  }
  if (packing) x = packing->pack(x);
  Tensors results{op.flag("batch_first") ? x.transpose(0, 1) : x};
  for (const Tensors& parts : last) results.push_back(op.emit.concat(parts, 0));
  return results;
}

bool projects(const aten::Call& call) {
  const int64_t cells = call.constant("num_layers") * (call.flag("bidirectional") ? 2 : 1);
  return std::ssize(call["params"].items()) != cells * (call.flag("has_biases") ? 4 : 2);
}

Results lstmCell(Op op) {
  const Tensors states = op.inputs("hx");
  const auto project = [&](const Tensor& x, const char* weight, const char* bias) {
    const Tensor product = binary("MatMul", x, op.input(weight).transpose(0, 1));
    return op.given(bias) ? product + op.input(bias) : product;
  };
  const Tensor all = project(op.input(0), "w_ih", "b_ih") + project(states.at(0), "w_hh", "b_hh");
  const Tensors gates = op.emit.emit(
      {"Split", {all, op.emit.shape(Dims(4, states[0].dim(-1)))}, {{"axis", all.axis(-1)}}, 4});
  const Tensor cell =
      gates[1].apply("Sigmoid") * states.at(1) + gates[0].apply("Sigmoid") * gates[2].apply("Tanh");
  return Tensors{gates[3].apply("Sigmoid") * cell.apply("Tanh"), cell};
}

const Lowerings kRecurrent{
    aten::Operands::Tensors,
    {
        {"lstm", [](Op op) { return recur(op, {"LSTM", {0, 3, 1, 2}}); }, projects},
        {"gru", [](Op op) { return recur(op, {"GRU", {1, 0, 2}}); }},
        {"rnn_tanh", [](Op op) { return recur(op, {"RNN", {0}, "Tanh"}); }},
        {"rnn_relu", [](Op op) { return recur(op, {"RNN", {0}, "Relu"}); }},
        {"_pad_packed_sequence", padPacked},
        {"lstm_cell", lstmCell},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
