// Resampling, regions and boxes.

#include <algorithm>
#include <cmath>

#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/window.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Dims scaled(Dims dims, const Axes& axes, const TensorFact& scales) {
  if (scales.shape)
    unify(product(*scales.shape), std::ssize(axes), "the counts of scales and axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Fact scale = elementAt(scales, {static_cast<int64_t>(i)});
    const Real factor = scale.is(Fact::Kind::Float) ? scale.real() : Real();
    Expr& dim = dims[normalizeAxis(axes[i], dims)];
    dim = factor.constant() == 1.0 ? dim : scaledSize(dim, factor, DType::Float32);
  }
  return asSizes(dims);
}

/// One scale for all the axes: the least or the greatest of those that `wanted` asks for.
Dims keepingAspect(const Dims& sizes, const Dims& wanted, bool notLarger) {
  const auto from = constantsOf(sizes);
  const auto to = constantsOf(wanted);
  const auto isPlain = [](int64_t size) { return Pool::kDefaultRange.contains(size); };
  if (!from || !to || from->empty() || !std::ranges::all_of(*from, isPlain) ||
      !std::ranges::all_of(*to, isPlain)) {
    return freshSizes(std::ssize(sizes));
  }
  std::vector<double> ratios;
  std::ranges::transform(*to, *from, std::back_inserter(ratios), std::divides<double>());
  const double scale = notLarger ? std::ranges::min(ratios) : std::ranges::max(ratios);
  Dims result;
  for (const int64_t size : *from) {
    const double exact = scale * static_cast<double>(size);
    // So near a tie, the precision that a runtime uses decides.
    const bool nearTie = std::abs(exact - std::floor(exact) - 0.5) <= exact * 1e-6;
    result.push_back(nearTie ? freshSize() : Expr(std::llround(exact)));
  }
  return result;
}

Fact upsample(const Call& call) {
  const Dims& dims = call.dims(0);
  if (!call.has("scales"))
    return call.shaped(scaled(dims, allAxes(std::ssize(dims)), call.tensor(1)));
  const auto factors = call.attribute("scales").reals;
  TensorFact scales(DType::Float32, Dims{std::ssize(factors)});
  scales.contents = tabulate(
      scales.dims(), [&](const Index& at) { return Real(factors[static_cast<size_t>(at[0])]); });
  return call.shaped(scaled(dims, allAxes(std::ssize(dims)), scales));
}

Fact resize(const Call& call) {
  if (call.opset() < 11) return upsample(call);
  // An empty tensor stands for an input that is left out.
  const Dims wanted = call.given(3) ? asSizes(call.integers(3)) : Dims();
  Dims dims = call.has("axes") || wanted.empty() ? call.dims(0) : call.dims(0, wanted.size());
  const Axes axes = call.has("axes") ? call.numbers("axes") : allAxes(std::ssize(dims));
  if (wanted.empty()) {
    // ONNX scales the region of interest, and ONNX Runtime the whole.
    const bool crops = call.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
    return call.shaped(scaled(dims, axes, crops ? TensorFact() : call.tensor(2)));
  }
  demand(wanted.size() == axes.size(), "each axis needs one size");
  Dims sizes = wanted;
  if (const auto policy = call.text("keep_aspect_ratio_policy", "stretch"); policy != "stretch") {
    for (size_t i = 0; i < axes.size(); ++i) sizes[i] = dims[normalizeAxis(axes[i], dims)];
    sizes = keepingAspect(sizes, wanted, policy == "not_larger");
  }
  for (size_t i = 0; i < axes.size(); ++i) dims[normalizeAxis(axes[i], dims)] = sizes[i];
  return call.shaped(dims);
}

Fact gridSample(const Call& call) {
  const Dims& grid = call.dims(1);
  return call.shaped(subDims(call.dims(0, grid.size()), 0, 2) + subDims(grid, 1, -1));
}

Fact affineGrid(const Call& call) {
  const Dims size = asSizes(call.integers(1));
  demand(size.size() == 4 || size.size() == 5, "the size must hold 4 or 5 numbers");
  return call.shaped(Dims{size[0]} + subDims(size, 2) + Dims{std::ssize(size) - 2});
}

Fact regions(const Call& call, int64_t height, int64_t width) {
  return call.shaped(asSizes({call.dims(1, 2)[0], call.dims(0, 4)[1], height, width}));
}

Fact decodeImage(const Call& call) {
  const Expr channels = call.text("pixel_format", "RGB") == "Grayscale" ? 1 : 3;
  return TensorFact(DType::UInt8, freshSizes(2) + Dims{channels});
}

const Rules imagesRules{
    {"Resize", resize},
    {"Upsample", upsample},
    {"GridSample", gridSample},
    {"AffineGrid", affineGrid},
    {"RoiAlign",
     [](const Call& call) {
       return regions(call, call.number("output_height", 1), call.number("output_width", 1));
     }},
    {"MaxRoiPool",
     [](const Call& call) {
       const Axes pooled = call.numbers("pooled_shape", 2, 1);
       return regions(call, pooled[0], pooled[1]);
     }},
    {"NonMaxSuppression",
     [](const Call& call) -> Fact {
       return TensorFact(DType::Int64, Dims{freshSize(product(call.dims(1, 3))), 3});
     }},
    {"ImageDecoder", decodeImage},
};

}  // namespace
}  // namespace shapeprop::onnx_side
