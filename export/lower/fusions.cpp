#include "export/lower/fusions.h"

#include <algorithm>

#include "csrc/shape/kernels/contents.h"
#include "export/lower/provenance.h"

namespace shapeprop::onnx_side {
namespace {

bool areEqual(Expr a, Expr b) { return eq(a, b).isTrue(); }

/// `x * (1 / sqrt(mean(x ** 2, -1) + epsilon))`
Tensor rootMeanSquare(const Tensor& x, const Tensor& factor) {
  const Maker inverse(factor, "Div");
  const Maker sum(Maker(inverse[1], "Sqrt")[0], "Add");
  const Maker mean(sum[0], "ReduceMean");
  const Maker power(mean[0], "Pow");
  const Maker square(mean[0], "Mul");
  const bool isSquare = (power[0].id() == x.id() && numberIn(power[1]) == 2) ||
                        (square[0].id() == x.id() && square[1].id() == x.id());
  if (!isSquare || x.dtype() != DType::Float32 || numberIn(inverse[0]) != 1 || !numberIn(sum[1]) ||
      factor.rank() != x.rank() || mean.attribute("keepdims")->integer != 1 ||
      knownIntegers(mean[1].fact()) != Dims{x.rank() - 1}) {
    return {};
  }
  Emitter& emit = x.emitter();
  return emit.op("RMSNormalization", {x, emit.full(emit.size(x.dim(-1)), x.like(1))},
                 {{"epsilon", *numberIn(sum[1])}});
}

/// Takes a scale into a norm that has none.
Tensor scaledNorm(const Tensor& normalized, const Tensor& scale) {
  const Maker norm(normalized, "RMSNormalization");
  const bool isPlain = Maker(norm[1], "ConstantOfShape") || (norm && isConstant(norm[1].fact()));
  if (!isPlain || elementAt(norm[1].fact(), {}) != Fact(Real(1)) ||
      scale.fact().shape != norm[1].fact().shape || scale.rank() != 1)
    return {};
  return scale.emitter().op("RMSNormalization", {norm[0], scale},
                            {{"epsilon", static_cast<double>(norm.attribute("epsilon")->real)}});
}

/// Whether the two halves of its last axis are the same.
bool hasEqualHalves(const Tensor& x) {
  if (const Maker join(x, "Concat"); join) return join.joinsTwo() && join[0].id() == join[1].id();
  for (const std::string_view op :
       {"Cos", "Sin", "Cast", "Unsqueeze", "Reshape", "Expand", "Mul"}) {
    const Maker maker(x, op);
    if (maker && (op != "Mul" || numberIn(maker[1])))
      return maker[0].rank() > 0 && areEqual(maker[0].dim(-1), x.dim(-1)) &&
             hasEqualHalves(maker[0]);
  }
  return false;
}

/// Whether it is that half of the last axis of `x`.
bool isHalfOf(const Tensor& half, const Tensor& x, bool isUpper) {
  const Maker slice(half, "Slice");
  return slice[0].id() == x.id() && !slice[4] && areEqual(2 * half.dim(-1), x.dim(-1)) &&
         knownIntegers(slice[3].fact()) == Dims{3} &&
         knownIntegers(slice[1].fact()) == Dims{isUpper ? half.dim(-1).simplified() : 0};
}

/// `x * cos + cat(-upper, lower) * sin`, for `x` of batch, heads, positions and features.
Tensor rotation(const Tensor& first, const Tensor& second) {
  const Maker straight(first, "Mul");
  const Maker turned(second, "Mul");
  const Maker halves(turned[0], "Concat");
  const Tensor x = straight[0];
  if (!x || !halves.joinsTwo() || x.rank() != 4 || x.dtype() != DType::Float32 ||
      !isHalfOf(Maker(halves[0], "Neg")[0], x, true) || !isHalfOf(halves[1], x, false) ||
      !std::ranges::equal(first.dims(), x.dims(), areEqual) ||
      !std::ranges::equal(second.dims(), x.dims(), areEqual)) {
    return {};
  }
  Tensors operands{x};
  for (const Tensor& table : {straight[1], turned[1]}) {
    if (table.rank() != 4 || table.dim(1) != 1 || !areEqual(table.dim(3), x.dim(3)) ||
        !hasEqualHalves(table))
      return {};
    const Expr half = halves[1].dim(3);
    operands.push_back(table.squeeze({1}).slice(2, 0, half).expand({x.dim(0), x.dim(2), half}));
  }
  return x.emitter().op("RotaryEmbedding", operands);
}

}  // namespace

Tensor fused(const Tensor& result) try {
  if (result.emitter().opset() < kHasTransformerOperators) return result;
  const Maker product(result, "Mul");
  const Maker sum(result, "Add");
  for (const size_t side : {0, 1}) {
    for (const auto match : {rootMeanSquare, scaledNorm}) {
      if (const Tensor found = product ? match(product[side], product[1 - side]) : Tensor())
        return found;
    }
    if (const Tensor found = sum ? rotation(sum[side], sum[1 - side]) : Tensor()) return found;
  }
  return result;
} catch (const Undecidable&) {
  return result;
}

}  // namespace shapeprop::onnx_side
