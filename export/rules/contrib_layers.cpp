// What ONNX Runtime's optimizers and quantizers emit, apart from attention and windows. An operator
// that has the operands of a standard one stands beside that.

#include <algorithm>

#include "csrc/shape/kernels/broadcast.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

/// The two results in between are for training, and no kernel writes them.
Fact skipLayerNorm(const Call& call) {
  const TensorFact statistic(DType::Float32, std::nullopt);
  return Fact::tuple({call.like(0), statistic, statistic, call.like(0)});
}

Fact embedLayerNorm(const Call& call, DType dtype) {
  const Dims ids = call.dims(0, 2);
  const TensorFact embedded(dtype, ids + Dims{call.dims(2, 2)[1]});
  return Fact::tuple({embedded, TensorFact(DType::Int32, Dims{ids[0]}), embedded});
}

Fact fusedMatMul(const Call& call) {
  const auto operand = [&](size_t input, std::string_view batch, std::string_view matrix) {
    Dims dims = call.dims(input);
    if (dims.size() < 2) return dims;
    // The rows come first, before the batch.
    if (call.flag(batch)) std::rotate(dims.begin(), dims.begin() + 1, dims.end() - 1);
    if (call.flag(matrix)) std::swap(dims.end()[-2], dims.back());
    return dims;
  };
  const Dims a = operand(0, "transBatchA", "transA");
  return call.shaped(matmul(a, operand(1, "transBatchB", "transB")));
}

Fact quantizedGemm(const Call& call) {
  const Expr rows = call.dims(0, 2)[call.flag("transA") ? 1 : 0];
  const Expr columns = call.dims(3, 2)[call.flag("transB") ? 0 : 1];
  return TensorFact(call.given(8) ? call.dtype(8) : DType::Float32, Dims{rows, columns});
}

/// The weights are packed into bytes, so attributes tell their shape.
Fact packedMatMul(const Call& call) {
  const Dims weights = asSizes({call.number("K"), call.number("N")});
  return call.shaped(
      matmul(call.dims(0), call.flag("transB", true) ? weights : permute(weights, {1, 0})));
}

Fact gatherBlockQuantized(const Call& call) {
  Dims table = call.dims(0);
  const auto axis = static_cast<int64_t>(normalizeAxis(call.number("gather_axis", 0), table));
  if (call.dtype(0) == DType::Unknown) throw Undecidable("the packing is not known");
  if (call.dtype(0) == DType::UInt8) {
    const int64_t bits = call.number("bits", 4);
    demand(bits > 0 && bits <= 8, "an element has 1 to 8 bits");
    table.back() = table.back() * (8 / bits);
  }
  return TensorFact(call.dtype(2),
                    subDims(table, 0, axis) + call.dims(1) + subDims(table, axis + 1));
}

/// After the result's scale and zero point, each part comes with its own.
Fact quantizedConcat(const Call& call) {
  demand(call.size() >= 5, "there is nothing to join");
  std::vector<Dims> parts;
  for (size_t input = 2; input < call.size(); input += 3) parts.push_back(call.dims(input));
  return TensorFact(call.dtype(1), concat(parts, call.number("axis")));
}

Fact quantizedLstm(const Call& call) {
  const Dims x = call.dims(0, 3);
  const Expr directions = call.text("direction", "forward") == "bidirectional" ? 2 : 1;
  const Dims state = asSizes({directions, x[1], call.number("hidden_size")});
  return Fact::tuple({call.shaped(Dims{x[0]} + state), call.shaped(state), call.shaped(state)});
}

const Rules contribLayersRules{
    {"com.microsoft::BiasAdd com.microsoft::BiasGelu com.microsoft::BiasSoftmax "
     "com.microsoft::FastGelu com.microsoft::Gelu com.microsoft::GroupNorm com.microsoft::MoE "
     "com.microsoft::QLinearLeakyRelu com.microsoft::QLinearSigmoid com.microsoft::QLinearSoftmax "
     "com.microsoft::QMoE com.microsoft::QuickGelu",
     [](const Call& call) { return call.like(0); }},
    {"com.microsoft::BiasSplitGelu",
     [](const Call& call) -> Fact {
       return call.shaped(withDim(call.dims(0), -1, floorDiv(call.tensor(0).dim(-1), 2)));
     }},
    {"com.microsoft::SkipGroupNorm",
     [](const Call& call) { return Fact::tuple({call.like(0), call.like(0)}); }},
    {"com.microsoft::SkipLayerNormalization com.microsoft::SkipSimplifiedLayerNormalization",
     skipLayerNorm},
    {"com.microsoft::EmbedLayerNormalization",
     [](const Call& call) { return embedLayerNorm(call, call.dtype(2)); }},
    {"com.microsoft::QEmbedLayerNormalization",
     [](const Call& call) { return embedLayerNorm(call, DType::Float32); }},

    {"com.microsoft::FusedMatMul com.microsoft::TransposeMatMul", fusedMatMul},
    {"com.microsoft::DynamicQuantizeMatMul com.microsoft::GemmFastGelu",
     [](const Call& call) -> Fact { return call.shaped(matmul(call.dims(0), call.dims(1))); }},
    {"com.microsoft::MatMulIntegerToFloat",
     [](const Call& call) -> Fact {
       return TensorFact(call.dtype(2), matmul(call.dims(0), call.dims(1)));
     }},
    {"com.microsoft::MatMulBnb4 com.microsoft::MatMulNBits", packedMatMul},
    {"com.microsoft::QGemm", quantizedGemm},
    {"com.microsoft::DynamicQuantizeLSTM", quantizedLstm},

    {"com.microsoft::QLinearAdd com.microsoft::QLinearMul",
     [](const Call& call) -> Fact { return call.shaped(broadcast(call.dims(0), call.dims(3))); }},
    {"com.microsoft::QLinearWhere",
     [](const Call& call) -> Fact {
       const Dims chosen = broadcast(call.dims(0), call.dims(1));
       return TensorFact(call.dtype(1), broadcast(chosen, call.dims(4)));
     }},
    {"com.microsoft::QLinearConcat", quantizedConcat},
    {"com.microsoft::GatherBlockQuantized", gatherBlockQuantized},
};

}  // namespace
}  // namespace shapeprop::onnx_side
