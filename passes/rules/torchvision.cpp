// The detection operators of torchvision.

#include "csrc/shape/kernels/window.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// The box with the best score always survives.
Dims suppress(const Call& call) {
  const Expr boxes = dimsOfRank(call, 0, 2).front();
  demandShape(call, 0, {boxes, 4}, "the boxes and rows of 4 coordinates");
  demandShape(call, 1, {boxes}, "the scores and the boxes");
  return {freshSize(boxes, ge(boxes, 1).isTrue() ? 1 : 0)};
}

Dims poolRegions(const Call& call) {
  const TensorFact& regions = call.tensor("rois");
  unify(regions.dim(1), 5, "the columns of a region and 5");
  const Dims bins = sizesOf(call, "pooled_height") + sizesOf(call, "pooled_width");
  return Dims{regions.dim(0), dimsOfLeastRank(call, 0, 4)[1]} + bins;
}

/// Each bin reads channels of its own.
Dims poolByPosition(const Call& call) {
  const Dims shape = poolRegions(call);
  const Expr bins = shape[2] * shape[3];
  demand(ge(bins, 1), "there must be a bin");
  demand(eq(mod(shape[1], bins), 0), "the channels do not divide among the bins");
  return withDim(shape, 1, floorDiv(shape[1], bins));
}

Dims deformableConvolution(const Call& call) {
  const Dims& input = dimsOfRank(call, "input", 4);
  const Dims& weight = dimsOfRank(call, "weight", 4);
  const Dims& offset = dimsOfRank(call, "offset", 4);
  const Expr groups = call.integer("groups");
  const Expr offsetGroups = call.integer("offset_groups");
  demand(ge(groups, 1) && ge(offsetGroups, 1), "the number of groups must be positive");
  unify(input[1], weight[1] * groups, "the channels of the input and of the weight");
  demand(eq(mod(weight[0], groups), 0) && eq(mod(input[1], offsetGroups), 0),
         "the channels do not divide into the groups");
  const auto places = [&](size_t axis, const std::string& side) {
    const auto setting = [&](const char* name) { return call.integer((name + side).c_str()); };
    const Window window{weight[axis], setting("stride_"), setting("pad_"), setting("pad_"),
                        setting("dilation_")};
    // The kernel divides towards zero, so a window that overhangs by less than a stride counts.
    demand(ge(window.stride, 1), "the stride must be positive");
    const Expr room = input[axis] + 2 * window.padBefore - window.extent();
    demand(gt(room, -window.stride), "the kernel is larger than the input");
    return floorDiv(max(room, 0), window.stride) + 1;
  };
  const Dims grid = {places(2, "h"), places(3, "w")};
  const Expr taps = offsetGroups * weight[2] * weight[3];
  demandShape(call, "offset", Dims{input[0], 2 * taps} + grid, "the offsets and the kernel's taps");
  if (call.flag("use_mask")) {
    demandShape(call, "mask", withDim(offset, 1, taps), "the mask and the kernel's taps");
  }
  return Dims{input[0], weight[0]} + grid;
}

const Rules kRules(Operands::Tensors,
                   {
                       {"torchvision::nms torchvision::qnms", returns(kInt64, suppress)},
                       {"torchvision::roi_align", returns(selfType, poolRegions)},
                       {"torchvision::roi_pool", returnsAlike({selfType, kInt32}, poolRegions)},
                       {"torchvision::ps_roi_align torchvision::ps_roi_pool",
                        returnsAlike({selfType, kInt32}, poolByPosition)},
                       {"torchvision::deform_conv2d", returns(selfType, deformableConvolution)},
                   });

}  // namespace
}  // namespace shapeprop::aten
