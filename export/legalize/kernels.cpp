// Ways round the gaps and faults of ONNX Runtime 1.26's CPU kernels.

#include <cmath>
#include <numbers>

#include "csrc/shape/kernels/contents.h"
#include "export/legalize/legalize.h"
#include "export/lower/provenance.h"

namespace shapeprop::onnx_side {
namespace {

/// From here on it has no kernel for the random operators, but for `Dropout`.
constexpr int64_t kLacksRandom = 22;

/// Its extremes of int64 are wrong beyond 32 bits. What follows from sizes stays within them.
bool mayBeLarge(const Tensor& x) {
  return x && x.dtype() == DType::Int64 && !knownIntegers(x.fact()) && !x.fact().extremes;
}

Tensor choose(std::string_view op, const Tensor& a, const Tensor& b) {
  return b ? where(op == "Max" ? a < b : a > b, b, a) : a;
}

Tensor reduceByPosition(const Draft& draft) {
  Tensor x = draft.inputs[0];
  const Tensor given = operandOf(draft, 1);
  const Axes axes =
      given ? constantsOf(knownIntegers(given.fact()).value()).value() : allAxes(x.rank());
  for (const int64_t axis : axes) {
    const Tensor position =
        x.emitter().op(draft.op == "ReduceMax" ? "ArgMax" : "ArgMin", {x}, {{"axis", axis}});
    x = x.emitter().op("GatherElements", {x, position}, {{"axis", axis}});
  }
  return settingOf<int64_t>(draft, "keepdims", 1) != 0 ? x : x.squeeze(axes);
}

/// From 24 fair bits for each element.
Tensor uniformLike(const Tensor& x) {
  constexpr int64_t kBits = 24;
  Emitter& emit = x.emitter();
  const Tensor ones =
      emit.full(emit.concat({x.shape(), emit.size(kBits)}, 0), emit.constant(1, DType::Float32));
  // What is kept is doubled.
  const Tensor bits = emit.op("Dropout", {ones, ones.like(0.5), emit.constant(1, DType::Bool)});
  std::vector<double> weights;
  for (int bit = 0; bit < kBits; ++bit) weights.push_back(std::ldexp(1, -2 - bit));
  return (bits * emit.floats(weights)).reduce("ReduceSum", {-1}, false);
}

Tensor normalLike(const Tensor& x) {
  return (-2 * (1 - uniformLike(x)).apply("Log")).apply("Sqrt") *
         (2 * std::numbers::pi * uniformLike(x)).apply("Cos");
}

/// It rejects an integer divisor of 0 even where there is nothing to divide.
bool mayDivideNothingByZero(const Tensor& x, const Tensor& divisor) {
  if (!isInteger(x.dtype()) || !x.fact().shape || !mayBeZero(product(x.dims()))) return false;
  const Fact number = soleElement(divisor.fact());
  return !number.is(Fact::Kind::Int) ||
         (!number.integer().constant() && mayBeZero(number.integer()));
}

/// It crashes on a batch of empty images, but not on an empty batch.
Tensor normalizeNothingIfEmpty(const Draft& draft, Expr area) {
  const Tensor x = draft.inputs[0];
  Draft safe = draft;
  safe.inputs[0] = x.slice(0, 0, x.dim(0) * min(area, 1));
  safe.result.reset();
  return x.emitter().emitLegal(safe)[0].reshape(x.dims());
}

}  // namespace

std::optional<Tensors> avoidFaultyKernel(Emitter& emit, Draft& draft) {
  const Tensor x = operandOf(draft, 0);
  const std::string_view op = draft.op;
  if ((op == "Max" || op == "Min" || op == "Clip") &&
      std::ranges::any_of(draft.inputs, mayBeLarge)) {
    return Tensors{op == "Clip"
                       ? choose("Min", choose("Max", x, operandOf(draft, 1)), operandOf(draft, 2))
                       : choose(op, x, draft.inputs[1])};
  }
  if ((op == "Mod" || op == "Div") && mayDivideNothingByZero(x, draft.inputs[1])) {
    Tensor& divisor = draft.inputs[1];
    divisor = divisor + equal(divisor, 0).to(divisor.dtype());
  }
  if (op == "InstanceNormalization" && x.fact().shape && bitWidth(x.dtype()) <= 32 &&
      x.dtype() != DType::BFloat16) {
    const Expr area = product(subDims(x.dims(), 2));
    if (!ge(area, 1).isTrue()) return Tensors{normalizeNothingIfEmpty(draft, area)};
  }
  if (op.starts_with("Random") && emit.opset() >= kLacksRandom) {
    return Tensors{(op == "RandomNormalLike" ? normalLike(x) : uniformLike(x)).to(x.dtype())};
  }
  if ((op == "ReduceMax" || op == "ReduceMin") && mayBeLarge(x) && x.fact().shape)
    return Tensors{reduceByPosition(draft)};
  return std::nullopt;
}

}  // namespace shapeprop::onnx_side
