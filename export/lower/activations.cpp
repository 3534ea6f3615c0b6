// Activations, softmax and dropout. Those that runtimes fuse by pattern keep the usual pattern.

#include <cmath>
#include <numbers>

#include "csrc/shape/scalar.h"
#include "export/lower/arithmetic.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

constexpr int64_t kHasGelu = 20;

Results gelu(Op op) {
  const Tensor x = op.input(0);
  const std::string& form = op.text("approximate");
  if (op.emit.opset() >= kHasGelu && x.dtype() != DType::Float64)
    return op.emit.op("Gelu", {x}, {{"approximate", form}});
  if (form == "none") return x * ((x / std::numbers::sqrt2).apply("Erf") + 1) * 0.5;
  const Tensor inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * (x * x)));
  return 0.5 * (x * (1 + inner.apply("Tanh")));
}

Results elu(Op op) {
  const Tensor x = op.input(0);
  if (op.isDefault("input_scale", 1)) {
    return op.emit.op("Elu", {x}, {{"alpha", op.number("alpha")}}) * op.number("scale");
  }
  const Tensor negative =
      ((x * op.promoted("input_scale")).apply("Exp") - 1) * op.promoted("alpha");
  return where(x > 0, x, negative) * op.promoted("scale");
}

/// ONNX Runtime fails as it fuses a `Relu` of integers or doubles with a `Clip`.
Results relu(Op op) {
  const Tensor x = op.promoted(0);
  return isFloating(x.dtype()) && x.dtype() != DType::Float64 ? x.apply("Relu")
                                                              : binary("Max", x, 0);
}

Results leakyRelu(Op op) {
  const Tensor x = op.input(0);
  const Tensor slope = op.promoted(1);
  if (!isConstant(slope.fact()) || x.dtype() == DType::Float64) return where(x > 0, x, x * slope);
  return op.emit.op("LeakyRelu", {x}, {{"alpha", op.number(1)}});
}

Results prelu(Op op) {
  const Tensor x = op.input(0);
  Dims perChannel(static_cast<size_t>(std::max<int64_t>(x.rank() - 1, 0)), 1);
  if (!perChannel.empty()) perChannel[0] = product(op.dims(1));
  return binary("PRelu", x, op.input(1).reshape(perChannel));
}

Results softplus(Op op) {
  const Tensor x = op.input(0);
  const Tensor scaled = x * op.promoted("beta");
  const Tensor smooth = scaled.apply("Softplus") / op.promoted("beta");
  // From 20 on, the two sides of the threshold are equal in float32.
  return op.isDefault("threshold", 20) ? smooth
                                       : where(scaled > op.promoted("threshold"), x, smooth);
}

Lowering softmax(std::string_view type) {
  return [=](Op op) {
    const Tensor x = op.promoted(0);
    if (x.fact().shape == Dims())
      return op.emit.op(type, {x.unsqueeze({0})}, {{"axis", 0}}).squeeze({0});
    return op.emit.op(type, {x}, {{"axis", x.axis(op.constant("dim"))}});
  };
}

Results glu(Op op) {
  const Tensor x = op.input(0);
  const int64_t axis = x.axis(op.constant("dim"));
  const Expr half = floorDiv(x.dim(axis), 2);
  const Tensors halves =
      op.emit.emit({"Split", {x, op.emit.shape({half, half})}, {{"axis", axis}}, 2});
  return halves[0] * halves[1].apply("Sigmoid");
}

Results celu(Op op) {
  const Tensor x = op.input(0);
  const Tensor alpha = op.promoted(1);
  if (convert(op[1], DType::Float64).real().constant() > 0) return (x / alpha).apply("Elu") * alpha;
  return where(x > 0, x, ((x / alpha).apply("Exp") - 1) * alpha);
}

Results dropout(Op op) {
  if (!op.flag("train")) return op.input(0);
  if (op.isDefault("p", 1)) return op.input(0) * 0;
  return op.emit.op("Dropout",
                    {op.input(0), op.input("p", DType::Float32), op.emit.constant(1, DType::Bool)});
}

Results shrink(Op op) {
  const Tensor x = op.input(0);
  const Tensor limit = op.promoted("lambd");
  const Tensor kept = op.name() == "aten::softshrink" ? x - x.apply("Sign") * limit : x;
  return where(binary("LessOrEqual", x.apply("Abs"), limit), 0, kept);
}

const Lowerings kActivations{
    aten::Operands::Tensors,
    {
        {"relu", relu},
        {"relu6",
         [](Op op) {
           return op.emit.op("Clip", {op.input(0), op.input(0).like(0), op.input(0).like(6)});
         }},
        {"hardtanh",
         [](Op op) { return op.emit.op("Clip", {op.input(0), op.promoted(1), op.promoted(2)}); }},
        {"leaky_relu", leakyRelu},
        {"prelu", prelu},
        {"elu", elu},
        {"selu", unary("Selu")},
        {"celu", celu},
        {"gelu", gelu},
        {"sigmoid special_expit", unary("Sigmoid")},
        {"silu", [](Op op) { return op.input(0) * op.input(0).apply("Sigmoid"); }},
        {"mish", unary("Mish")},
        {"hardsigmoid",
         [](Op op) { return op.emit.op("HardSigmoid", {op.input(0)}, {{"alpha", 1.0 / 6}}); }},
        {"hardswish", unary("HardSwish")},
        {"softplus", softplus},
        {"softshrink hardshrink", shrink},
        {"glu", glu},
        {"softmax _softmax special_softmax", softmax("Softmax")},
        {"log_softmax _log_softmax special_log_softmax", softmax("LogSoftmax")},
        {"dropout", dropout},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
