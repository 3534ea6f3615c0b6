// The elementary functions that ONNX Runtime 1.26 has only in float32, from those that it has in
// float64.

#include <cmath>
#include <numbers>

#include "export/legalize/legalize.h"

namespace shapeprop::onnx_side {
namespace {

using std::numbers::pi;

/// Its square is still finite.
constexpr double kHuge = 1e150;

Tensor withSignOf(const Tensor& magnitude, const Tensor& x) {
  return where(x < 0, magnitude.apply("Neg"), magnitude);
}

Tensor logOfOnePlus(const Tensor& x) {
  const Tensor sum = x + 1;
  const Tensor logarithm = sum.apply("Log");
  return where(x.apply("Abs") < 0.5, logarithm - (sum - 1 - x) / sum, logarithm);
}

/// The float32 angle, and the tangent of what it lacks.
Tensor arcTangent(const Tensor& x) {
  const Tensor bounded = where(x > kHuge, kHuge, where(x < -kHuge, -kHuge, x));
  const Tensor rough = x.to(DType::Float32).apply("Atan").to(DType::Float64);
  const Tensor sine = rough.apply("Sin");
  const Tensor cosine = rough.apply("Cos");
  return rough + (bounded * cosine - sine) / (cosine + bounded * sine);
}

Tensor hyperbolicCosine(const Tensor& x) {
  // The whole exponential would overflow before the result does.
  const Tensor root = (x.apply("Abs") / 2).apply("Exp");
  return root * (root / 2) + 0.5 / root / root;
}

Tensor areaSine(const Tensor& x) {
  const Tensor a = x.apply("Abs");
  const Tensor usual = logOfOnePlus(a + a * a / (1 + (1 + a * a).apply("Sqrt")));
  return withSignOf(where(a > kHuge, a.apply("Log") + std::numbers::ln2, usual), x);
}

/// Taylor's series near 0. Elsewhere the complement, as a midpoint rule and its pole's residue.
Tensor errorFunction(const Tensor& x) {
  constexpr int kTerms = 12;
  const Tensor a = x.apply("Abs");
  const Tensor square = a * a;
  Tensor series = x.like(0);
  Tensor rule = x.like(0);
  for (int n = kTerms - 1; n >= 0; --n) {
    series = 1.0 / (2 * n + 1) - series * square / (n + 1.0);
    const double node = std::pow((n + 0.5) / 2, 2);
    rule = rule + std::exp(-node) / (node / a + a);
  }
  const Tensor complement =
      rule * square.apply("Neg").apply("Exp") / pi + 2 / (1 + (a * (4 * pi)).apply("Exp"));
  return where(a < 0.5, x * series * (2 * std::numbers::inv_sqrtpi), withSignOf(1 - complement, x));
}

Tensor exponentialUnit(const Tensor& x, double alpha) {
  return where(x > 0, x, (x.apply("Exp") - 1) * alpha);
}

Tensor spatialReduction(std::string_view op, const Tensor& x) {
  Axes axes = allAxes(x.rank());
  axes.erase(axes.begin(), axes.begin() + 2);
  return x.reduce(op, axes, true);
}

}  // namespace

Tensor spellOutInFloat64(const Draft& draft) {
  const Tensor x = operandOf(draft, 0);
  if (!x || x.dtype() != DType::Float64) return {};
  const std::string_view op = draft.op;
  if (op == "Cos") return (x + pi / 2).apply("Sin");
  if (op == "Tan") return x.apply("Sin") / x.apply("Cos");
  if (op == "Atan") return arcTangent(x);
  if (op == "Asin") return arcTangent(x / ((1 - x) * (1 + x)).apply("Sqrt"));
  if (op == "Acos") return 2 * arcTangent(((1 - x) / (1 + x)).apply("Sqrt"));
  if (op == "Cosh") return hyperbolicCosine(x);
  if (op == "Sinh") return x.apply("Tanh") * hyperbolicCosine(x);
  if (op == "Asinh") return areaSine(x);
  if (op == "Acosh") return logOfOnePlus(x - 1 + (x - 1).apply("Sqrt") * (x + 1).apply("Sqrt"));
  if (op == "Atanh") return (logOfOnePlus(x) - logOfOnePlus(x.apply("Neg"))) / 2;
  if (op == "Erf") return errorFunction(x);
  if (op == "Softplus")
    return binary("Max", x, 0) + logOfOnePlus(x.apply("Abs").apply("Neg").apply("Exp"));
  if (op == "Mish") return x * x.apply("Softplus").apply("Tanh");
  if (op == "Elu") return exponentialUnit(x, settingOf(draft, "alpha", 1.0));
  if (op == "Selu") return exponentialUnit(x, 1.6732632423543772) * 1.0507009873554805;
  if (op == "HardSigmoid") {
    const Tensor line = x * settingOf(draft, "alpha", 0.2) + 0.5;
    return where(line < 0, 0, where(line > 1, 1, line));
  }
  if (op == "HardSwish") return x * x.emitter().op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}});
  if (op == "GlobalAveragePool") return spatialReduction("ReduceMean", x);
  if (op == "GlobalMaxPool") return spatialReduction("ReduceMax", x);
  return {};
}

}  // namespace shapeprop::onnx_side
