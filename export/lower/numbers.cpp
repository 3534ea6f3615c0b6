// TorchScript's own numbers, where the facts do not determine them. An int is an int64, a float a
// double, and each is a 0-d tensor.

#include <cmath>
#include <numbers>

#include "export/lower/arithmetic.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

constexpr std::string_view kConversions =
    "Int Float Bool IntImplicit FloatImplicit ScalarImplicit item";

Results conversion(Op op) { return op.promoted(0).reshape(Dims()); }

/// Sizes are kept as vectors of one element, since that is how ONNX's operators take them.
Lowering arithmetic(std::string_view type) {
  return [=](Op op) {
    const auto isSize = [&](int position) {
      return op[position].is(Fact::Kind::Int) && op.emit.knows(op.integer(position));
    };
    return isSize(0) && isSize(1)
               ? binary(type, op.emit.size(op.integer(0)), op.emit.size(op.integer(1)))
               : binary(type, op.promoted(0), op.promoted(1));
  };
}

Lowering rounding(std::string_view type) {
  return [=](Op op) { return op[0].is(Fact::Kind::Int) ? op.input(0) : op.input(0).apply(type); };
}

Lowering extremum(std::string_view ofTwo, std::string_view ofList) {
  return [=](Op op) {
    return op.size() == 2 ? binary(ofTwo, op.promoted(0), op.promoted(1))
                          : op.input(0).reduce(ofList, {}, false);
  };
}

// TorchScript rounds these two otherwise than the operators on tensors do.

Tensor floorQuotient(Op op) {
  const Tensor a = op.promoted(0);
  const Tensor b = op.promoted(1);
  return isFloating(a.dtype()) ? (a / b).apply("Floor") : floorDivide(a, b);
}

Tensor modulo(Op op) {
  const Tensor a = op.promoted(0);
  const Tensor b = op.promoted(1);
  return isFloating(a.dtype()) ? truncatedRemainder(truncatedRemainder(a, b) + b, b)
                               : remainder(a, b);
}

/// A power of the base must give its exponent exactly, since a size is often rounded from it.
Tensor logarithm(Op op, double base) {
  const Tensor x = op.promoted(0);
  const Tensor near = x.apply("Log") / std::log(base);
  return where(equal(binary("Pow", base, near.apply("Round")), x), near.apply("Round"), near);
}

Results size(Op op) {
  const Tensor shape = op.input(0).shape();
  if (op.name() == "aten::size" && op.size() == 1) return shape;
  return shape.gather(0, op.size() == 1 ? shape.like(0) : op.input(1));
}

Results rangeLength(Op op) {
  const Tensor span = op.input(0) - op.input(1);
  return binary("Max", 0 - floorDivide(span, op.input(2)), 0);
}

const Lowerings kNumbers{
    aten::Operands::Script,
    {
        {kConversions, conversion},
        {"add", arithmetic("Add")},
        {"sub", arithmetic("Sub")},
        {"mul", arithmetic("Mul")},
        {"div", binary("Div")},
        {"pow", binary("Pow")},
        {"floordiv", floorQuotient},
        {"remainder", modulo},
        {"divmod", [](Op op) { return Tensors{floorQuotient(op), modulo(op)}; }},
        {"fmod", [](Op op) { return truncatedRemainder(op.promoted(0), op.promoted(1)); }},
        {"neg", unary("Neg")},
        {"prim::abs fabs", unary("Abs")},
        {"prim::min", extremum("Min", "ReduceMin")},
        {"prim::max", extremum("Max", "ReduceMax")},
        {"floor", rounding("Floor")},
        {"ceil", rounding("Ceil")},
        {"round", rounding("Round")},
        {"sqrt", unary("Sqrt")},
        {"exp", unary("Exp")},
        {"log",
         [](Op op) {
           const Tensor natural = op.promoted(0).apply("Log");
           return op.size() == 1 ? natural : natural / op.promoted(1).apply("Log");
         }},
        {"log2", [](Op op) { return logarithm(op, 2); }},
        {"log10", [](Op op) { return logarithm(op, 10); }},
        {"log1p", [](Op op) { return (op.promoted(0) + 1).apply("Log"); }},
        {"expm1", [](Op op) { return op.promoted(0).apply("Exp") - 1; }},
        {"sin", unary("Sin")},
        {"cos", unary("Cos")},
        {"tan", unary("Tan")},
        {"isnan", [](Op op) { return op.input(0).apply("IsNaN"); }},
        {"isfinite", [](Op op) { return binary("Less", op.input(0).apply("Abs"), HUGE_VAL); }},
        {"radians", [](Op op) { return op.promoted(0) * (std::numbers::pi / 180); }},
        {"degrees", [](Op op) { return op.promoted(0) * (180 / std::numbers::pi); }},
        {"__lshift__", [](Op op) { return op.input(0) * binary("Pow", 2, op.input(1)); }},
        {"__rshift__",
         [](Op op) { return floorDivide(op.input(0), binary("Pow", 2, op.input(1))); }},
        {"asin", unary("Asin")},
        {"acos", unary("Acos")},
        {"atan", unary("Atan")},
        {"sinh", unary("Sinh")},
        {"cosh", unary("Cosh")},
        {"tanh", unary("Tanh")},
        {"asinh", unary("Asinh")},
        {"acosh", unary("Acosh")},
        {"atanh", unary("Atanh")},
        {"erf", unary("Erf")},
        {"eq", comparison("Equal")},
        {"ne", comparison("Equal", true)},
        {"lt", comparison("Less")},
        {"le", comparison("LessOrEqual")},
        {"gt", comparison("Greater")},
        {"ge", comparison("GreaterOrEqual")},
        {"__and__", bitwise("And")},
        {"__or__", bitwise("Or")},
        {"__xor__", bitwise("Xor")},
        {"__not__", [](Op op) { return ~op.input(0); }},
        {"__range_length", rangeLength},
        {"__derive_index", [](Op op) { return op.input(1) + op.input(0) * op.input(2); }},
    }};

const Lowerings kNumbersOfTensors{
    aten::Operands::Tensors,
    {
        {kConversions, conversion},
        {"size len", size},
        {"numel", [](Op op) { return op.input(0).apply("Size"); }},
        {"dim", [](Op op) { return op.input(0).apply("Shape").apply("Size"); }},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
