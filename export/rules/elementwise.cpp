// Operators that compute each element from the elements at the same place.

#include <algorithm>

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

using enum BinaryOp;

std::optional<Dims> broadcastInputs(const Call& call) {
  std::optional<Dims> shape = call.tensor(0).shape;
  for (size_t input = 1; shape && input < call.size(); ++input) {
    const auto& next = call.tensor(input).shape;
    shape = next ? std::optional(broadcast(*shape, *next)) : std::nullopt;
  }
  return shape;
}

DType eitherDType(const TensorFact& a, const TensorFact& b) {
  return a.dtype != DType::Unknown ? a.dtype : b.dtype;
}

/// Whether it is an integer from data that is scaled so far that it may well wrap round, as in a
/// hash. The algebra would compute on as if it did not.
bool mayWrap(const Fact& element) {
  constexpr int64_t kMaxFactor = int64_t{1} << 24;
  if (!element.is(Fact::Kind::Int) || element.integer().dependsOnlyOnInputs()) return false;
  const Range range = element.integer().bounds();
  if (range.hasLo() && range.hasHi()) return false;
  const auto atOne = evaluate(element.integer(), [](Expr) { return 1; });
  return !atOne || !Range{-kMaxFactor, kMaxFactor}.contains(*atOne);
}

TensorFact combine(BinaryOp op, const TensorFact& a, const TensorFact& b) {
  const DType dtype = eitherDType(a, b);
  TensorFact result(isComparison(op) ? DType::Bool : dtype, std::nullopt);
  if (a.shape && b.shape) result.shape = broadcast(*a.shape, *b.shape);
  if (a.dtype == b.dtype) computeElements(op, a, b, dtype, result);
  if (op == Multiply && result.contents && std::ranges::any_of(*result.contents, mayWrap)) {
    return {result.dtype, result.shape};
  }
  return result;
}

template <BinaryOp Operation>
Fact binary(const Call& call) {
  return combine(Operation, call.tensor(0), call.tensor(1));
}

template <BinaryOp Operation>
Fact variadic(const Call& call) {
  TensorFact result = call.tensor(0);
  for (size_t input = 1; input < call.size(); ++input) {
    result = combine(Operation, result, call.tensor(input));
  }
  // The order in which a runtime sums floats is its own affair.
  if (call.size() > 2 && isFloating(result.dtype)) result.contents.reset();
  return result;
}

template <UnaryOp Operation>
Fact unary(const Call& call) {
  if (!call.tensor(0).contents) return call.like(0);
  TensorFact result = call.shaped(call.tensor(0).shape);
  computeElements(Operation, call.tensor(0), result);
  return result;
}

Fact power(const Call& call) {
  // The exponent may have another type, which says nothing of the result's.
  if (call.dtype(0) == call.dtype(1)) return binary<Power>(call);
  return call.shaped(broadcastInputs(call));
}

Fact where(const Call& call) {
  TensorFact result(eitherDType(call.tensor(1), call.tensor(2)), broadcastInputs(call));
  if (!result.shape || !call.tensor(0).contents) return result;
  result.contents = tabulate(*result.shape, [&](const Index& at) {
    return choose(elementAt(call.tensor(0), at), elementAt(call.tensor(1), at),
                  elementAt(call.tensor(2), at));
  });
  return result;
}

Fact clip(const Call& call) {
  if (call.opset() < 11 || !call.tensor(0).contents) return call.like(0);
  TensorFact result = call.shaped(call.dims(0));
  result.contents = tabulate(call.dims(0), [&](const Index& at) {
    Fact element = elementAt(call.tensor(0), at);
    if (call.given(1)) element = compute(Max, element, soleElement(call.tensor(1)), result.dtype);
    if (call.given(2)) element = compute(Min, element, soleElement(call.tensor(2)), result.dtype);
    return element;
  });
  return result;
}

Fact relu(const Call& call) {
  if (!call.tensor(0).contents) return call.like(0);
  return combine(Max, call.tensor(0), scalarTensor(Expr(0), call.dtype(0)));
}

Fact retyped(const Call& call, DType dtype) { return TensorFact(dtype, call.tensor(0).shape); }

Fact cast(const Call& call, DType dtype) {
  const bool same = call[0].isTensor() && dtype == call.dtype(0);
  return same ? call[0] : converted(call.tensor(0), dtype);
}

Fact quantize(const Call& call) {
  return retyped(call, call.dtype("output_dtype", call.given(2) ? call.dtype(2) : DType::UInt8));
}

const Rules elementwiseRules{
    {"Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish "
     "LeakyRelu Log Mish Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Swish Tan Tanh "
     "ThresholdedRelu",
     [](const Call& call) { return call.like(0); }},
    {"Relu", relu},
    {"Identity MemcpyFromHost MemcpyToHost", [](const Call& call) { return call[0]; }},
    {"Abs", unary<UnaryOp::Abs>},
    {"Ceil", unary<UnaryOp::Ceil>},
    {"Floor", unary<UnaryOp::Floor>},
    {"Neg", unary<UnaryOp::Negate>},
    {"Not BitwiseNot", unary<UnaryOp::Not>},
    {"Reciprocal", unary<UnaryOp::Reciprocal>},
    {"Round", unary<UnaryOp::Round>},
    {"Sqrt", unary<UnaryOp::Sqrt>},
    {"IsInf IsNaN RegexFullMatch", [](const Call& call) { return retyped(call, DType::Bool); }},

    {"Add", binary<Add>},
    {"Sub", binary<Subtract>},
    {"Mul", binary<Multiply>},
    {"Div",
     [](const Call& call) {
       return isInteger(call.dtype(0)) ? binary<TruncDivide>(call) : binary<TrueDivide>(call);
     }},
    {"Mod",
     [](const Call& call) {
       return call.flag("fmod") ? binary<Fmod>(call) : binary<Remainder>(call);
     }},
    {"Pow", power},
    {"And BitwiseAnd", binary<And>},
    {"Or BitwiseOr", binary<Or>},
    {"Xor BitwiseXor", binary<Xor>},
    {"Equal", binary<Equal>},
    {"Greater", binary<Greater>},
    {"GreaterOrEqual", binary<GreaterEqual>},
    {"Less", binary<Less>},
    {"LessOrEqual", binary<LessEqual>},
    {"Max", variadic<Max>},
    {"Min", variadic<Min>},
    {"Sum", variadic<Add>},
    {"BitShift Mean PRelu StringConcat",
     [](const Call& call) -> Fact { return call.shaped(broadcastInputs(call)); }},
    {"Where", where},
    {"Clip", clip},

    {"Cast", [](const Call& call) { return cast(call, fromOnnxCode(call.number("to"))); }},
    {"CastLike", [](const Call& call) { return cast(call, call.dtype(1)); }},
    {"BitCast", [](const Call& call) { return retyped(call, fromOnnxCode(call.number("to"))); }},
    {"QuantizeLinear com.microsoft::QuantizeLinear", quantize},
    {"DequantizeLinear com.microsoft::DequantizeLinear",
     [](const Call& call) { return retyped(call, call.dtype("output_dtype", call.dtype(1))); }},
    {"DynamicQuantizeLinear",
     [](const Call& call) {
       return Fact::tuple({retyped(call, DType::UInt8), TensorFact(DType::Float32, Dims()),
                           TensorFact(DType::UInt8, Dims())});
     }},
    {"Dropout",
     [](const Call& call) {
       const DType mask = call.opset() < 10 ? call.dtype(0) : DType::Bool;
       return Fact::tuple({call.like(0), retyped(call, mask)});
     }},
    {"Bernoulli EyeLike RandomNormalLike RandomUniformLike",
     [](const Call& call) { return retyped(call, call.dtype("dtype", call.dtype(0))); }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
