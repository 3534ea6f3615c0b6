// Reductions, normalisations and losses.

#include <algorithm>

#include "csrc/shape/kernels/contents.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

std::optional<Dims> reducedShape(const Call& call) {
  const bool keep = call.flag("keepdims", true);
  const Dims named = call.integers("axes", 1).value_or(Dims());
  if (named.empty() && call.flag("noop_with_empty_axes")) return call.tensor(0).shape;
  if (named.empty()) return Dims(keep ? call.dims(0).size() : 0, 1);
  const Dims& dims = call.dims(0);
  if (dims.empty()) return dims;
  auto axes = constantsOf(named);
  if (!axes) {
    // An axis may be named twice, so only a single unknown one fixes the rank.
    if (!keep && named.size() > 1) return std::nullopt;
    return freshSizes(std::ssize(dims) - (keep ? 0 : 1));
  }
  for (int64_t& axis : *axes) axis = static_cast<int64_t>(normalizeAxis(axis, dims));
  std::ranges::sort(*axes);
  axes->erase(std::ranges::unique(*axes).begin(), axes->end());
  return reduce(dims, *axes, keep);
}

template <BinaryOp Operation>
Fact fold(const Call& call) {
  TensorFact result = call.shaped(reducedShape(call));
  const auto isOne = [](Expr dim) { return dim == 1; };
  if (result.shape && std::ranges::all_of(*result.shape, isOne)) {
    result.contents = tabulate(*result.shape, [&](const Index&) {
      return reduceContents(Operation, call.tensor(0), result.dtype);
    });
  }
  return result;
}

Fact argExtreme(const Call& call) {
  const Dims& dims = call.dims(0);
  if (dims.empty()) return TensorFact(DType::Int64, dims);
  return TensorFact(DType::Int64,
                    reduce(dims, {call.number("axis", 0)}, call.flag("keepdims", true)));
}

Fact alongAxis(const Call& call) {
  const auto& shape = call.tensor(0).shape;
  if (shape && !shape->empty() && call.has("axis")) normalizeAxis(call.number("axis"), *shape);
  return call.like(0);
}

TensorFact statisticOf(const Call& call) {
  TensorFact statistic(call.dtype("stash_type", DType::Float32), call.tensor(0).shape);
  if (statistic.shape) {
    Dims& dims = *statistic.shape;
    const auto first = static_cast<ptrdiff_t>(normalizeAxis(call.number("axis", -1), dims));
    std::fill(dims.begin() + first, dims.end(), 1);
  }
  return statistic;
}

Fact layerNorm(const Call& call) {
  const Fact statistic = statisticOf(call);
  return Fact::tuple({call.like(0), statistic, statistic});
}

/// ONNX Runtime's own, though it is in the default domain.
Fact simplifiedLayerNorm(const Call& call) {
  return Fact::tuple({TensorFact(call.dtype(1), call.tensor(0).shape), statisticOf(call)});
}

Fact batchNorm(const Call& call) {
  return Fact::tuple({call.like(0), call.like(3), call.like(4), call.like(3), call.like(4)});
}

TensorFact loss(const Call& call) {
  return call.shaped(call.text("reduction", "mean") == "none" ? call.tensor(1).shape : Dims());
}

const Rules reductionsRules{
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSumSquare",
     [](const Call& call) -> Fact { return call.shaped(reducedShape(call)); }},
    {"ReduceMax", fold<BinaryOp::Max>},
    {"ReduceMin", fold<BinaryOp::Min>},
    {"ReduceProd", fold<BinaryOp::Multiply>},
    {"ReduceSum", fold<BinaryOp::Add>},
    {"ArgMax ArgMin", argExtreme},
    {"Hardmax LogSoftmax LpNormalization Softmax", alongAxis},
    {"RMSNormalization",
     [](const Call& call) -> Fact { return TensorFact(call.dtype(1), call.tensor(0).shape); }},
    {"CumProd CumSum GroupNormalization InstanceNormalization LRN MeanVarianceNormalization",
     [](const Call& call) { return call.like(0); }},
    {"LayerNormalization", layerNorm},
    {"SimplifiedLayerNormalization", simplifiedLayerNorm},
    {"BatchNormalization", batchNorm},
    {"NegativeLogLikelihoodLoss", [](const Call& call) -> Fact { return loss(call); }},
    {"SoftmaxCrossEntropyLoss",
     [](const Call& call) { return Fact::tuple({loss(call), call.like(0)}); }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
