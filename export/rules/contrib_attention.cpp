// ONNX Runtime's fused attention operators.

#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Expr headCount(const Call& call, std::string_view name = "num_heads") {
  demand(call.number(name) > 0, "the number of heads must be positive");
  return call.number(name);
}

/// The widths of the queries, keys and values that the weights of a fused projection make.
Dims projectedWidths(const Call& call) {
  const Dims given = call.integers("qkv_hidden_sizes", call.size()).value_or(Dims());
  demand(given.empty() || given.size() == 3, "qkv_hidden_sizes must hold 3 numbers");
  return given.empty() ? Dims(3, floorDiv(call.dims(1, 2)[1], 3)) : asSizes(given);
}

/// Projects and attends. The cache is one tensor, [2, batch, heads, steps, size].
Fact contribAttention(const Call& call, size_t past, DType dtype) {
  const Dims x = call.dims(0, 3);
  const Dims widths = projectedWidths(call);
  const Expr heads = headCount(call);
  Expr steps = call.given(past) ? call.dims(past, 5)[3] + x[1] : x[1];
  // Only some execution providers write into the buffer of the past.
  if (call.flag("past_present_share_buffer")) steps = freshSize();
  const Expr size = widths[1] == widths[2] ? floorDiv(widths[2], heads) : freshSize();
  return Fact::tuple({TensorFact(dtype, Dims{x[0], x[1], widths[2]}),
                      TensorFact(dtype, Dims{2, x[0], heads, steps, size})});
}

/// The steps and the size of a head, of keys or values in any of their layouts.
std::pair<Expr, Expr> stepsAndSize(const Dims& dims, Expr heads) {
  demand(dims.size() >= 3 && dims.size() <= 5, "queries, keys and values have a rank of 3 to 5");
  if (dims.size() == 3) return {dims[1], floorDiv(dims[2], heads)};
  return {dims[dims.size() == 4 ? 2 : 1], dims.back()};
}

Fact multiHeadAttention(const Call& call) {
  const Expr heads = headCount(call);
  const Dims& q = call.dims(0);
  if (!call.given(1) && q.size() != 5) throw Undecidable("the packing of the inputs is not known");
  // What is left out is packed into the input before it.
  const size_t keys = call.given(1) ? 1 : 0;
  const auto [steps, keySize] = stepsAndSize(call.dims(keys), heads);
  const Expr valueSize = stepsAndSize(call.dims(call.given(2) ? 2 : keys), heads).second;
  const Expr queries = stepsAndSize(q, heads).first;
  Expr total = call.given(6) ? call.dims(6, 4)[2] + steps : steps;
  // The past may then be a buffer that is only partly filled.
  const bool isBuffer = call.given(8);
  const Expr cached = isBuffer ? freshSize() : total;
  if (isBuffer) total = freshSize();
  return Fact::tuple({call.shaped(Dims{q[0], queries, heads * valueSize}),
                      call.shaped(Dims{q[0], heads, cached, keySize}),
                      call.shaped(Dims{q[0], heads, cached, valueSize}),
                      TensorFact(DType::Unknown, Dims{q[0], heads, queries, total})});
}

Fact groupQueryAttention(const Call& call) {
  const Expr heads = headCount(call);
  const Expr groups = headCount(call, "kv_num_heads");
  const Dims q = call.dims(0, 3);
  const Expr size = floorDiv(q[2], call.given(1) ? heads : heads + 2 * groups);
  const Expr total = call.integer(6);
  // A past that is longer than the total is a buffer, which keeps its size.
  const auto present = [&](size_t past) {
    if (!call.given(past)) return call.shaped(Dims{q[0], groups, max(total, 0), size});
    const Dims dims = call.dims(past, 4);
    return TensorFact(call.dtype(past), Dims{q[0], groups, max(total, dims[2]), dims[3]});
  };
  return Fact::tuple({call.shaped(Dims{q[0], q[1], heads * size}), present(3), present(4),
                      call.shaped(Dims{q[0], heads, q[1], max(total, 0)})});
}

const Rules contribAttentionRules{
    {"com.microsoft::Attention",
     [](const Call& call) { return contribAttention(call, 4, call.dtype(0)); }},
    {"com.microsoft::QAttention",
     [](const Call& call) { return contribAttention(call, 8, call.dtype(2)); }},
    {"com.microsoft::MultiHeadAttention", multiHeadAttention},
    {"com.microsoft::GroupQueryAttention", groupQueryAttention},
    {"com.microsoft::LongformerAttention com.microsoft::RotaryEmbedding",
     [](const Call& call) { return call.like(0); }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
