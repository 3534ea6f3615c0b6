// Reductions and scans.

#include <algorithm>
#include <cmath>

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

/// None stand for all of them.
Axes axesOf(const aten::Call& op) { return op.given("dim") ? op.axes("dim") : Axes(); }

Tensor reduceAsAsked(Op op, const Tensor& x, std::string_view type) {
  return x.reduce(type, axesOf(op), op.flag("keepdim"));
}

Lowering reduction(std::string_view type) {
  return [=](Op op) { return reduceAsAsked(op, op.promoted(0), type); };
}

Expr countOf(const Tensor& x, const Axes& axes) {
  if (axes.empty() || x.rank() == 0) return product(x.dims());
  Expr count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return count;
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepDims) {
  if (!x.fact().shape || gt(countOf(x, axes), 0).isTrue())
    return x.reduce("ReduceMean", axes, keepDims);
  // ONNX Runtime gives 0 for the mean of nothing, and torch NaN.
  const Tensor wide = x.to(promote(x.dtype(), DType::Float32));
  return (wide.reduce("ReduceSum", axes, keepDims) /
          x.emitter().scalar(countOf(x, axes), wide.dtype()))
      .to(x.dtype());
}

Tensor variance(Op op) {
  const Tensor x = op.input(0, promote(op.type(), DType::Float32));
  const Tensor centred = x - mean(x, axesOf(op), true);
  const Tensor squares = reduceAsAsked(op, centred * centred, "ReduceSum");
  const Tensor correction = op.given("correction")
                                ? op.input("correction", x.dtype())
                                : x.like(!op.takes("unbiased") || op.flag("unbiased") ? 1 : 0);
  return squares / binary("Max", op.emit.scalar(countOf(x, axesOf(op)), x.dtype()) - correction, 0);
}

Results spread(Op op) {
  const Tensor value =
      op.name().starts_with("aten::std") ? variance(op).apply("Sqrt") : variance(op);
  if (op.resultCount() == 1) return value;
  return Tensors{value, mean(op.input(0), axesOf(op), op.flag("keepdim"))};
}

/// ONNX Runtime may pass over a NaN, where torch gives it. Absent if there can be none.
Tensor nanIfAny(Op op, const Tensor& x) {
  return isFloating(x.dtype()) ? reduceAsAsked(op, x.apply("Abs"), "ReduceSum") : Tensor();
}

Tensor extreme(Op op, const Tensor& x, std::string_view type) {
  const Tensor found = reduceAsAsked(op, x, type);
  const Tensor probe = nanIfAny(op, x);
  return probe ? where(probe.apply("IsNaN"), probe, found) : found;
}

Results vectorNorm(Op op) {
  const char* name = op.takes("ord") ? "ord" : "p";
  const double order = op.given(name) ? op.number(name) : 2;
  const Tensor x = op.promoted(0);
  if (order == 2) return reduceAsAsked(op, x, "ReduceL2");
  if (order == 1) return reduceAsAsked(op, x, "ReduceL1");
  if (order == 0) return reduceAsAsked(op, x.to(DType::Bool).to(x.dtype()), "ReduceSum");
  if (std::isinf(order)) return extreme(op, x.apply("Abs"), order > 0 ? "ReduceMax" : "ReduceMin");
  return binary("Pow", reduceAsAsked(op, binary("Pow", x.apply("Abs"), order), "ReduceSum"),
                1 / order);
}

Results logSumExp(Op op) {
  const Tensor x = op.promoted(0);
  const Tensor largest = x.reduce("ReduceMax", axesOf(op), true);
  const Tensor shift =
      where(largest.apply("Abs") < std::numeric_limits<double>::infinity(), largest, 0);
  const Tensor total = reduceAsAsked(op, (x - shift).apply("Exp"), "ReduceSum");
  return total.apply("Log") + shift.reshape(total.dims());
}

/// Counts, since the least or the greatest of no bools is not defined.
Lowering quantifier(bool isAll) {
  return [=](Op op) {
    const Tensor holds = op.input(0, DType::Bool);
    if (op.given("dim") && op.axes("dim").empty()) return holds;
    const Tensor count = reduceAsAsked(op, (isAll ? ~holds : holds).to(DType::Int64), "ReduceSum");
    return isAll ? equal(count, 0) : count > 0;
  };
}

Lowering extremeOfAll(std::string_view type) {
  return [=](Op op) { return extreme(op, op.promoted(0), type); };
}

Tensor locate(Op op, const Tensor& x, std::string_view type, size_t result) {
  if (op.given("dim") && x.fact().shape != Dims()) {
    const int64_t axis = x.axis(op.constant("dim"));
    // ONNX Runtime ignores a negative axis of an empty tensor.
    if (axis < 0) throw Undecidable("its axis is not known");
    const Settings settings{{"axis", axis}, {"keepdims", op.flag("keepdim")}};
    return x.reduceWith([&](const Tensor& each) { return op.emit.op(type, {each}, settings); },
                        op.flag("keepdim"));
  }
  const Tensor position = op.emit.op(type, {x.reshape(op.emit.size(-1))}, {{"keepdims", 0}});
  return position.reshape(op.result(result).tensor().dims());
}

Tensor positionOfExtreme(Op op, std::string_view type, size_t result = 0) {
  const Tensor x = op.input(0);
  const Tensor probe = nanIfAny(op, x);
  const Tensor found = locate(op, x, type, result);
  return probe ? where(probe.apply("IsNaN"),
                       locate(op, x.apply("IsNaN").to(DType::Float32), "ArgMax", result), found)
               : found;
}

Lowering extremeAndPosition(std::string_view reduce, std::string_view locate) {
  return [=](Op op) {
    return Tensors{extreme(op, op.input(0), reduce),
                   op.isUsed(1) ? positionOfExtreme(op, locate, 1) : Tensor()};
  };
}

Results cumulativeSum(Op op) {
  const Tensor x = op.promoted(0);
  if (x.fact().shape == Dims()) return x;
  return binary("CumSum", x, op.emit.scalar(Expr(x.axis(op.constant("dim"))), DType::Int64));
}

const Lowerings kReductions{
    aten::Operands::Tensors,
    {
        {"sum", reduction("ReduceSum")},
        {"prod", reduction("ReduceProd")},
        {"mean", [](Op op) { return mean(op.promoted(0), axesOf(op), op.flag("keepdim")); }},
        {"amax max", extremeOfAll("ReduceMax")},
        {"amin min", extremeOfAll("ReduceMin")},
        {"aminmax",
         [](Op op) {
           return Tensors{extreme(op, op.input(0), "ReduceMin"),
                          extreme(op, op.input(0), "ReduceMax")};
         }},
        {"max.dim", extremeAndPosition("ReduceMax", "ArgMax")},
        {"min.dim", extremeAndPosition("ReduceMin", "ArgMin")},
        {"argmax", [](Op op) { return positionOfExtreme(op, "ArgMax"); }},
        {"argmin", [](Op op) { return positionOfExtreme(op, "ArgMin"); }},
        {"all", quantifier(true)},
        {"any", quantifier(false)},
        {"count_nonzero",
         [](Op op) {
           return reduceAsAsked(op, op.input(0, DType::Bool).to(DType::Int64), "ReduceSum");
         }},
        {"var std var_mean std_mean", spread, always},
        {"linalg_vector_norm norm frobenius_norm", vectorNorm},
        {"logsumexp special_logsumexp", logSumExp},
        {"cumsum", cumulativeSum},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
