// Operators that change the spatial size of an image: padding, interpolation and shuffles.

#include "csrc/shape/kernels/window.h"
#include "csrc/shape/merge.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// Numbered as `_pad_enum` takes them.
enum class PadMode : uint8_t { Reflect, Replicate, Circular, Constant };

void demandPaddable(PadMode mode, Expr size, Expr before, Expr after) {
  if (mode == PadMode::Constant) {
    demand(ge(size + min(before, 0) + min(after, 0), 0), "the padding crops more than the dim");
  } else if (mode == PadMode::Reflect) {
    demand(lt(before, size) && lt(after, size), "a reflection must be shorter than the dim");
  } else if (mode == PadMode::Circular) {
    demand(le(before, size) && le(after, size), "the padding wraps around more than once");
  }
  demand(ge(size + before + after, 0), "the padding crops more than the dim");
}

/// The amounts come in pairs, from the last dim backwards.
Dims padded(const Call& call, PadMode mode) {
  Dims shape = call.dims(0);
  const Dims amounts = call.integers(1);
  const int64_t spatial = std::ssize(amounts) / 2;
  demand(amounts.size() % 2 == 0 && spatial <= std::ssize(shape),
         "the padding must be a pair of values for each of the last dims");
  if (mode != PadMode::Constant) dimsOfRank(call, 0, spatial + 1, spatial + 2);
  const bool mirrors = mode == PadMode::Reflect || mode == PadMode::Replicate;
  if (mirrors) demandNonEmpty(subDims(shape, -spatial - 1), "only the batch may be empty");
  Cond anyLeft(!mirrors);
  for (int64_t i = 0; i < spatial; ++i) {
    Expr& size = shape[shape.size() - 1 - i];
    demandPaddable(mode, size, amounts[2 * i], amounts[2 * i + 1]);
    size = size + amounts[2 * i] + amounts[2 * i + 1];
    anyLeft = anyLeft || ge(size, 1);
  }
  demand(anyLeft, "the padding crops the whole input");
  return shape;
}

PadMode modeOf(const Call& call) {
  if (call["mode"].isNumber()) return static_cast<PadMode>(call.constant("mode"));
  const std::string& mode = call.takes("mode") ? call.text("mode") : call.name();
  const auto says = [&](const char* word) { return mode.find(word) != std::string::npos; };
  if (says("reflect")) return PadMode::Reflect;
  if (says("replicat")) return PadMode::Replicate;
  return says("circular") ? PadMode::Circular : PadMode::Constant;
}

TensorFact pad(const Call& call) {
  // Cropping clones a view, which may keep that view's strides.
  const bool grows =
      std::ranges::all_of(call.integers(1), [](Expr by) { return ge(by, 0).isTrue(); });
  return {selfType(call), padded(call, modeOf(call)),
          layoutOf(grows ? Memory::LikeOperandsInBuffer : Memory::Unknown, call)};
}

/// The spatial sizes that either a size or a scale asks for, each one value or a list.
Dims resizedTo(const Call& call, Argument size, Argument scale) {
  const Dims spatial = subDims(dimsOfRank(call, 0, 3, 5), 2);
  if (call.given(size)) return perAxis(call, size, spatial.size());
  demand(call.given(scale), "either a size or a scale is needed");
  const Facts factors = call[scale].is(Fact::Kind::List) ? elementsOf(call[scale])
                                                         : Facts(spatial.size(), call[scale]);
  demand(factors.size() == spatial.size(), "each spatial dim needs one scale");
  Dims sizes;
  for (size_t i = 0; i < spatial.size(); ++i) {
    sizes.push_back(scaledSize(spatial[i], asDouble(factors[i]), DType::Float64));
  }
  return sizes;
}

Dims resampled(const Dims& input, const Dims& sizes) {
  demandNonEmpty(subDims(input, 1) + sizes, "only the batch may be empty");
  return subDims(input, 0, 2) + sizes;
}

template <int64_t Spatial>
Dims upsample(const Call& call) {
  return resampled(dimsOfRank(call, 0, Spatial + 2),
                   resizedTo(call, "output_size", "scale_factors"));
}

/// What a scripted `interpolate` becomes.
Dims interpolate(const Call& call) {
  const Dims sizes = resizedTo(call, "size", "scale_factor");
  const std::string mode = call.takes("mode") ? call.text("mode") : "";
  if (mode == "area") {
    for (const Expr size : sizes) demand(ge(size, 0), "a size is negative");
    if (!isEmpty(call.dims(0)).isFalse()) SymbolMap::instance().markIncomplete();
    return subDims(call.dims(0), 0, 2) + sizes;
  }
  if (mode == "linear") dimsOfRank(call, 0, 3);
  if (mode == "bilinear" || mode == "bicubic") dimsOfRank(call, 0, 4);
  if (mode == "trilinear") dimsOfRank(call, 0, 5);
  return resampled(call.dims(0), sizes);
}

Dims gridSample(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, 4, 5);
  const Dims& grid = dimsOfRank(call, "grid", std::ssize(input));
  unify(grid.back(), std::ssize(input) - 2, "the coordinates and the spatial dims");
  demandNonEmpty(subDims(input, 2), "a spatial dim is empty");
  return Dims{unify(input[0], grid[0], "the batches of input and grid"), input[1]} +
         subDims(grid, 1, -1);
}

Dims affineGrid(const Call& call) {
  const Dims size = sizesOf(call, "size");
  demand(size.size() == 4 || size.size() == 5, "a grid has 2 or 3 spatial dims");
  const int64_t spatial = std::ssize(size) - 2;
  demandShape(call, 0, {size[0], spatial, spatial + 1}, "theta and an affine map for each image");
  return Dims{size[0]} + subDims(size, 2) + Dims{spatial};
}

Expr dividedExactly(Expr size, Expr divisor, std::string_view failure) {
  demand(eq(mod(size, divisor), 0), failure);
  return floorDiv(size, divisor);
}

template <bool Up>
Dims pixelShuffle(const Call& call) {
  const Dims image = subDims(dimsOfLeastRank(call, 0, 3), -3);
  const Expr factor = call.integer(1);
  demand(ge(factor, 1), "the factor must be positive");
  constexpr std::string_view kFailure = "a dim does not divide by the factor";
  const Expr area = factor * factor;
  Dims shape = subDims(call.dims(0), 0, -3);
  shape.push_back(Up ? dividedExactly(image[0], area, kFailure) : image[0] * area);
  for (const Expr size : subDims(image, 1)) {
    shape.push_back(Up ? size * factor : dividedExactly(size, factor, kFailure));
  }
  // Unshuffling returns an empty tensor as it is.
  const Cond unchanged = Up ? Cond(false) : isEmpty(call.dims(0));
  std::ranges::transform(call.dims(0), shape, shape.begin(),
                         [&](Expr before, Expr after) { return select(unchanged, before, after); });
  return shape;
}

Dims channelShuffle(const Call& call) {
  const Dims& input = dimsOfLeastRank(call, 0, 3);
  demand(ge(call.integer("groups"), 1), "the number of groups must be positive");
  dividedExactly(input[1], call.integer("groups"), "the channels do not divide into the groups");
  return input;
}

const Rules kRules(
    Operands::Tensors,
    {
        {"pad _pad_enum constant_pad_nd _pad_circular reflection_pad1d reflection_pad2d "
         "reflection_pad3d replication_pad1d replication_pad2d replication_pad3d",
         typed(selfType, pad)},
        {"upsample_nearest1d _upsample_nearest_exact1d upsample_linear1d",
         returns(selfType, upsample<1>, Memory::LikeOperandsInBuffer)},
        {"upsample_nearest2d _upsample_nearest_exact2d upsample_bilinear2d upsample_bicubic2d "
         "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _upsample_lanczos2d_aa",
         returns(selfType, upsample<2>, Memory::LikeOperandsInBuffer)},
        {"upsample_nearest3d _upsample_nearest_exact3d upsample_trilinear3d",
         returns(selfType, upsample<3>, Memory::LikeOperandsInBuffer)},
        {"__interpolate __upsample __upsample_nearest __upsample_bilinear",
         returns(selfType, interpolate, Memory::LikeOperandsInBuffer)},
        {"grid_sampler grid_sampler_2d grid_sampler_3d",
         returns(selfType, gridSample, Memory::LikeOperandsInBuffer)},
        {"affine_grid_generator", returns(selfType, affineGrid)},
        {"pixel_shuffle", returns(selfType, pixelShuffle<true>, Memory::LikeOperandsInBuffer)},
        {"pixel_unshuffle", returns(selfType, pixelShuffle<false>, Memory::LikeOperandsInBuffer)},
        {"channel_shuffle native_channel_shuffle", returns(selfType, channelShuffle)},
    });

}  // namespace
}  // namespace shapeprop::aten
