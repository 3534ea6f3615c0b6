// Attention, recurrent layers and packed sequences.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// Keys or values as the query sees them: in grouped attention each head serves several.
Dims sharedHeads(const Call& call, Argument argument) {
  const Dims& dims = dimsOfLeastRank(call, argument, 2);
  if (!call.flag("enable_gqa")) return dims;
  const Expr heads = call.tensor("query").dim(-3);
  const Expr shared = call.tensor(argument).dim(-3);
  demand(ge(shared, 1), "there is no head");
  demand(eq(mod(heads, shared), 0), "the query's heads do not divide among those of the keys");
  return withDim(dims, -3, heads);
}

Dims attention(const Call& call) {
  const Dims& query = dimsOfLeastRank(call, "query", 2);
  // An empty operand takes a short cut, with no checks and no broadcasting.
  const Cond trivial = isEmpty(query + call.dims("key") + call.dims("value"));
  const Dims plain = withDim(query, -1, call.tensor("value").dim(-1));
  Dims shape = plain;
  unless(trivial, [&] {
    const Dims key = sharedHeads(call, "key");
    const Dims value = sharedHeads(call, "value");
    const Expr keys = key[key.size() - 2];
    const Dims scores = matmul(query, subDims(key, 0, -2) + Dims{key.back(), keys});
    if (call.given("attn_mask")) demandBroadcastsTo(call.dims("attn_mask"), scores);
    // The fused kernel does not compare the numbers of keys and of values.
    const Expr values = value[value.size() - 2];
    if (!eq(keys, values).isTrue() && query.size() == 4) SymbolMap::instance().markIncomplete();
    shape = matmul(scores, query.size() == 4 ? withDim(value, -2, keys) : value);
  });
  if (trivial.isFalse()) return shape;
  if (shape.size() != plain.size()) throw Undecidable("an operand may be empty");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != plain[axis]) shape[axis] = freshSize();
  }
  return shape;
}

Shapes fusedAttention(const Call& call) {
  const Dims& query = dimsOfRank(call, "query", 4);
  SymbolMap::instance().markIncomplete();
  return {query, subDims(query, 0, 3)};
}

/// Batch, sequence, features.
const Dims& embedded(const Call& call, Argument argument) {
  const Dims& dims = dimsOfRank(call, argument, 3);
  unify(dims[2], call.integer("embed_dim"), "the features and embed_dim");
  return dims;
}

/// The kernel takes masks of several shapes, by their type.
void noteMask(const Call& call) {
  if (!call["mask"].isNone()) SymbolMap::instance().markIncomplete();
}

Fact multiHeadAttention(const Call& call) {
  const Dims& query = embedded(call, "query");
  demandShape(call, "key", query, "the query and the keys");
  demandShape(call, "value", query, "the query and the values");
  noteMask(call);
  // Without `need_weights`, or for an empty query, the weights are an undefined tensor.
  TensorFact weights;
  if (call.flag("need_weights") && isEmpty(query).isFalse()) {
    const Dims heads = call.flag("average_attn_weights") ? Dims() : Dims{call.integer("num_head")};
    weights = {selfType(call), Dims{query[0]} + heads + Dims{query[1], query[1]}};
  }
  return Fact::tuple({TensorFact(selfType(call), query), weights});
}

Dims encoderLayer(const Call& call) {
  unless(isEmpty(call.dims(0)), [&] { embedded(call, 0); });
  noteMask(call);
  return call.dims(0);
}

/// The hidden state, and for an LSTM the cell state.
Shapes statesOf(const Call& call) {
  if (call["hx"].isTensor()) return {call.dims("hx")};
  const std::vector<TensorFact> states = call.tensors("hx");
  demand(states.size() == 2, "an LSTM has two states");
  return {states[0].dims(), states[1].dims()};
}

/// Compares the input and the states with the first layer's weights, unless those are packed.
void demandFitsWeights(Expr features, const Shapes& states, const Fact& input, const Fact& hidden) {
  if (!input.isTensor() || !hidden.isTensor()) {
    SymbolMap::instance().markIncomplete();
    return;
  }
  unify(features, input.tensor().dim(1), "the features of the input and of the weight");
  unify(states[0].back(), hidden.tensor().dim(1), "the hidden sizes of the state and the weight");
}

/// oneDNN's LSTM compares no sizes, and reads outside its operands if they do not fit. That does
/// not count as running, so the demands are those of the native kernel.
Shapes recurrent(const Call& call) {
  const bool packed = call.takes("batch_sizes");
  Dims output = dimsOfRank(call, 0, packed ? 2 : 3);
  const Expr directions = call.flag("bidirectional") ? 2 : 1;
  const size_t batchAxis = call.flag("batch_first") ? 0 : 1;
  Shapes states = statesOf(call);
  for (const Dims& state : states) {
    demand(state.size() == 3, "a state must have 3 dims");
    unify(state[0], call.integer("num_layers") * directions, "the states and the layers");
  }
  if (!packed) demand(ge(output[1 - batchAxis], 1), "the sequence is empty");
  const auto hasBatch = [&](const Dims& state) { return eq(state[1], output[batchAxis]).isTrue(); };
  if (!packed && !std::ranges::all_of(states, hasBatch)) {
    // The modules compare the batches, but a trace drops that. The kernel then broadcasts.
    const Expr batch = states[0][1];
    demandBroadcastsTo({output[batchAxis]}, {batch});
    if (states.size() > 1) broadcast(batch, states[1][1]);
    if (!std::ranges::all_of(states, hasBatch)) {
      output[batchAxis] = states.size() == 1 ? batch : freshSize();
      for (Dims& state : states) state[1] = states.size() == 1 ? batch : freshSize();
    }
  }
  const Facts& weights = call["params"].items();
  demand(!weights.empty(), "there are no weights");
  demandFitsWeights(output.back(), states, weights[0], weights[weights.size() > 1 ? 1 : 0]);
  output.back() = states[0][2] * directions;
  states.insert(states.begin(), std::move(output));
  return states;
}

Shapes cell(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, 2);
  Shapes states = statesOf(call);
  for (Dims& state : states) {
    demand(state.size() == 2, "a state must have 2 dims");
    state[0] = unify(input[0], state[0], "the batches of the input and of the state");
  }
  demandFitsWeights(input[1], states, call["w_ih"], call["w_hh"]);
  return states;
}

/// The lengths are data. Each is positive, so the first and largest step holds the whole batch.
Fact packSequences(const Call& call) {
  const Dims& input = dimsOfLeastRank(call, 0, 2);
  demandNonEmpty(input, "an empty tensor cannot be packed");
  const Expr batch = input[call.flag("batch_first") ? 0 : 1];
  demandShape(call, "lengths", {batch}, "the lengths and the batch");
  // Nothing stops a length from exceeding the padded one, but the rows are taken from the input.
  const Fact longest = reduceContents(BinaryOp::Max, call.tensor("lengths"), DType::Int64);
  const Expr rows = freshSize(input[0] * input[1], 1);
  TensorFact steps(DType::Int64,
                   Dims{longest.isUnknown() ? freshInt(Range::atLeast(1)) : longest.integer()});
  steps.extremes = Extremes{freshSize(batch, 1), batch};
  return Fact::tuple({TensorFact(selfType(call), Dims{rows} + subDims(input, 2)), steps});
}

Shapes padPackedSequences(const Call& call) {
  const Expr longest = dimsOfRank(call, "batch_sizes", 1).front();
  demand(ge(longest, 1), "there is no step");
  const Expr total = call.integer("total_length");
  demand(le(total, 0) || ge(total, longest), "total_length is less than the longest sequence");
  const Expr steps = select(gt(total, 0), total, longest);
  const auto& extremes = call.tensor("batch_sizes").extremes;
  const Expr batch = extremes ? extremes->greatest : freshSize();
  const Dims outer = call.flag("batch_first") ? Dims{batch, steps} : Dims{steps, batch};
  return {outer + subDims(dimsOfLeastRank(call, 0, 1), 1), {batch}};
}

Dims soleState(const Call& call) { return cell(call).front(); }

const Rules kRules(
    Operands::Tensors,
    {
        {"scaled_dot_product_attention", returns(selfType, attention)},
        {"_scaled_dot_product_flash_attention_for_cpu",
         returnsEach({selfType,
                      [](const Call& call) { return promote(selfType(call), DType::Float32); }},
                     fusedAttention)},
        {"_native_multi_head_attention", multiHeadAttention},
        {"_transformer_encoder_layer_fwd", returns(selfType, encoderLayer)},
        {"_nested_tensor_from_mask",
         [](const Call& call) { return TensorFact(selfType(call), std::nullopt); }},
        {"_nested_tensor_from_mask_left_aligned", [](const Call&) { return freshBool(); }},
        {"to_padded_tensor",
         returns(selfType, [](const Call& call) { return sizesOf(call, "output_size"); })},
        {"lstm quantized_lstm", returnsEach({selfType, selfType, selfType}, recurrent)},
        {"gru rnn_tanh rnn_relu quantized_gru", returnsEach({selfType, selfType}, recurrent)},
        {"lstm_cell quantized::quantized_lstm_cell_dynamic",
         returnsEach({selfType, selfType}, cell)},
        {"gru_cell rnn_tanh_cell rnn_relu_cell quantized::quantized_gru_cell_dynamic "
         "quantized::quantized_rnn_tanh_cell_dynamic quantized::quantized_rnn_relu_cell_dynamic",
         returns(selfType, soleState)},
        {"_pack_padded_sequence", packSequences},
        {"_pad_packed_sequence", returnsEach({selfType, kInt64}, padPackedSequences)},
    });

}  // namespace
}  // namespace shapeprop::aten
