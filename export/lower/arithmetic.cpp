// Elementwise arithmetic, comparisons and logic.

#include "export/lower/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "csrc/shape/kernels/contents.h"
#include "export/lower/fusions.h"
#include "passes/rules/types.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool isAtLeast(const Tensor& x, int64_t least) {
  const Fact only = soleElement(x.fact());
  if (only.is(Fact::Kind::Int)) return ge(only.integer(), least).isTrue();
  return (x.fact().extremes && ge(x.fact().extremes->least, least).isTrue()) ||
         (least <= 0 && isUnsigned(x.dtype()));
}

/// torch computes on half floats in float32, where a number may fit that they cannot hold.
DType computeType(Op op) {
  const auto isLargeOrSmall = [&](int position) {
    const Fact number = convert(
        op[position].isTensor() ? soleElement(op.tensor(position)) : op[position], DType::Float64);
    if (!number.is(Fact::Kind::Float)) return false;
    const double size = std::abs(number.real().constant().value_or(kInfinity));
    return size > 65504 || (size < 6.2e-5 && size > 0);
  };
  const bool needsWider = op.type() == DType::Float16 && (isLargeOrSmall(0) || isLargeOrSmall(1));
  return needsWider ? DType::Float32 : op.type();
}

Tensor scaled(Op op, int position) {
  const Tensor x = op.input(position, computeType(op));
  return op.isDefault("alpha", 1) ? x : x * op.input("alpha", x.dtype());
}

Results divide(Op op) {
  const Tensor a = op.input(0, computeType(op));
  const Tensor b = op.input(1, computeType(op));
  if (!op.given("rounding_mode")) return a / b;
  return op.text("rounding_mode") == "floor" ? floorDivide(a, b) : truncate(a / b);
}

Results power(Op op) {
  const Tensor base = op.promoted(0);
  if (op[1].isNumber() && op.isDefault(1, 0.5)) return base.apply("Sqrt");
  if (isFloating(op.type())) return binary("Pow", base, op.promoted(1));
  // ONNX Runtime raises integers through doubles, which lose their last digits.
  const auto exponent = op[1].is(Fact::Kind::Int) ? op.integer(1).constant() : std::nullopt;
  if (!exponent || *exponent < 1) {
    // To a negative power torch raises 0 as it does 2, which gives 0.
    const Tensor power = op.promoted(1).to(promote(op.type(), DType::Int32));
    return binary("Pow", where(power < 0, where(equal(base, 0), 2, base), base), power);
  }
  Tensor result;
  Tensor square = base;
  for (int64_t rest = *exponent; rest > 0; rest /= 2, square = square * square) {
    if (rest % 2 == 1) result = result ? result * square : square;
  }
  return result;
}

Results clamp(Op op) {
  Tensor x = op.promoted(0);
  const Tensor least = op.promoted("min");
  const Tensor greatest = op.promoted("max");
  const auto isScalar = [](const Tensor& bound) { return !bound || bound.fact().shape == Dims(); };
  // An absent bound of `Clip` is the largest finite number, which would not let infinity through.
  const auto orInfinity = [&](const Tensor& bound, double sign) {
    return bound || !isFloating(x.dtype()) ? bound : x.like(sign * kInfinity);
  };
  if (isScalar(least) && isScalar(greatest)) {
    return op.emit.op("Clip", {x, orInfinity(least, -1), orInfinity(greatest, 1)});
  }
  if (least) x = binary("Max", x, least);
  return greatest ? binary("Min", x, greatest) : x;
}

/// Leaves integers as they are.
Lowering rounding(std::string_view type) {
  return [=](Op op) { return isFloating(op.type()) ? op.input(0).apply(type) : op.input(0); };
}

Lowering logical(std::string_view type) {
  return [=](Op op) { return binary(type, op.input(0, DType::Bool), op.input(1, DType::Bool)); };
}

Results negation(Op op) {
  const Tensor x = op.input(0);
  if (x.dtype() == DType::Bool) return ~x;
  return isUnsigned(x.dtype()) ? -1 - x.to(DType::Int64) : -1 - x;
}

Tensor isNan(const Tensor& x) { return isFloating(x.dtype()) ? x.apply("IsNaN") : x < x; }
/// ONNX Runtime gives 1 for NaN. A GELU keeps its pattern, since it multiplies by the NaN anyway.
Results errorFunction(Op op) {
  const Tensor x = op.promoted(0);
  const GraphNode* maker = op.emit.producer(x);
  const Fact divisor = maker != nullptr && maker->is("Div")
                           ? soleElement(Tensor(op.emit, maker->inputs[1]).fact())
                           : Fact();
  const bool isOfGelu =
      divisor.is(Fact::Kind::Float) &&
      std::abs(divisor.real().constant().value_or(0) - std::numbers::sqrt2) < 1e-4;
  return isOfGelu ? x.apply("Erf") : where(isNan(x), x, x.apply("Erf"));
}

Tensor isInfinite(const Tensor& x) {
  return isFloating(x.dtype()) ? equal(x.apply("Abs"), kInfinity) : x < x;
}

Results nanToNumber(Op op) {
  const Tensor x = op.input(0);
  if (!isFloating(x.dtype())) return x;
  const double largest = x.dtype() == DType::Float64    ? std::numeric_limits<double>::max()
                         : x.dtype() == DType::Float16  ? 65504
                         : x.dtype() == DType::BFloat16 ? 3.3895313892515355e38
                                                        : std::numeric_limits<float>::max();
  const auto orElse = [&](const char* name, double number) {
    return op.given(name) ? op.promoted(name) : x.like(number);
  };
  const Tensor finite = where(equal(x, kInfinity), orElse("posinf", largest),
                              where(equal(x, -kInfinity), orElse("neginf", -largest), x));
  return where(isNan(x), orElse("nan", 0), finite);
}

Results interpolate(Op op) {
  const Tensor start = op.promoted(0);
  const Tensor end = op.promoted(1);
  const Tensor weight = op.promoted(2);
  return where(weight < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight));
}

const Lowerings kArithmetic{
    aten::Operands::Tensors,
    {
        {"add", [](Op op) { return fused(op.input(0, computeType(op)) + scaled(op, 1)); }},
        {"sub subtract", [](Op op) { return op.input(0, computeType(op)) - scaled(op, 1); }},
        {"rsub", [](Op op) { return op.input(1, computeType(op)) - scaled(op, 0); }},
        {"mul multiply",
         [](Op op) { return fused(op.input(0, computeType(op)) * op.input(1, computeType(op))); }},
        {"div divide true_divide", divide},
        {"floor_divide", [](Op op) { return floorDivide(op.promoted(0), op.promoted(1)); }},
        {"remainder", [](Op op) { return remainder(op.promoted(0), op.promoted(1)); }},
        {"fmod", [](Op op) { return truncatedRemainder(op.promoted(0), op.promoted(1)); }},
        {"pow", power},
        {"square", [](Op op) { return op.promoted(0) * op.promoted(0); }},
        {"maximum max.other", binary("Max")},
        {"minimum min.other", binary("Min")},
        {"clamp clip clamp_min clamp_max", clamp},
        {"addcmul",
         [](Op op) {
           return op.promoted(0) + op.promoted(1) * op.promoted(2) * op.promoted("value");
         }},
        {"lerp", interpolate},
        {"neg negative", unary("Neg")},
        {"abs absolute", unary("Abs")},
        {"sign", [](Op op) { return where(isNan(op.input(0)), 0, op.input(0).apply("Sign")); }},
        {"reciprocal", unary("Reciprocal")},
        {"sqrt", unary("Sqrt")},
        {"rsqrt", [](Op op) { return 1 / op.promoted(0).apply("Sqrt"); }},
        {"exp", unary("Exp")},
        {"log", unary("Log")},
        {"log2", [](Op op) { return op.promoted(0).apply("Log") / std::numbers::ln2; }},
        {"log10", [](Op op) { return op.promoted(0).apply("Log") / std::numbers::ln10; }},
        {"erf special_erf", errorFunction},
        {"sin", unary("Sin")},
        {"cos", unary("Cos")},
        {"tan", unary("Tan")},
        {"asin arcsin", unary("Asin")},
        {"acos arccos", unary("Acos")},
        {"atan arctan", unary("Atan")},
        {"sinh", unary("Sinh")},
        {"cosh", unary("Cosh")},
        {"tanh", unary("Tanh")},
        {"asinh arcsinh", unary("Asinh")},
        {"acosh arccosh", unary("Acosh")},
        {"atanh arctanh", unary("Atanh")},
        {"floor", rounding("Floor")},
        {"ceil", rounding("Ceil")},
        {"round", rounding("Round")},
        {"round.decimals",
         [](Op op) {
           const double scale = std::pow(10, std::abs(op.number("decimals")));
           const Tensor x = op.input(0);
           return op.number("decimals") < 0 ? (x / scale).apply("Round") * scale
                                            : (x * scale).apply("Round") / scale;
         }},
        {"trunc fix", [](Op op) { return truncate(op.input(0)); }},
        {"eq", comparison("Equal")},
        {"ne not_equal", comparison("Equal", true)},
        {"lt less", comparison("Less")},
        {"le less_equal", comparison("LessOrEqual")},
        {"gt greater", comparison("Greater")},
        {"ge greater_equal", comparison("GreaterOrEqual")},
        {"isnan", [](Op op) { return isNan(op.input(0)); }},
        {"isinf", [](Op op) { return isInfinite(op.input(0)); }},
        {"isfinite", [](Op op) { return ~(isNan(op.input(0)) | isInfinite(op.input(0))); }},
        {"nan_to_num", nanToNumber},
        {"logical_and", logical("And")},
        {"logical_or", logical("Or")},
        {"logical_xor", logical("Xor")},
        {"logical_not", [](Op op) { return ~op.input(0, DType::Bool); }},
        {"bitwise_and __and__", bitwise("And")},
        {"bitwise_or __or__", bitwise("Or")},
        {"bitwise_xor __xor__", bitwise("Xor")},
        {"bitwise_not", negation},
        {"where.self where.ScalarSelf where.ScalarOther where.Scalar",
         [](Op op) { return where(op.input(0, DType::Bool), op.promoted(1), op.promoted(2)); }},
        {"masked_fill",
         [](Op op) { return where(op.input(1, DType::Bool), op.promoted(2), op.input(0)); }},
    }};

}  // namespace

Tensor truncatedRemainder(const Tensor& a, const Tensor& b) {
  if (!isFloating(a.dtype())) return a - a / b * b;
  return a.emitter().op("Mod", {a, b}, {{"fmod", 1}});
}

Tensor remainder(const Tensor& a, const Tensor& b) {
  if (!isFloating(a.dtype())) return a.emitter().op("Mod", {a, b});
  const Tensor rest = truncatedRemainder(a, b);
  return where(~equal(rest, 0) & binary("Xor", rest < 0, b < 0), rest + b, rest);
}

Tensor floorDivide(const Tensor& a, const Tensor& b) {
  if (!isFloating(a.dtype())) {
    return isAtLeast(a, 0) && isAtLeast(b, 0) ? a / b : (a - remainder(a, b)) / b;
  }
  // Rounding never lifts a quotient by a whole number to the next integer; `1 // 0.1` it would.
  if (wholeNumber(soleElement(b.fact()))) return (a / b).apply("Floor");
  const Tensor exact = ((a - remainder(a, b)) / b).apply("Round");
  return where(isNan(exact), (a / b).apply("Floor"), exact);
}

Tensor truncate(const Tensor& x) {
  return isFloating(x.dtype()) ? where(x < 0, x.apply("Ceil"), x.apply("Floor")) : x;
}

DType commonType(Op op) {
  if (op[0].isTensor() || op[1].isTensor()) return aten::resultType(op.arguments().first(2));
  if (!op[0].isNumber() || !op[1].isNumber()) {
    throw Refusal("it compares values that are no numbers; compare tensors instead");
  }
  return promote(dtypeOf(op[0]), dtypeOf(op[1]));
}

Lowering comparison(std::string_view type, bool negated) {
  return [=](Op op) {
    // Where ONNX Runtime has to widen half floats itself, it drops the cast that rounded them.
    const DType common = commonType(op);
    const DType wide = isFloating(common) ? promote(common, DType::Float32) : common;
    const Tensor holds = binary(type, op.input(0, common).to(wide), op.input(1, common).to(wide));
    return negated ? ~holds : holds;
  };
}

Lowering bitwise(std::string_view type) {
  const std::string_view onIntegers = type == "And"  ? "BitwiseAnd"
                                      : type == "Or" ? "BitwiseOr"
                                                     : "BitwiseXor";
  return [=](Op op) {
    return binary(op.type() == DType::Bool ? type : onIntegers, op.promoted(0), op.promoted(1));
  };
}

Lowering unary(std::string_view type) {
  return [=](Op op) { return op.promoted(0).apply(type); };
}

Lowering binary(std::string_view type) {
  return [=](Op op) { return binary(type, op.promoted(0), op.promoted(1)); };
}

}  // namespace shapeprop::onnx_side
