// Pooling and unpooling.

#include "csrc/shape/kernels/window.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

constexpr std::string_view kEmpty = "only the batch may be empty";

/// Channels and spatial dims, with or without a batch.
template <int64_t Spatial>
const Dims& pooledInput(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, Spatial + 1, Spatial + 2);
  demandNonEmpty(subDims(input, -Spatial - 1), kEmpty);
  return input;
}

template <int64_t Spatial>
Dims pool(const Call& call) {
  const Dims& input = pooledInput<Spatial>(call);
  const Dims kernel = perAxis(call, "kernel_size", Spatial);
  const Dims stride = call.integers("stride").empty() ? kernel : perAxis(call, "stride", Spatial);
  const Dims padding = perAxis(call, "padding", Spatial);
  const bool isMax = call.takes("dilation");
  const Dims dilation = isMax ? perAxis(call, "dilation", Spatial) : Dims(Spatial, 1);
  Dims shape = subDims(input, 0, -Spatial);
  for (int64_t i = 0; i < Spatial; ++i) {
    const Expr size = input[shape.size()];
    demand(ge(padding[i], 0) && le(2 * padding[i], kernel[i]),
           "the padding must be at most half of the kernel");
    if (Spatial == 3 && !isMax) demand(ge(size, kernel[i]), "the kernel is larger than the input");
    const Window window{kernel[i], stride[i], padding[i], padding[i], dilation[i]};
    shape.push_back(windowCount(size, window, call.flag("ceil_mode")));
  }
  return shape;
}

template <int64_t Spatial>
Dims withOutputSize(const Call& call, const Dims& input) {
  const Dims output = sizesOf(call, "output_size");
  demand(std::ssize(output) == Spatial, "the output size must have one value for each spatial dim");
  return subDims(input, 0, -Spatial) + output;
}

template <int64_t Spatial>
Dims adaptiveMax(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, Spatial + 1, Spatial + 2);
  demandNonEmpty(subDims(input, 1), kEmpty);
  return withOutputSize<Spatial>(call, input);
}

/// Pooling to one element is a mean, which takes any input.
template <int64_t Spatial>
Dims adaptiveAverage(const Call& call) {
  Dims shape = withOutputSize<Spatial>(call, dimsOfLeastRank(call, 0, Spatial));
  unless(eq(product(subDims(shape, -Spatial)), 1), [&] {
    const Dims& input = dimsOfRank(call, 0, Spatial + 1, Spatial + 2);
    demandNonEmpty(subDims(input, Spatial == 3 ? 1 : -Spatial), kEmpty);
  });
  return shape;
}

template <int64_t Spatial>
Dims fractional(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, Spatial + 1, Spatial + 2);
  demandNonEmpty(subDims(input, 1), kEmpty);
  Dims shape = withOutputSize<Spatial>(call, input);
  const Dims kernel = perAxis(call, "kernel_size", Spatial);
  for (int64_t i = 0; i < Spatial; ++i) {
    const size_t axis = input.size() - Spatial + i;
    demand(le(shape[axis] + kernel[i] - (Spatial == 2 ? 1 : 0), input[axis]),
           "the kernel is too large for the output size");
  }
  unless(isEmpty(shape), [&] {
    const Dims& samples = dimsOfRank(call, "random_samples", 3);
    demand(ge(samples[0], product(subDims(input, 0, -Spatial - 1))), "there are too few samples");
    unify(samples[1], input[input.size() - Spatial - 1], "the channels of samples and input");
    unify(samples[2], Spatial, "the samples and the spatial dims");
  });
  return shape;
}

template <int64_t Spatial>
Dims unpool(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, Spatial + 1, Spatial + 2);
  demandNonEmpty(subDims(input, 1), kEmpty);
  demandShape(call, "indices", input, "the indices and the input");
  return withOutputSize<Spatial>(call, input);
}

Rule values(ShapeRule shape) { return returns(selfType, shape, Memory::LikeOperandsInBuffer); }
Rule withIndices(ShapeRule shape) { return returnsAlike({selfType, kInt64}, shape); }

const Rules kRules(
    Operands::Tensors,
    {
        {"max_pool1d avg_pool1d quantized_max_pool1d quantized::max_pool1d", values(pool<1>)},
        {"max_pool2d avg_pool2d quantized_max_pool2d quantized::max_pool2d", values(pool<2>)},
        {"max_pool3d avg_pool3d quantized_max_pool3d", values(pool<3>)},
        {"max_pool1d_with_indices", withIndices(pool<1>)},
        {"max_pool2d_with_indices", withIndices(pool<2>)},
        {"max_pool3d_with_indices", withIndices(pool<3>)},
        {"adaptive_avg_pool1d", values(adaptiveAverage<1>)},
        {"adaptive_avg_pool2d _adaptive_avg_pool2d", values(adaptiveAverage<2>)},
        {"adaptive_avg_pool3d _adaptive_avg_pool3d", values(adaptiveAverage<3>)},
        {"adaptive_max_pool1d", withIndices(adaptiveMax<1>)},
        {"adaptive_max_pool2d", withIndices(adaptiveMax<2>)},
        {"adaptive_max_pool3d", withIndices(adaptiveMax<3>)},
        {"fractional_max_pool2d", withIndices(fractional<2>)},
        {"fractional_max_pool3d", withIndices(fractional<3>)},
        {"max_unpool2d", returns(selfType, unpool<2>)},
        {"max_unpool3d", returns(selfType, unpool<3>)},
    });

}  // namespace
}  // namespace shapeprop::aten
