// ONNX Runtime 1.26 fuses some patterns without checking all that the fusion needs. A node that
// changes no value keeps such a pattern from matching.

#include "csrc/shape/kernels/contents.h"
#include "export/legalize/legalize.h"
#include "export/lower/provenance.h"

namespace shapeprop::onnx_side {
namespace {

/// `x` before the nodes that a fusion looks through, or that an earlier rewrite may remove.
Tensor sourceOf(Tensor x) {
  static const std::set<std::string_view> kTransparent{
      "Cast", "Identity", "Dropout", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Expand"};
  for (const GraphNode* node = nullptr;
       x && (node = x.emitter().producer(x)) != nullptr && kTransparent.contains(node->op);) {
    x = Tensor(x.emitter(), node->inputs[0]);
  }
  return x;
}

Tensor behindBarrier(const Tensor& x) { return x.apply("Sum"); }

/// A `Gather` of a `Range` becomes a `Slice`, which takes a negative end for one from the back.
bool isRangeThroughZero(const Tensor& indices) {
  const Maker range(sourceOf(indices), "Range");
  const auto isNatural = [](const Tensor& end) {
    const Fact number = soleElement(end.fact());
    return number.is(Fact::Kind::Int) && ge(number.integer(), 0).isTrue();
  };
  return range && !(isNatural(range[0]) && isNatural(range[1]));
}

bool movesBatchInward(const Tensor& x) {
  const Maker cast(x, "Cast");
  const Maker transpose(cast ? cast[0] : x, "Transpose");
  return transpose && isFloating(x.dtype()) && x.rank() > 2 &&
         transpose.attribute("perm")->integers[0] != 0;
}

/// Whether it keeps its dims, and takes some last ones. Their number, or else 0.
int64_t lastAxesOf(const Maker& mean) {
  const Attribute* keeps = mean.attribute("keepdims");
  const Attribute* listed = mean.attribute("axes");
  const auto given = mean[1] ? knownIntegers(mean[1].fact()) : std::nullopt;
  Axes axes = listed != nullptr ? Axes(listed->integers.begin(), listed->integers.end())
              : given           ? constantsOf(*given).value_or(Axes())
                                : Axes();
  if (!mean[0].fact().shape || (keeps != nullptr && keeps->integer == 0)) return 0;
  for (int64_t& axis : axes) axis = mean[0].axis(axis);
  const int64_t count = std::ssize(axes);
  return count > 0 && std::ranges::min(axes) == mean[0].rank() - count ? count : 0;
}

/// Whether the root of `sum` may be fused into a layer norm or an RMS norm that computes something
/// else. Those square, have one float32 epsilon, and lose digits to a large mean.
bool resemblesNorm(const Tensor& sum) {
  const Maker add(sourceOf(sum), "Add");
  const Maker first(sourceOf(add[0]), "ReduceMean");
  const Maker mean = first ? first : Maker(sourceOf(add[1]), "ReduceMean");
  const Maker power(sourceOf(mean[0]), "Pow");
  if (!power) return false;
  if (!first || numberIn(power[1]) != 2 || !numberIn(add[1]) || add[1].rank() > mean[0].rank() ||
      add[1].dtype() != DType::Float32 || lastAxesOf(mean) == 0) {
    return true;
  }
  const Maker difference(sourceOf(power[0]), "Sub");
  const Maker centre(sourceOf(difference[1]), "ReduceMean");
  if (centre && (lastAxesOf(centre) != lastAxesOf(mean) || centre[0].id() != difference[0].id() ||
                 carriesRawValues(centre[0]))) {
    return true;
  }
  const Maker cast(centre ? centre[0] : power[0], "Cast");
  return cast && cast[0].dtype() != DType::Float16 && cast[0].dtype() != DType::BFloat16;
}

}  // namespace

void avoidFaultyFusion(Draft& draft) {
  if (draft.inputs.empty()) return;
  Tensor& x = draft.inputs[0];
  // A pool would take the zeros for padding of its own, which a maximum ignores.
  if ((draft.op == "MaxPool" || draft.op == "AveragePool") && Maker(sourceOf(x), "Pad"))
    x = behindBarrier(x);
  if (draft.op == "Sqrt" && x.fact().shape && resemblesNorm(x)) x = behindBarrier(x);
  // These would become operators that it has, or that do not crash, only in float32.
  if (draft.op == "Sigmoid" && x.dtype() == DType::Float64) x = behindBarrier(x);
  for (Tensor& operand : draft.inputs) {
    if (draft.op == "MatMul" && operand.dtype() != DType::Float32 && movesBatchInward(operand))
      operand = behindBarrier(operand);
  }
  if (draft.op == "Gather" && isRangeThroughZero(draft.inputs[1])) {
    Tensor& indices = draft.inputs[1];
    indices = indices.apply("Neg").apply("Neg");
  }
}

}  // namespace shapeprop::onnx_side
