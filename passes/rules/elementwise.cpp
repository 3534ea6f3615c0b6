// Operators that compute each element on its own.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

Rule unary(TypeRule type) { return likeSelf(type, Memory::LikeOperands); }
Rule broadcasting(TypeRule type) { return returns(type, broadcastOperands, Memory::LikeOperands); }

/// A tensor or a number, as a tensor.
TensorFact asTensor(const Fact& operand) {
  return operand.isTensor() ? operand.tensor() : scalarTensor(operand, scalarType(operand));
}

TensorFact broadcastResult(const Call& call, DType dtype) {
  return {dtype, broadcastOperands(call), layoutOf(Memory::LikeOperands, call)};
}

template <UnaryOp Op, TypeRule Type>
Fact followedUnary(const Call& call) {
  TensorFact result(Type(call), call.tensor(0).shape, layoutOf(Memory::LikeOperands, call));
  computeElements(Op, call.tensor(0), result);
  const auto& extremes = call.tensor(0).extremes;
  if (Op == UnaryOp::Negate && extremes && result.dtype == DType::Int64) {
    result.extremes = Extremes{-extremes->greatest, -extremes->least};
  }
  return result;
}

TensorFact computed(const Call& call, BinaryOp op, DType dtype) {
  TensorFact result = broadcastResult(call, isComparison(op) ? DType::Bool : dtype);
  computeElements(op, asTensor(call[0]), asTensor(call[1]), dtype, result);
  return result;
}

/// An operator whose elements are followed, since traces compute sizes with it.
template <BinaryOp Op, TypeRule Type = promoted<>>
Rule binary() {
  return typed(isComparison(Op) ? kBool : Type,
               [](const Call& call) { return computed(call, Op, Type(call)); });
}

/// `a + alpha*b` or `a - alpha*b`
template <BinaryOp Op, int A = 0, int B = 1>
TensorFact scaledSum(const Call& call) {
  TensorFact result = broadcastResult(call, promoted(call));
  TensorFact b = asTensor(call[B]);
  if (asDouble(call["alpha"]).constant() != 1.0) {
    // With floats the product may be fused into the sum, which rounds differently.
    if (!isInteger(result.dtype)) return result;
    TensorFact scaled(result.dtype, b.shape);
    computeElements(BinaryOp::Multiply, b, asTensor(call["alpha"]), result.dtype, scaled);
    b = std::move(scaled);
  }
  computeElements(Op, asTensor(call[A]), b, result.dtype, result);
  return result;
}

DType quotientType(const Call& call) {
  const Fact& mode = call["rounding_mode"];
  if (mode.isNone()) return promotedFloat(call);
  const DType dtype = promoted(call);
  return mode.is(Fact::Kind::Str) || dtype == floatFor(dtype) ? dtype : DType::Unknown;
}

TensorFact divide(const Call& call) {
  BinaryOp op = BinaryOp::TrueDivide;
  if (call.given("rounding_mode")) {
    op = call.text("rounding_mode") == "floor" ? BinaryOp::FloorDivide : BinaryOp::TruncDivide;
  }
  return computed(call, op, quotientType(call));
}

TensorFact clamp(const Call& call) {
  TensorFact result = broadcastResult(call, promoted<3>(call));
  TensorFact value = call.tensor(0);
  for (const auto& [bound, op] : {std::pair("min", BinaryOp::Max), {"max", BinaryOp::Min}}) {
    if (call[bound].isNone()) continue;
    computeElements(op, value, asTensor(call[bound]), result.dtype, result);
    value = std::exchange(result, TensorFact(result.dtype, result.shape, result.layout));
  }
  result.contents = value.contents;
  return result;
}

DType whereType(const Call& call) { return resultType(call.arguments().subspan(1)); }

TensorFact chosen(TensorFact result, const TensorFact& condition, const Fact& a, const Fact& b) {
  if (!condition.contents) return result;
  result.contents = tabulate(result.dims(), [&](const Index& at) {
    return choose(elementAt(condition, at), convert(elementAt(asTensor(a), at), result.dtype),
                  convert(elementAt(asTensor(b), at), result.dtype));
  });
  return result;
}

TensorFact where(const Call& call) {
  return chosen(broadcastResult(call, whereType(call)), call.tensor(0), call[1], call[2]);
}

TensorFact maskedFill(const Call& call) {
  if (call[2].isTensor()) dimsOfRank(call, 2, 0);
  return chosen(broadcastResult(call, selfType(call)), call.tensor(1), call[2], call[0]);
}

Fact logicalNot(const Call& call) {
  TensorFact result(DType::Bool, call.tensor(0).shape, layoutOf(Memory::LikeOperands, call));
  computeElements(UnaryOp::Not, call.tensor(0), result);
  return result;
}

/// One weight, or one for each channel.
Dims prelu(const Call& call) {
  const Dims& self = call.dims(0);
  const Expr weights = product(dimsOfRank(call, 1, 0, 1));
  demand(
      eq(weights, 1) || (self.empty() ? Cond(false) : eq(weights, self.size() > 1 ? self[1] : 1)),
      "there must be one weight, or one for each channel");
  return self;
}

Dims glu(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr size = call.tensor(0).dim(axis);
  demand(eq(mod(size, 2), 0), "the dim to halve must be even");
  return withDim(call.dims(0), axis, floorDiv(size, 2));
}

DType squareType(const Call& call) {
  return selfType(call) == DType::Bool ? DType::Int64 : selfType(call);
}
DType floatPowerType(const Call& call) {
  const DType dtype = promoted(call);
  if (dtype == DType::Unknown) return dtype;
  return isComplex(dtype) ? DType::Complex128 : DType::Float64;
}
/// `self * 2.0**other`, but for a float with an integer exponent, which keeps its type.
DType ldexpType(const Call& call) {
  const DType self = selfType(call);
  const DType exponent = typeOf(call[1]);
  if (isFloating(self) && accumulatorFor(exponent) == DType::Int64) return self;
  return resultType(Facts{call[0], TensorFact(floatFor(exponent), call.tensor(1).shape)});
}

using enum BinaryOp;

const Rules kRules(
    Operands::Tensors,
    {
        {"relu relu6 gelu silu mish elu selu celu leaky_relu hardtanh hardsigmoid hardswish "
         "hardshrink softshrink softplus threshold sign sgn frac special_round",
         unary(selfType)},
        {"log_sigmoid rrelu rrelu_with_noise  nan_to_num conj_physical _conj_physical",
         likeSelf(selfType)},
        {"acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh cos cosh "
         "deg2rad digamma erf erfc erfinv exp exp2 expm1 i0 lgamma log log10 log1p log2 logit "
         "rad2deg rsqrt sigmoid sin sinc sinh tan tanh special_airy_ai special_bessel_j0 "
         "special_bessel_j1 special_bessel_y0 special_bessel_y1 special_digamma special_entr "
         "special_erf special_erfc special_erfcx special_erfinv special_exp2 special_expit "
         "special_expm1 special_gammaln special_i0 special_i0e special_i1 special_i1e "
         "special_log1p special_log_ndtr special_logit special_modified_bessel_i0 "
         "special_modified_bessel_i1 special_modified_bessel_k0 special_modified_bessel_k1 "
         "special_ndtr special_ndtri special_psi special_scaled_modified_bessel_k0 "
         "special_scaled_modified_bessel_k1 special_sinc special_spherical_bessel_j0",
         unary(selfFloat)},
        {"mvlgamma special_multigammaln polygamma_", likeSelf(selfFloat)},
        {"polygamma special_polygamma",
         broadcasting([](const Call& call) { return floatFor(typeOf(call[1])); })},
        {"angle", unary(selfReal)},
        {"square", unary(squareType)},
        {"isnan isinf isfinite isposinf isneginf isreal signbit", unary(kBool)},
        {"frexp", returnsAlike({selfType, kInt32}, selfShape)},
        {"native_dropout", returnsAlike({selfType, kBool}, selfShape)},
        {"neg negative", followedUnary<UnaryOp::Negate, selfType>},
        {"abs absolute", followedUnary<UnaryOp::Abs, partType>},
        {"floor", followedUnary<UnaryOp::Floor, selfType>},
        {"ceil", followedUnary<UnaryOp::Ceil, selfType>},
        {"trunc fix", followedUnary<UnaryOp::Trunc, selfType>},
        {"round", ifTakes("decimals", unary(selfType), followedUnary<UnaryOp::Round, selfType>)},
        {"sqrt", followedUnary<UnaryOp::Sqrt, selfFloat>},
        {"reciprocal", followedUnary<UnaryOp::Reciprocal, selfFloat>},
        {"bitwise_not", followedUnary<UnaryOp::Not, selfType>},
        {"logical_not", logicalNot},

        {"add", typed(promoted<>, scaledSum<Add>)},
        {"sub subtract", typed(promoted<>, scaledSum<Subtract>)},
        {"rsub", typed(promoted<>, scaledSum<Subtract, 1, 0>)},
        {"mul multiply", binary<Multiply>()},
        {"div divide true_divide", typed(quotientType, divide)},
        {"floor_divide", binary<FloorDivide>()},
        {"remainder", binary<Remainder>()},
        {"fmod", binary<Fmod>()},
        {"pow", binary<Power>()},
        {"minimum fmin", binary<Min>()},
        {"maximum fmax", binary<Max>()},
        {"eq", binary<Equal>()},
        {"ne not_equal", binary<NotEqual>()},
        {"lt less", binary<Less>()},
        {"le less_equal", binary<LessEqual>()},
        {"gt greater", binary<Greater>()},
        {"ge greater_equal", binary<GreaterEqual>()},
        {"bitwise_and __and__ __iand__", binary<And>()},
        {"bitwise_or __or__ __ior__", binary<Or>()},
        {"bitwise_xor __xor__ __ixor__", binary<Xor>()},
        {"logical_and", binary<And, kBool>()},
        {"logical_or", binary<Or, kBool>()},
        {"logical_xor", binary<Xor, kBool>()},
        {"bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ __ilshift__ __irshift__ "
         "gcd lcm hypot nextafter heaviside logaddexp logaddexp2 igamma igammac special_gammainc "
         "special_gammaincc _add_relu",
         broadcasting(promoted<>)},
        {"atan2 arctan2 copysign xlogy special_xlogy special_xlog1py special_zeta "
         "special_chebyshev_polynomial_t special_chebyshev_polynomial_u "
         "special_chebyshev_polynomial_v special_chebyshev_polynomial_w "
         "special_shifted_chebyshev_polynomial_t special_shifted_chebyshev_polynomial_u "
         "special_shifted_chebyshev_polynomial_v special_shifted_chebyshev_polynomial_w "
         "special_hermite_polynomial_h special_hermite_polynomial_he "
         "special_laguerre_polynomial_l special_legendre_polynomial_p",
         broadcasting(promotedFloat<>)},
        {"float_power", broadcasting(floatPowerType)},
        {"ldexp", returns(ldexpType, broadcastOperands)},
        {"isclose", returns(kBool, broadcastOperands)},
        {"complex polar", broadcasting(selfComplex)},
        {"addcmul addcdiv", broadcasting(promoted<3>)},
        {"lerp", broadcasting(promoted<>)},
        {"clamp clip clamp_min clamp_max", typed(promoted<3>, clamp)},
        {"where", ifTakes("other", typed(whereType, where), likeOperator("aten::nonzero_numpy"))},
        {"masked_fill", typed(selfType, maskedFill)},
        {"prelu", returns(selfType, prelu, Memory::LikeOperands)},
        {"_prelu_kernel", broadcasting(selfType)},
        {"glu", returns(selfType, glu, Memory::LikeOperandsInBuffer)},
    });

}  // namespace
}  // namespace shapeprop::aten
