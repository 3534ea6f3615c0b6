#include "passes/rules/convolution.h"

#include "csrc/shape/kernels/window.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {

Dims Convolution::apply(const Dims& input) const {
  demand(input.size() == weight.size(), "the input and the weight must have the same rank");
  demand(ge(groups, 1), "the number of groups must be positive");
  demand(ge(weight[0], groups) && eq(mod(weight[0], groups), 0),
         "the filters do not divide into the groups");
  const Expr channels = unify(input[1], isTransposed() ? weight[0] : weight[1] * groups,
                              "the channels of the input and of the weight");
  // Without a batch or channels no kernel runs, and so most checks do not.
  const Cond trivial = isEmpty({input[0], channels});
  Dims shape = {input[0], select(eq(channels, 0), 0, outputChannels())};
  for (size_t i = 0; i < stride.size(); ++i) {
    const Expr size = input[i + 2];
    demand(trivial || ge(size, 1), "a spatial dim is empty");
    if (padding.empty()) {
      demand(eq(stride[i], 1), "padding 'same' needs a stride of 1");
      demand(ge(size, 1) && ge(weight[i + 2], 1), "a spatial dim is empty");
      shape.push_back(size);
      continue;
    }
    demand(ge(padding[i], 0), "the padding is negative");
    const Window window{weight[i + 2], stride[i], padding[i], padding[i], dilation[i]};
    if (!isTransposed()) {
      shape.push_back(windowCount(size, window));
      continue;
    }
    shape.push_back(transposedSize(size, window, outputPadding[i]));
    demand(
        ge(outputPadding[i], 0) && (trivial || lt(outputPadding[i], max(stride[i], dilation[i]))),
        "the output padding must be less than the stride or the dilation");
    demand(ge(shape.back(), 0), "the padding is larger than the result");
    // Some kernels give an empty result, and others refuse to.
    if (!(trivial || ge(shape.back(), 1)).isTrue()) SymbolMap::instance().markIncomplete();
  }
  return shape;
}

namespace {

Convolution settingsOf(const Call& call, bool transposed) {
  Convolution settings;
  settings.weight = dimsOfLeastRank(call, "weight", 3);
  const size_t spatial = settings.weight.size() - 2;
  settings.stride = perAxis(call, "stride", spatial);
  settings.dilation = perAxis(call, "dilation", spatial);
  settings.groups = call.integer("groups");
  if (!call["padding"].is(Fact::Kind::Str)) {
    settings.padding = perAxis(call, "padding", spatial);
  } else if (call.text("padding") == "valid") {
    settings.padding.resize(spatial, 0);
  }
  if (transposed) settings.outputPadding = perAxis(call, "output_padding", spatial);
  demandShape(call, "bias", {settings.outputChannels()}, "the bias and the output channels");
  return settings;
}

Dims general(const Call& call) {
  return settingsOf(call, call.flag("transposed")).apply(call.dims(0));
}

/// These also take an input without a batch dim.
template <int64_t Spatial, bool Transposed>
Dims convolve(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, Spatial + 1, Spatial + 2);
  const Convolution settings = settingsOf(call, Transposed);
  if (std::ssize(input) == Spatial + 2) return settings.apply(input);
  return subDims(settings.apply(Dims{1} + input), 1);
}

/// Time, batch, channels.
Dims timeFirst(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, 3);
  const Dims& weight = dimsOfRank(call, "weight", 3);
  unify(input[2], weight[1], "the channels of the input and of the weight");
  demandShape(call, "bias", {weight[2]}, "the bias and the output channels");
  const Expr length = input[0] + 2 * call.integer("pad") - weight[0] + 1;
  demand(ge(length, 0), "the kernel is longer than the input");
  return {length, input[1], weight[2]};
}

/// The places of a kernel on an image, as `unfold` and `fold` count them.
Expr patchCount(const Call& call, const Dims& image) {
  const Dims kernel = perAxis(call, "kernel_size", 2);
  const Dims stride = perAxis(call, "stride", 2);
  const Dims padding = perAxis(call, "padding", 2);
  const Dims dilation = perAxis(call, "dilation", 2);
  Expr count = 1;
  for (size_t i = 0; i < 2; ++i) {
    demand(ge(padding[i], 0), "the padding is negative");
    count =
        count * windowCount(image[i], {kernel[i], stride[i], padding[i], padding[i], dilation[i]});
  }
  return count;
}

Dims imageToColumns(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, 3, 4);
  demandNonEmpty(subDims(input, -3), "only the batch may be empty");
  const Expr patch = call.tensor(0).dim(-3) * product(perAxis(call, "kernel_size", 2));
  return subDims(input, 0, -3) + Dims{patch, patchCount(call, subDims(input, -2))};
}

Dims columnsToImage(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, 2, 3);
  demandNonEmpty(subDims(input, -2), "only the batch may be empty");
  const Dims image = sizesOf(call, "output_size");
  demand(image.size() == 2, "the output size must have two dims");
  unify(input.back(), patchCount(call, image), "the numbers of columns and of patches");
  const Expr area = product(perAxis(call, "kernel_size", 2));
  demand(eq(mod(call.tensor(0).dim(-2), area), 0), "the rows do not divide into patches");
  return subDims(input, 0, -2) + Dims{floorDiv(call.tensor(0).dim(-2), area)} + image;
}

const Rules kRules(
    Operands::Tensors,
    {
        {"convolution _convolution _convolution_mode",
         returns(selfType, general, Memory::LikeOperandsInBuffer)},
        {"conv1d", returns(selfType, convolve<1, false>, Memory::LikeOperandsInBuffer)},
        {"conv2d", returns(selfType, convolve<2, false>, Memory::LikeOperandsInBuffer)},
        {"conv3d", returns(selfType, convolve<3, false>, Memory::LikeOperandsInBuffer)},
        {"conv_transpose1d", returns(selfType, convolve<1, true>, Memory::LikeOperandsInBuffer)},
        {"conv_transpose2d", returns(selfType, convolve<2, true>, Memory::LikeOperandsInBuffer)},
        {"conv_transpose3d", returns(selfType, convolve<3, true>, Memory::LikeOperandsInBuffer)},
        {"conv_tbc", returns(selfType, timeFirst)},
        {"im2col", returns(selfType, imageToColumns)},
        {"col2im", returns(selfType, columnsToImage)},
    });

}  // namespace
}  // namespace shapeprop::aten
