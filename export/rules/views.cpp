// Operators that rearrange, repeat or pad all the elements of one tensor.

#include <algorithm>

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/reshape.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Fact reshapeTo(const Call& call) {
  const ZeroMeans zero = call.flag("allowzero") ? ZeroMeans::Zero : ZeroMeans::CopyDim;
  return reshaped(call.tensor(0), reshape(call.tensor(0).shape, call.integers(1), zero));
}

Fact flattenAt(const Call& call) {
  if (!call.tensor(0).shape) return call.shaped(freshSizes(2));
  const Dims& dims = call.dims(0);
  const int64_t axis = call.number("axis", 1);
  if (axis != 0 && axis != std::ssize(dims)) normalizeAxis(axis, dims);
  return reshaped(call.tensor(0),
                  Dims{product(subDims(dims, 0, axis)), product(subDims(dims, axis))});
}

Fact squeeze(const Call& call) {
  const Dims& dims = call.dims(0);
  const auto named = call.integers("axes", 1);
  if (named && !named->empty()) {
    auto axes = constantsOf(*named);
    // An axis may be named twice, so only a single unknown one fixes the rank.
    if (!axes) {
      demand(!dims.empty(), "there is no axis to drop");
      if (named->size() > 1) return call.shaped(std::nullopt);
      return call.shaped(freshSizes(std::ssize(dims) - 1));
    }
    for (int64_t& axis : *axes) axis = static_cast<int64_t>(normalizeAxis(axis, dims));
    std::ranges::sort(*axes);
    axes->erase(std::ranges::unique(*axes).begin(), axes->end());
    for (const int64_t axis : *axes) unify(call.tensor(0).dim(axis), 1, "a dropped dim and 1");
    return reshaped(call.tensor(0), reduce(dims, *axes, false));
  }
  Dims kept;
  for (const Expr dim : dims) {
    const Cond dropped = eq(dim, 1);
    // Runtimes differ on whether an empty list names no axis or all.
    if (!dropped.isDecided() || (dropped.isTrue() && named)) return call.shaped(std::nullopt);
    if (dropped.isFalse()) kept.push_back(dim);
  }
  return reshaped(call.tensor(0), kept);
}

Fact unsqueezeAt(const Call& call) {
  const auto named = call.integers("axes", 1);
  demand(named.has_value(), "the axes are missing");
  const auto axes = constantsOf(*named);
  if (!axes) return call.shaped(freshSizes(call.tensor(0).rank() + std::ssize(*named)));
  return reshaped(call.tensor(0), unsqueeze(call.dims(0), *axes));
}

Fact transpose(const Call& call) {
  if (!call.has("perm")) {
    Axes order = allAxes(call.tensor(0).rank());
    std::ranges::reverse(order);
    return permuted(call.tensor(0), order);
  }
  const Axes order = call.numbers("perm");
  if (!call.tensor(0).shape) return call.shaped(freshSizes(std::ssize(order)));
  return permuted(call.tensor(0), order);
}

Fact expand(const Call& call) {
  return expanded(call.tensor(0), broadcast(call.dims(0), asSizes(call.integers(1))));
}

Fact tile(const Call& call) {
  const Dims repeats = asSizes(call.integers(1));
  const Dims dims = call.dims(0, repeats.size());
  Dims tiled;
  std::ranges::transform(dims, repeats, std::back_inserter(tiled), std::multiplies<>());
  TensorFact result = call.shaped(tiled);
  const auto sizes = constantsOf(dims);
  if (!call.tensor(0).contents || !sizes) return result;
  result.contents = tabulate(tiled, [&](Index at) {
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] %= (*sizes)[axis];
    return elementAt(call.tensor(0), at);
  });
  return result;
}

Fact pad(const Call& call) {
  const auto pads = call.integers("pads", 1);
  demand(pads.has_value(), "the pads are missing");
  Dims dims = call.given(3) ? call.dims(0) : call.dims(0, pads->size() / 2);
  const auto axes = call.given(3) ? constantsOf(call.integers(3)) : allAxes(std::ssize(dims));
  if (!axes) return call.shaped(freshSizes(std::ssize(dims)));
  demand(pads->size() == 2 * axes->size(), "each axis needs two pads");
  axisMask(*axes, std::ssize(dims));
  for (size_t i = 0; i < axes->size(); ++i) {
    Expr& dim = dims[normalizeAxis((*axes)[i], dims)];
    dim = dim + (*pads)[i] + (*pads)[i + axes->size()];
  }
  return call.shaped(asSizes(dims));
}

Fact centerCropPad(const Call& call) {
  const Dims sizes = asSizes(call.integers(1));
  if (!call.has("axes")) return call.shaped(sizes);
  const Axes axes = call.numbers("axes");
  demand(axes.size() == sizes.size(), "each axis needs one size");
  Dims dims = call.dims(0);
  for (size_t i = 0; i < axes.size(); ++i) dims = withDim(dims, axes[i], sizes[i]);
  return call.shaped(dims);
}

Expr dividedExactly(Expr size, Expr block) {
  demand(gt(block, 0), "the block size must be positive");
  demand(eq(mod(size, block), 0), "a size is no multiple of the block size");
  return floorDiv(size, block);
}

Fact depthToSpace(const Call& call) {
  const Dims x = call.dims(0, 4);
  const Expr block = call.number("blocksize");
  return call.shaped(
      asSizes({x[0], dividedExactly(x[1], block * block), x[2] * block, x[3] * block}));
}

Fact spaceToDepth(const Call& call) {
  const Dims x = call.dims(0, 4);
  const Expr block = call.number("blocksize");
  return call.shaped(
      Dims{x[0], x[1] * block * block, dividedExactly(x[2], block), dividedExactly(x[3], block)});
}

const Rules viewsRules{
    {"Reshape", reshapeTo},
    {"Flatten", flattenAt},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueezeAt},
    {"Transpose", transpose},
    {"Expand", expand},
    {"Tile", tile},
    {"Pad", pad},
    {"CenterCropPad", centerCropPad},
    {"DepthToSpace", depthToSpace},
    {"SpaceToDepth", spaceToDepth},
    {"ReverseSequence Trilu", [](const Call& call) { return call.like(0); }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
