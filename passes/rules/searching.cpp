// Operators that find, count and bin values.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// How many of `count` things differ from each other.
Expr distinctAmong(Expr count) {
  if (le(count, 1).isTrue()) return count;
  return freshSize(count, ge(count, 1).isTrue() ? 1 : 0);
}

/// The values, their inverse and their counts. What was not asked for has no certain shape.
Fact unique(const Call& call) {
  const TensorFact& self = call.tensor(0);
  std::optional<Dims> values;
  std::optional<Dims> inverse = self.shape;
  Expr count;
  if (call.given("dim")) {
    const int64_t axis = call.constant("dim");
    const Expr size = self.dim(axis);
    for (const Expr other : withoutDim(self.dims(), axis)) demand(ge(other, 1), "a dim is empty");
    count = distinctAmong(size);
    values = withDim(self.dims(), axis, count);
    inverse = Dims{size};
  } else {
    count = self.shape ? distinctAmong(product(self.dims())) : freshSize();
    values = Dims{count};
  }
  const auto ifAsked = [&](const char* flag, const std::optional<Dims>& shape) {
    const Fact& asked = call[flag];
    const bool certain = asked.is(Fact::Kind::Bool) && asked.truth().isTrue();
    return TensorFact(DType::Int64, certain ? shape : std::nullopt);
  };
  Facts results = {TensorFact(self.dtype, values), ifAsked("return_inverse", inverse)};
  if (call.takes("return_counts")) results.emplace_back(ifAsked("return_counts", Dims{count}));
  return Fact::tuple(std::move(results));
}

DType positionType(const Call& call) {
  return call.flag("out_int32") ? DType::Int32 : DType::Int64;
}

Dims shapeOrScalar(const Fact& operand) {
  return operand.isNumber() ? Dims() : operand.tensor().dims();
}

Dims searchSorted(const Call& call) {
  const Dims& sorted = dimsOfLeastRank(call, "sorted_sequence", 1);
  Dims shape = shapeOrScalar(call["self"]);
  demandShape(call, "sorter", sorted, "the sorter and the sequence");
  if (sorted.size() == 1) return shape;
  demand(shape.size() == sorted.size(), "the values and the sequences must have the same rank");
  return unifyShapes(subDims(shape, 0, -1), subDims(sorted, 0, -1), "the batches") +
         subDims(shape, -1);
}

Dims bucketize(const Call& call) {
  dimsOfRank(call, "boundaries", 1);
  return shapeOrScalar(call[0]);
}

/// With nothing to count, the result is int64 whatever the weights are.
DType binType(const Call& call) {
  if (!call.given("weights")) return DType::Int64;
  const DType weights = typeOf(call["weights"]);
  const auto& shape = call.tensor(0).shape;
  if (weights == DType::Unknown || !shape || !isEmpty(*shape).isFalse()) return DType::Unknown;
  return weights == DType::Float32 ? weights : DType::Float64;
}

Dims binCount(const Call& call) {
  const Dims& values = dimsOfRank(call, 0, 1);
  const Expr least = sizesOf(call, "minlength").front();
  if (eq(values[0], 0).isTrue()) return {least};
  unless(isEmpty(values),
         [&] { demandShape(call, "weights", values, "the weights and the values"); });
  const Fact greatest = reduceContents(BinaryOp::Max, call.tensor(0), DType::Int64);
  if (greatest.is(Fact::Kind::Int)) return {max(least, greatest.integer() + 1)};
  return {max(least, freshInt(Range::atLeast(isEmpty(values).isFalse() ? 1 : 0)))};
}

/// A number of bins, or a vector of their edges.
Expr binsOf(const Fact& bins) {
  if (bins.isTensor()) demand(bins.tensor().rank() == 1, "the edges of bins must be a vector");
  const Expr count = bins.isTensor() ? bins.tensor().dim(0) - 1 : bins.integer();
  demand(ge(count, 1), "there must be a bin");
  return count;
}

Shapes histogram(const Call& call) {
  if (call.given("weight")) {
    unify(product(call.dims("weight")), product(call.dims(0)), "the numbers of weights and values");
  }
  const Expr bins = binsOf(call["bins"]);
  return {{bins}, {bins + 1}};
}

Fact histogramOfPoints(const Call& call) {
  const Dims& points = dimsOfLeastRank(call, 0, 2);
  const auto axes = points.back().constant();
  if (call["bins"].isNumber() && !axes) throw Undecidable("the number of coordinates is not known");
  const Facts bins = call["bins"].isNumber() ? Facts(*axes, call["bins"]) : call["bins"].items();
  unify(points.back(), std::ssize(bins), "the coordinates and the bins");
  demandShape(call, "weight", subDims(points, 0, -1), "the weights and the points");
  Dims shape;
  Facts edges;
  for (const Fact& each : bins) {
    shape.push_back(binsOf(each));
    edges.emplace_back(TensorFact(selfType(call), Dims{shape.back() + 1}));
  }
  return Fact::tuple({TensorFact(selfType(call), shape), Fact::list(std::move(edges))});
}

Dims combinations(const Call& call) {
  constexpr int64_t kMaxChosen = 12;
  const Expr size = dimsOfRank(call, 0, 1).front();
  const int64_t chosen = call.constant("r");
  demand(chosen >= 0, "r is negative");
  if (chosen == 0) return {0};
  if (chosen > kMaxChosen) return {freshSize(), chosen};
  const int64_t direction = call.flag("with_replacement") ? 1 : -1;
  Expr arrangements = 1;
  int64_t orders = 1;
  for (int64_t i = 0; i < chosen; ++i) {
    arrangements = arrangements * max(size + direction * i, 0);
    orders *= i + 1;
  }
  return {floorDiv(arrangements, orders), chosen};
}

Dims reduceSegments(const Call& call) {
  const bool byOffsets = call.given("offsets");
  const Dims& segments = dimsOfLeastRank(call, byOffsets ? "offsets" : "lengths", 1);
  const Expr count = segments.back() - (byOffsets ? 1 : 0);
  demand(ge(count, 0), "there is no offset");
  // The batches are not compared, and the lengths must add up.
  SymbolMap::instance().markIncomplete();
  return withDim(call.dims(0), call.constant("axis"), count);
}

const Rules kRules(
    Operands::Tensors,
    {
        {"_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive", unique},
        {"searchsorted", returns(positionType, searchSorted)},
        {"bucketize", returns(positionType, bucketize)},
        {"isin", returns(kBool, [](const Call& call) { return shapeOrScalar(call[0]); })},
        {"bincount", returns(binType, binCount)},
        {"histc", returns(selfType, [](const Call& call) { return Dims{binsOf(call["bins"])}; })},
        {"histogram", returnsEach({selfType, selfType}, histogram)},
        {"histogramdd", histogramOfPoints},
        {"combinations", returns(selfType, combinations)},
        {"segment_reduce", returns(selfType, reduceSegments)},
    });

}  // namespace
}  // namespace shapeprop::aten
