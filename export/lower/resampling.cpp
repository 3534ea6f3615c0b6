// Resizing and sampling images.

#include <algorithm>
#include <cmath>

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;
using Factors = std::vector<double>;

/// With a 1 for the batch and the channels. Empty if the operator is given only sizes.
Factors factorsOf(Op op) {
  Facts given;
  if (op.takes("scale_factors") && op.given("scale_factors")) given = op["scale_factors"].items();
  for (const char* name : {"scales", "scales_d", "scales_h", "scales_w"}) {
    if (op.given(name)) given.push_back(op[name]);
  }
  if (given.empty()) return {};
  Factors factors{1, 1};
  for (const Fact& factor : given) {
    if (!factor.real().constant()) throw Undecidable("a scale factor is not a constant");
    factors.push_back(*factor.real().constant());
    if (factors.back() <= 0) throw Refusal("a scale factor is not positive; give only the sizes");
  }
  if (std::ssize(factors) != op.input(0).rank())
    throw Undecidable("only some axes have a scale factor");
  return factors;
}

/// torch scales a size in double and `Resize` in float32, so 90 * 0.7 gives 62 or 63.
bool suitsResize(Expr size, double factor) {
  const auto fixed = size.constant();
  if (!fixed) return std::fmod(factor * 256, 1) == 0 && (factor <= 1 || factor >= 1.5);
  const auto scaled = static_cast<int64_t>(static_cast<double>(*fixed) * factor);
  return scaled == static_cast<int64_t>(static_cast<float>(*fixed) * static_cast<float>(factor)) &&
         (scaled != *fixed || factor == 1);
}

Tensor sizesOf(Op op) {
  if (const auto dims = op.resultDims()) return op.emit.shape(*dims);
  const Tensor x = op.input(0);
  if (op.given("output_size"))
    return op.emit.concat({op.emit.shape(subDims(x.dims(), 0, 2)), op.input("output_size")}, 0);
  return (x.shape().to(DType::Float64) * op.emit.floats(factorsOf(op), DType::Float64))
      .to(DType::Int64);
}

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

/// torch multiplies a position by a step, and ONNX Runtime divides it by a scale. Where the result
/// is a whole number, their roundings may pick different neighbours.
bool mayPickOthers(const Query& call) {
  if (call.overload() != "vec" && !std::ranges::all_of(call.arguments().subspan(2), &Fact::isNone))
    return true;
  if (call.given("scale_factors")) {
    return !std::ranges::all_of(call["scale_factors"].items(), [](const Fact& factor) {
      return isPlain(factor.real().constant().value_or(NAN));
    });
  }
  const Dims& to = call.result.tensor().dims();
  for (size_t axis = 2; axis < to.size(); ++axis) {
    if (!agree(call.dims(0)[axis].simplified(), to[axis].simplified())) return true;
  }
  return call.opset < 11;
}

/// The JIT half has gathered the neighbours wherever `Resize` might round to other ones.
Results nearest(Op op) {
  const Factors factors = factorsOf(op);
  const Settings settings{{"mode", "nearest"},
                          {"coordinate_transformation_mode", "asymmetric"},
                          {"nearest_mode", "floor"}};
  if (factors.empty()) return op.emit.op("Resize", {op.input(0), {}, {}, sizesOf(op)}, settings);
  if (op.given("output_size"))
    throw Refusal("it has both sizes and scale factors; give it only one");
  return op.emit.op("Resize", {op.input(0), {}, op.emit.floats(factors)}, settings);
}

/// ONNX Runtime copies an image if no size changes. More of its edge makes one change.
Tensor withMargin(const Tensor& image, const Factors& factors) {
  const auto [least, greatest] = std::ranges::minmax_element(factors);
  if (*least < 1 || *greatest >= 2 || *greatest == 1) return image;
  Axes pads(2 * factors.size(), 0);
  pads[factors.size() + static_cast<size_t>(greatest - factors.begin())] =
      static_cast<int64_t>(std::ceil(1 / (*greatest - 1)));
  return image.emitter().op("Pad", {image, image.emitter().integers(pads)}, {{"mode", "edge"}});
}

Tensor imageToInterpolate(Op op) {
  if (!isFloating(op.input(0).dtype()))
    throw Refusal("torch resizes bytes in fixed point; convert the image to float first");
  return op.input(0);
}

Lowering interpolation(std::string_view mode) {
  return [=](Op op) {
    const Tensor x = imageToInterpolate(op);
    const bool alignsCorners = op.flag("align_corners");
    const Settings settings{
        {"mode", mode},
        {"coordinate_transformation_mode", alignsCorners ? "align_corners" : "half_pixel"}};
    Factors factors = factorsOf(op);
    // With corners aligned, only the sizes decide where it samples.
    if (factors.empty() || alignsCorners)
      return op.emit.op("Resize", {x, {}, {}, sizesOf(op)}, settings);
    if (!op.given("output_size") && std::ranges::equal(x.dims(), factors, suitsResize)) {
      return op.emit.op("Resize", {x, {}, op.emit.floats(factors)}, settings);
    }
    const Tensor sizes = sizesOf(op);
    const Tensor image = mode == "linear" ? x : withMargin(x, factors);
    // Rounded up, a factor never gives too few.
    for (double& factor : factors) {
      const auto near = static_cast<float>(factor);
      factor = near < factor ? std::nextafter(near, 2 * near) : near;
    }
    Tensor scales = op.emit.floats(factors);
    // torch's linear kernels copy an axis whose size stays, whatever the factor.
    if (mode == "linear") scales = where(equal(sizes, x.shape()), 1, scales);
    const Tensor resized = op.emit.op("Resize", {image, {}, scales}, settings);
    return op.emit.op("Slice", {resized, op.emit.integers(Axes(factors.size(), 0)), sizes});
  };
}

/// `Resize` samples at other places then.
bool needsOwnWeights(const aten::Call& call) {
  return call.flag("align_corners") || call.given("scale_factors") || call.given("scales_h") ||
         call.given("scales_w");
}

bool lacksAntialiasing(const Query& call) { return call.opset < 18 || needsOwnWeights(call); }

Lowering antialiased(std::string_view mode) {
  return [=](Op op) {
    if (needsOwnWeights(op)) throw Undecidable("its sizes are not known");
    return op.emit.op(
        "Resize", {imageToInterpolate(op), {}, {}, sizesOf(op)},
        {{"mode", mode}, {"antialias", 1}, {"cubic_coeff_a", -0.5}, {"exclude_outside", 1}});
  };
}

Results sampleGrid(Op op) {
  const bool hasNewNames = op.emit.opset() >= 20;
  if (op.input(0).rank() > 4 && !hasNewNames)
    throw Refusal("it samples a volume; use a newer opset, 20 or later");
  const std::array modes{hasNewNames ? "linear" : "bilinear", "nearest",
                         hasNewNames ? "cubic" : "bicubic"};
  const std::array paddings{"zeros", "border", "reflection"};
  for (const char* mode : {"interpolation_mode", "padding_mode"}) {
    if (op.constant(mode) < 0 || op.constant(mode) > 2)
      throw Refusal("it has a mode that torch does not define; use 0, 1 or 2");
  }
  const DType wide = promote(op.type(), DType::Float32);
  return op.emit.op("GridSample", {op.input(0, wide), op.input("grid", wide)},
                    {{"mode", modes.at(op.constant("interpolation_mode"))},
                     {"padding_mode", paddings.at(op.constant("padding_mode"))},
                     {"align_corners", op.flag("align_corners")}});
}

const Lowerings kResampling{
    aten::Operands::Tensors,
    {
        {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", nearest, mayPickOthers},
        {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", interpolation("linear")},
        {"upsample_bicubic2d", interpolation("cubic")},
        {"_upsample_bilinear2d_aa", antialiased("linear"), lacksAntialiasing},
        {"_upsample_bicubic2d_aa", antialiased("cubic"), lacksAntialiasing},
        {"grid_sampler grid_sampler_2d grid_sampler_3d", sampleGrid,
         [](const Query& call) { return call.opset < (call.tensor(0).rank() > 4 ? 20 : 16); }},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
