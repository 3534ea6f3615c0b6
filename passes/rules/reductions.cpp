// Operators that fold, scan or sort along axes.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// No axis, like None, means them all.
Axes reducedAxes(const Call& call) {
  const Axes axes = call.given("dim") ? call.axes("dim") : Axes();
  return axes.empty() ? allAxes(call.tensor(0).rank()) : axes;
}

Dims reducedOver(const Dims& dims, const Axes& axes, bool keep) {
  Dims shape = reduce(atLeast1d(dims), axes, keep);
  return dims.empty() ? Dims() : std::move(shape);
}

Dims reduced(const Call& call) {
  if (!call.given("dim") && !call.flag("keepdim")) return {};
  return reducedOver(call.dims(0), reducedAxes(call), call.flag("keepdim"));
}

/// For a fold that has no identity, such as the maximum.
Dims reducedNonEmpty(const Call& call) {
  if (!call.tensor(0).shape) {
    SymbolMap::instance().markIncomplete();
    return reduced(call);
  }
  for (const int64_t axis : reducedAxes(call)) {
    demand(ge(sizeAlong(call.dims(0), axis), 1), "an empty dim cannot be reduced");
  }
  return reduced(call);
}

/// Here an empty list of axes reduces nothing.
Dims reducedLogically(const Call& call) {
  return call.given("dim") && call.axes("dim").empty() ? call.dims(0) : reduced(call);
}

/// A fold whose result is followed when it is one element.
template <BinaryOp Op, TypeRule Type, ShapeRule Shape>
Rule fold() {
  return typed(Type, [](const Call& call) {
    TensorFact result(Type(call), Shape(call), layoutOf(Memory::LikeOperandsInBuffer, call));
    if (!std::ranges::all_of(result.dims(), [](Expr dim) { return dim == 1; })) return result;
    const bool logical = Op == BinaryOp::And || Op == BinaryOp::Or;
    const Fact total = reduceContents(Op, call.tensor(0), logical ? DType::Bool : result.dtype);
    if (!total.isUnknown()) result.contents = Facts{convert(total, result.dtype)};
    return result;
  });
}

Rule withPositions() { return returnsAlike({selfType, kInt64}, reducedNonEmpty); }

/// Of two tensors, along one axis, or of all the elements.
Rule extremum(const char* ofAll, const char* ofTwo) {
  return ifTakes("other", likeOperator(ofTwo),
                 ifTakes("dim", withPositions(), likeOperator(ofAll)));
}

DType sumType(const Call& call) { return call.dtype("dtype", accumulatorFor(selfType(call))); }
DType normType(const Call& call) { return realOf(askedOrSelf(call)); }
DType logicalType(const Call& call) {
  const DType self = selfType(call);
  return self == DType::UInt8 || self == DType::Unknown ? self : DType::Bool;
}

/// A negative or infinite order has no identity.
Dims vectorNorm(const Call& call) {
  const Fact& order = call[1];
  const auto value = order.isNone() ? 2.0 : asDouble(order).constant();
  if (!value) SymbolMap::instance().markIncomplete();
  const bool extreme = value && (*value < 0 || *value == std::numeric_limits<double>::infinity());
  return extreme ? reducedNonEmpty(call) : reduced(call);
}

/// Which sizes may be 0 depends on the order, and on the release.
Dims matrixNorm(const Call& call) {
  if (!isEmpty(call.dims(0)).isFalse()) SymbolMap::instance().markIncomplete();
  if (call.given("dim")) demand(call.axes("dim").size() == 2, "a matrix norm needs two axes");
  dimsOfLeastRank(call, 0, 2);
  return reduced(call);
}

Dims anyNorm(const Call& call) {
  if (!call.given("ord")) return reduced(call);
  const size_t axes =
      call.given("dim") ? call.axes("dim").size() : dimsOfRank(call, 0, 1, 2).size();
  return axes == 2 || call["ord"].is(Fact::Kind::Str) ? matrixNorm(call) : vectorNorm(call);
}

Dims normExceptDim(const Call& call) {
  const int64_t axis = call.constant("dim");
  if (axis == -1) return {};
  return withDim(Dims(call.dims(0).size(), 1), axis, call.tensor(0).dim(axis));
}

Dims sumToSize(const Call& call) {
  Dims shape = sizesOf(call, "size");
  demandBroadcastsTo(shape, call.dims(0));
  return shape;
}

Dims kthValue(const Call& call) {
  const Expr size = sizeAlong(call.dims(0), call.constant("dim"));
  demand(ge(call.integer("k"), 1) && le(call.integer("k"), size), "k is out of range");
  return reduced(call);
}

Dims quantile(const Call& call) {
  demandNonEmpty(call.dims(0), "an empty tensor has no quantile");
  return (call["q"].isTensor() ? dimsOfRank(call, "q", 0, 1) : Dims()) + reduced(call);
}

/// Self's shape, for an operator that works along one axis.
Dims alongAxis(const Call& call) {
  if (const auto axis = call.integer("dim").constant()) sizeAlong(call.dims(0), *axis);
  return call.dims(0);
}

/// An empty tensor is returned before its axis is looked at.
Dims alongAxisUnlessEmpty(const Call& call) {
  unless(isEmpty(call.dims(0)), [&] { alongAxis(call); });
  return call.dims(0);
}

Dims topK(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr k = call.integer("k");
  demand(ge(k, 0) && le(k, sizeAlong(call.dims(0), axis)), "k is out of range");
  return resizedAlong(call.dims(0), axis, k);
}

DType differenceType(const Call& call) {
  if (call.integer("n").constant() == 0) return selfType(call);
  const DType joined = resultType(Facts{call[0], call["prepend"], call["append"]});
  return ge(call.integer("n"), 1).isTrue() || joined == selfType(call) ? joined : DType::Unknown;
}

Dims difference(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr order = sizesOf(call, "n").front();
  if (order.constant() == 0) return dimsOfLeastRank(call, 0, 1);
  Shapes parts = {call.dims(0)};
  for (const char* extra : {"prepend", "append"}) {
    if (call.given(extra)) parts.push_back(call.dims(extra));
  }
  const Dims joined = concat(parts, axis);
  const Expr length = max(sizeAlong(joined, axis) - order, 0);
  return withDim(joined, axis, select(eq(order, 0), call.tensor(0).dim(axis), length));
}

/// The shape of the areas between neighbouring samples.
Dims trapezoids(const Call& call) {
  const int64_t axis = call.constant("dim");
  const auto gaps = [](const Dims& dims, int64_t along) {
    return withDim(dims, along, max(sizeAlong(dims, along) - 1, 0));
  };
  const Dims& y = dimsOfLeastRank(call, 0, 1);
  if (!call.takes("x")) return gaps(y, axis);
  const Dims& x = call.dims("x");
  if (!isEmpty(y).isFalse() || x.size() > y.size()) throw Undecidable("the samples may be empty");
  if (x.size() == 1) {
    unify(x[0], sizeAlong(y, axis), "the numbers of points and of samples");
    return gaps(y, axis);
  }
  return broadcast(gaps(y, axis), gaps(Dims(y.size() - x.size(), 1) + x, axis));
}

DType trapezoidType(const Call& call) {
  const DType dtype = call.takes("x") ? promote(selfType(call), typeOf(call["x"])) : selfType(call);
  // With no samples, the result is made from them alone.
  const auto& shape = call.tensor(0).shape;
  const bool certain = floatFor(dtype) == selfType(call) || (shape && isEmpty(*shape).isFalse());
  return certain ? floatFor(dtype) : DType::Unknown;
}

Fact gradient(const Call& call) {
  const TensorFact& self = call.tensor(0);
  const Axes axes = call.given("dim") ? call.axes("dim") : allAxes(self.rank());
  axisMask(axes, self.rank());
  const Expr order = call.integer("edge_order");
  Facts results;
  for (const int64_t axis : axes) {
    demand(gt(self.dim(axis), order), "a dim is too short for its edges");
    TensorFact result(floatFor(self.dtype), self.shape);
    if (call.overload().starts_with("tensor")) {
      const std::vector<TensorFact> spacing = call.tensors("spacing");
      demand(spacing.size() == axes.size(), "each axis needs its coordinates");
      const TensorFact& points = spacing[results.size()];
      demand(gt(points.dim(0), order), "there are too few coordinates for the edges");
      // Between the edges, the coordinates broadcast with the values.
      result = {floatFor(promote(points.dtype, self.dtype)),
                withDim(self.dims(), axis, broadcast(self.dim(axis) - 2, points.dim(0) - 2) + 2)};
    }
    results.emplace_back(std::move(result));
  }
  return Fact::list(std::move(results));
}

Fact equal(const Call& call) {
  const TensorFact& a = call.tensor(0);
  const TensorFact& b = call.tensor(1);
  Cond same(a.rank() == b.rank());
  for (int64_t axis = 0; axis < std::min(a.rank(), b.rank()); ++axis) {
    same = same && eq(a.dim(axis), b.dim(axis));
  }
  return call.name() == "aten::equal" ? same && freshBool() : same;
}

Fact allClose(const Call& call) {
  broadcastOperands(call);
  return freshBool();
}

using enum BinaryOp;

const Rules kRules(
    Operands::Tensors,
    {
        {"sum", fold<Add, sumType, reduced>()},
        {"prod", fold<Multiply, sumType, reduced>()},
        {"amax", fold<Max, selfType, reducedNonEmpty>()},
        {"amin", fold<Min, selfType, reducedNonEmpty>()},
        {"max", extremum("aten::amax", "aten::maximum")},
        {"min", extremum("aten::amin", "aten::minimum")},
        {"all", fold<And, logicalType, reducedLogically>()},
        {"any", fold<Or, logicalType, reducedLogically>()},
        {"nansum", returns(sumType, reduced)},
        {"mean nanmean", returns(askedOrSelf, reduced, Memory::LikeOperandsInBuffer)},
        {"median nanmedian", ifTakes("dim", withPositions(), returns(selfType, scalarShape))},
        {"std var", returns(selfReal, reduced, Memory::LikeOperandsInBuffer)},
        {"std_mean var_mean", returnsAlike({selfReal, selfType}, reduced)},
        {"logsumexp special_logsumexp", returns(selfFloat, reduced)},
        {"count_nonzero", returns(kInt64, reduced)},
        {"hash_tensor", returns(always<DType::UInt64>, reducedNonEmpty)},
        {"argmax argmin", returns(kInt64, reducedNonEmpty)},
        {"aminmax _aminmax", returnsAlike({selfType, selfType}, reducedNonEmpty)},
        {"mode", withPositions()},
        {"kthvalue", returnsAlike({selfType, kInt64}, kthValue)},
        {"quantile nanquantile", returns(selfType, quantile)},
        {"norm linalg_vector_norm", returns(normType, vectorNorm, Memory::LikeOperandsInBuffer)},
        {"frobenius_norm linalg__powsum", returns(normType, reduced)},
        {"linalg_matrix_norm nuclear_norm", returns(normType, matrixNorm)},
        {"linalg_norm", returns(normType, anyNorm)},
        {"norm_except_dim", returns(normType, normExceptDim)},
        {"sum_to_size", returns(
                            [](const Call& call) {
                              const DType self = selfType(call);
                              return accumulatorFor(self) == self ? self : DType::Unknown;
                            },
                            sumToSize)},

        {"cumsum cumprod", returns(sumType, alongAxis, Memory::Packed)},
        {"logcumsumexp _logcumsumexp", returns(selfType, alongAxis)},
        {"cummax cummin", returnsAlike({selfType, kInt64}, alongAxisUnlessEmpty)},
        {"softmax log_softmax special_softmax special_log_softmax _softmax _log_softmax "
         "_safe_softmax",
         returns(askedOrSelf, alongAxis, Memory::Packed)},
        {"sort", returnsAlike({selfType, kInt64}, alongAxis)},
        {"argsort", returns(kInt64, alongAxis)},
        {"msort", likeSelf(selfType)},
        {"topk", returnsAlike({selfType, kInt64}, topK)},
        {"diff", returns(differenceType, difference)},
        {"cumulative_trapezoid", returns(trapezoidType, trapezoids)},
        {"trapezoid trapz", returns(trapezoidType,
                                    [](const Call& call) {
                                      return withoutDim(trapezoids(call), call.constant("dim"));
                                    })},
        {"gradient", gradient},
        {"equal is_same_size", equal},
        {"allclose", allClose},
    });

}  // namespace
}  // namespace shapeprop::aten
