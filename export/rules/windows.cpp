// Convolution and pooling, also in the layouts that ONNX Runtime's optimizers choose.

#include <algorithm>

#include "csrc/expr/node.h"
#include "csrc/shape/kernels/window.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

bool hasChannelsLast(const Call& call) {
  return call.op().starts_with("Nhwc") || call.flag("channels_last");
}

/// From the layout of the node's images to [batch, channels, ...].
Dims channelsFirst(const Call& call, Dims dims) {
  if (!hasChannelsLast(call) || dims.size() < 2) return dims;
  std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  return dims;
}

/// The way back.
Dims inOwnLayout(const Call& call, Dims dims) {
  if (!hasChannelsLast(call) || dims.size() < 2) return dims;
  std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  return dims;
}

std::vector<Window> windowsOf(const Call& call, const Dims& kernel) {
  const size_t count = kernel.size();
  const Axes strides = call.numbers("strides", count, 1);
  const Axes dilations = call.numbers("dilations", count, 1);
  const bool padded = call.text("auto_pad", "NOTSET") != "VALID";
  const Axes pads = padded ? call.numbers("pads", 2 * count, 0) : Axes(2 * count);
  std::vector<Window> windows;
  for (size_t i = 0; i < count; ++i) {
    demand(strides[i] > 0, "the stride must be positive");
    windows.push_back({kernel[i], strides[i], pads[i], pads[i + count], dilations[i]});
  }
  return windows;
}

bool padsToSame(const Call& call) { return call.text("auto_pad", "").starts_with("SAME"); }

Dims kernelShape(const Call& call) {
  const Axes kernel = call.numbers("kernel_shape");
  return {kernel.begin(), kernel.end()};
}

/// Pooling and `DeformConv` run with a window that is larger than the padded input. ONNX Runtime
/// and libonnx then round towards zero, which gives one window, or none.
Expr overhangingWindowCount(Expr size, const Window& window, bool ceilMode = false) {
  const auto room = [&](Expr length) {
    return length + window.padBefore + window.padAfter - window.extent();
  };
  if (ge(room(size), 0).isTrue()) return windowCount(size, window, ceilMode);
  if (!SymbolMap::instance().require(gt(room(size), -2 * window.stride))) {
    throw Contradiction("a window of " + window.extent().str() + " does not fit in size " +
                        size.str());
  }
  // Each stride more is one window more, and `windowCount` demands at least one.
  if (ceilMode) return windowCount(size + window.stride, window, true) - 1;
  const auto count = [&](Expr length) {
    return max(floorDiv(room(length), window.stride) + 1,
               min(1, ceilDiv(room(length), window.stride) + 1));
  };
  size = size.simplified();
  if (size.isConstant() || size.node()->op != Op::Max) return count(size);
  // The count grows with the size. Taken inside a Max, it stays short through a stack of layers.
  const int64_t least = ge(size, 1).isTrue() ? 1 : 0;
  Expr result = count(least);
  for (const Expr operand : size.node()->operands) {
    if (operand.bounds().hi > least) result = max(result, count(operand));
  }
  return result;
}

/// The dims of the input and of the weights, of which either tells the rank.
std::pair<Dims, Dims> operands(const Call& call, size_t weights) {
  const size_t rank = call.tensor(weights).shape ? call.dims(weights).size()
                      : call.has("kernel_shape") ? kernelShape(call).size() + 2
                                                 : call.dims(0).size();
  demand(rank >= 3, "a convolution needs a rank of 3 or more");
  const Dims w = call.dims(weights, rank);
  return {channelsFirst(call, call.dims(0, rank)),
          call.op() == "NhwcConv" ? channelsFirst(call, w) : w};
}

/// The result of a convolution, whatever the channels of its input.
Dims slide(const Call& call, const Dims& x, const Dims& w) {
  Dims result{x[0], w[0]};
  for (const Window& window : windowsOf(call, subDims(w, 2))) {
    const Expr size = x[result.size()];
    result.push_back(padsToSame(call)            ? ceilDiv(size, window.stride)
                     : call.op() == "DeformConv" ? overhangingWindowCount(size, window)
                                                 : windowCount(size, window));
  }
  return inOwnLayout(call, result);
}

Dims convolved(const Call& call, size_t weights) {
  const auto [x, w] = operands(call, weights);
  unify(x[1], w[1] * call.number("group", 1), "the channels of the input and the weights");
  return slide(call, x, w);
}

Fact convTranspose(const Call& call) {
  const auto [x, w] = operands(call, 1);
  unify(x[1], w[0], "the channels of the input and the weights");
  Dims result{x[0], w[1] * call.number("group", 1)};
  const size_t count = x.size() - 2;
  if (const auto given = call.integers("output_shape", call.size())) {
    demand(given->size() >= count, "the output shape is too short");
    return call.shaped(asSizes(result + subDims(*given, -static_cast<int64_t>(count))));
  }
  const Axes extra = call.numbers("output_padding", count, 0);
  for (const Window& window : windowsOf(call, subDims(w, 2))) {
    const Expr size = x[result.size()];
    const Expr full = transposedSize(size, window, extra[result.size() - 2]);
    const Expr same = size * window.stride;
    // ONNX Runtime never pads by less than nothing to reach the size that is specified.
    result.push_back(!padsToSame(call) ? full : le(same, full).isTrue() ? same : freshSize());
  }
  return call.shaped(asSizes(result));
}

Expr pooledSize(const Call& call, Expr size, const Window& window) {
  const bool ceilMode = call.flag("ceil_mode");
  // ONNX Runtime leaves the dilation out of automatic padding, and heeds ceil_mode without any.
  if (padsToSame(call)) return window.dilation == 1 ? ceilDiv(size, window.stride) : freshSize();
  if (ceilMode && call.text("auto_pad", "") == "VALID") return freshSize(size);
  return overhangingWindowCount(size, window, ceilMode);
}

Fact pool(const Call& call) {
  const Dims kernel = kernelShape(call);
  const Dims x = channelsFirst(call, call.dims(0, kernel.size() + 2));
  Dims result{x[0], x[1]};
  for (const Window& window : windowsOf(call, kernel)) {
    const Expr size = x[result.size()];
    if (ge(x[0], 1).isTrue()) demand(ge(size, 1), "only an empty batch may have an empty axis");
    result.push_back(pooledSize(call, size, window));
  }
  result = inOwnLayout(call, result);
  return Fact::tuple({call.shaped(result), TensorFact(DType::Int64, result)});
}

Fact globalPool(const Call& call) {
  Dims result = subDims(channelsFirst(call, call.dims(0)), 0, 2);
  result.resize(call.dims(0).size(), 1);
  return call.shaped(inOwnLayout(call, result));
}

Fact maxUnpool(const Call& call) {
  if (call.given(2)) return call.shaped(asSizes(call.integers(2)));
  const Dims kernel = kernelShape(call);
  const Dims x = call.dims(0, kernel.size() + 2);
  Dims result{x[0], x[1]};
  for (const Window& window : windowsOf(call, kernel)) {
    result.push_back(transposedSize(x[result.size()], window, 0));
  }
  return call.shaped(asSizes(result));
}

Fact col2im(const Call& call) {
  const Dims x = call.dims(0, 3);
  const Expr block = product(asSizes(call.integers(2)));
  demand(gt(block, 0), "the block is empty");
  return call.shaped(Dims{x[0], floorDiv(x[1], block)} + asSizes(call.integers(1)));
}

Fact causalConv(const Call& call) {
  const Dims x = call.dims(0, 3);
  const Dims state = asSizes({x[0], x[1], call.dims(1, 3)[2] - 1});
  return Fact::tuple({call.shaped(x), call.shaped(state)});
}

/// The blocked layout pads the channels to a multiple of 8 or 16, as the processor likes it.
Fact toBlocks(const Call& call) {
  constexpr int64_t kLargestBlock = 16;
  const Dims x = channelsFirst(call, call.dims(0, 4));
  return call.shaped(withDim(x, 1, mod(x[1], kLargestBlock) == 0 ? x[1] : freshSize()));
}

Fact fromBlocks(const Call& call) {
  const Dims x = withDim(call.dims(0, 4), 1, call.number("channels"));
  return call.shaped(inOwnLayout(call, asSizes(x)));
}

Fact upsampleBlocks(const Call& call) {
  Dims dims = call.dims(0, 4);
  std::ranges::transform(dims, call.numbers("scales", 4, 1), dims.begin(), std::multiplies<Expr>());
  return call.shaped(asSizes(dims));
}

const Rules windowsRules{
    {"Conv DeformConv com.microsoft::FusedConv com.microsoft::NhwcConv",
     [](const Call& call) -> Fact { return call.shaped(convolved(call, 1)); }},
    {"ConvInteger",
     [](const Call& call) -> Fact { return TensorFact(DType::Int32, convolved(call, 1)); }},
    {"QLinearConv com.microsoft::QLinearConv",
     [](const Call& call) -> Fact { return TensorFact(call.dtype(7), convolved(call, 3)); }},
    {"ConvTranspose", convTranspose},
    {"CausalConvWithState", causalConv},
    {"AveragePool LpPool MaxPool com.microsoft::NhwcMaxPool com.microsoft::QLinearAveragePool "
     "com.microsoft.nchwc::AveragePool com.microsoft.nchwc::MaxPool",
     pool},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool com.microsoft::QLinearGlobalAveragePool "
     "com.microsoft.nchwc::GlobalAveragePool com.microsoft.nchwc::GlobalMaxPool",
     globalPool},
    {"MaxUnpool", maxUnpool},
    {"Col2Im", col2im},
    {"com.microsoft.nchwc::Conv",
     [](const Call& call) -> Fact {
       return call.shaped(slide(call, call.dims(0, 4), call.dims(1, 4)));
     }},
    {"com.microsoft.nchwc::ReorderInput", toBlocks},
    {"com.microsoft.nchwc::ReorderOutput", fromBlocks},
    {"com.microsoft.nchwc::Upsample", upsampleBlocks},
};

}  // namespace
}  // namespace shapeprop::onnx_side
