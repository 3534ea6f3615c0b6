// torchvision's operators that ONNX has too.

#include <limits>

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

Results suppress(Op op) {
  const std::optional<double> given = op[2].real().constant();
  if (given && *given < 0) throw Refusal("its threshold is negative; use one from 0 to 1");
  const Tensor threshold =
      given > 1 ? op.emit.constant(1, DType::Float32) : op.input(2, DType::Float32);
  // To torchvision a box with swapped corners is empty, where ONNX swaps them back.
  const Tensor starts = op.input(0).slice(1, 0, 2);
  const Tensor boxes = op.emit.concat({starts, binary("Max", starts, op.input(0).slice(1, 2))}, 1);
  const Tensor kept =
      op.emit.op("NonMaxSuppression",
                 {boxes.unsqueeze({0}), op.input(1).unsqueeze({0, 1}),
                  op.emit.size(std::numeric_limits<int64_t>::max()), threshold.reshape(Dims{1})});
  return kept.gather(1, op.emit.constant(2, DType::Int64));
}

Results alignRegions(Op op) {
  const Tensor regions = op.input("rois");
  Settings settings{{"output_height", op.constant("pooled_height")},
                    {"output_width", op.constant("pooled_width")},
                    {"sampling_ratio", std::max<int64_t>(op.constant("sampling_ratio"), 0)}};
  if (op.emit.opset() >= 16) {
    settings.emplace_back("coordinate_transformation_mode",
                          op.flag("aligned") ? "half_pixel" : "output_half_pixel");
  }
  return op.emit.op("RoiAlign",
                    {op.input(0), regions.slice(1, 1) * op.promoted("spatial_scale"),
                     regions.gather(1, op.emit.constant(0, DType::Int64)).to(DType::Int64)},
                    settings);
}

/// ONNX Runtime has no kernel for the form that it takes at opset 22.
bool lacksRoiAlign(const Query& call) {
  return call.opset < (call.flag("aligned") ? 16 : 10) || call.opset >= 22 ||
         !constantsOf({call.integer("pooled_height"), call.integer("pooled_width"),
                       call.integer("sampling_ratio")});
}

const Lowerings kDetection{
    aten::Operands::Tensors,
    {{"torchvision::nms", suppress}, {"torchvision::roi_align", alignRegions, lacksRoiAlign}}};

}  // namespace
}  // namespace shapeprop::onnx_side
