// Nearest-neighbour resizing. torch multiplies a position by a step, and ONNX Runtime divides it by
// a scale. Where the result is a whole number, their roundings may pick different neighbours.

#include <cmath>

#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

using aten::Call;

constexpr const char* kSource = R"python(
def nearest(x: Tensor, sizes: Optional[List[int]], factors: Optional[List[float]], offset: float):
    olds = x.size()[2:]
    news = olds if sizes is None else sizes
    if factors is not None:
        news = [int(olds[axis] * factors[axis]) for axis in range(len(olds))]
    for axis, old in enumerate(olds):
        new = news[axis]
        step = torch.full([1], old, dtype=6) / new
        if factors is not None:
            by_factor = torch.full([1], 1 / factors[axis], dtype=6)
            # The kernel for small images ignores a factor that keeps or doubles the size.
            ignores = (step == 1).logical_or(step == 0.5).logical_and(torch.full([1], news[0] + news[-1], dtype=4) <= 128)
            step = torch.where(ignores, step, by_factor) if len(olds) == 2 and offset == 0 else by_factor
        x = x.index_select(2 + axis, ((torch.arange(new) + offset) * step).to(4).clamp_max(old - 1))
    return x
)python";

/// Whether both give the exact quotient: torch's step must not be rounded down.
bool isPlain(double factor) {
  int exponent = 0;
  return std::frexp(factor, &exponent) == 0.5 ||
         (std::fmod(factor, 0.5) == 0 && factor * static_cast<float>(1 / factor) >= 1);
}

bool agreeEverywhere(int64_t from, int64_t to) {
  const float step = static_cast<float>(from) / static_cast<float>(to);
  const float scale = static_cast<float>(to) / static_cast<float>(from);
  for (int64_t i = 0; i < to; ++i) {
    const auto place = static_cast<float>(i);
    if (std::floor(place * step) != std::floor(place / scale)) return false;
  }
  return true;
}

bool agree(Expr from, Expr to) {
  constexpr int64_t kMaxRatio = 64;
  if (from.isConstant() && to.isConstant()) return agreeEverywhere(from.value(), to.value());
  // A pyramid undoes a halving, which leaves no other position near a whole number.
  if (from == 1 || to == 1 || (ge(to, from * 2 - 1) && le(to, from * 2)).isTrue()) return true;
  for (int64_t ratio = 1; ratio <= kMaxRatio; ++ratio) {
    const auto factor = static_cast<double>(ratio);
    if ((to == from * ratio && isPlain(factor)) || (from == to * ratio && isPlain(1 / factor)))
      return true;
  }
  return false;
}

bool suitsResize(const Rewrite& rewrite) {
  const Call& call = rewrite.call;
  if (call.given("scale_factors")) {
    return std::ranges::all_of(call["scale_factors"].items(), [](const Fact& factor) {
      return isPlain(factor.real().constant().value_or(NAN));
    });
  }
  const Dims& from = call.dims(0);
  const Dims& to = rewrite.result().tensor().dims();
  for (size_t axis = 2; axis < from.size(); ++axis) {
    if (!agree(from[axis].simplified(), to[axis].simplified())) return false;
  }
  return true;
}

}  // namespace

Values substituteNearest(const Rewrite& rewrite) {
  const Call& call = rewrite.call;
  const bool isCentred = call.name().starts_with("aten::_upsample_nearest_exact");
  if (!isCentred && !call.name().starts_with("aten::upsample_nearest")) return {};
  // The other overloads take a size and, apart, a scale for each axis.
  const bool statesOne =
      call.overload() == "vec" || std::ranges::all_of(call.arguments().subspan(2), &Fact::isNone);
  if (!statesOne || (!isCentred && suitsResize(rewrite))) return {};
  static Templates templates(kSource);
  Values arguments = rewrite.node->inputs().slice(0, 3).vec();
  arguments.push_back(rewrite.graph().insertConstant(isCentred ? 0.5 : 0.0));
  return templates.insert(rewrite.graph(), "nearest", arguments);
}

}  // namespace shapeprop
