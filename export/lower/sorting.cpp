// Sorting, and what follows from it.

#include <limits>

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

/// To torch NaN is above all else, and ONNX Runtime's comparisons lose their order at it.
Tensor sortKeys(const Tensor& x) {
  if (!isFloating(x.dtype())) return x;
  const Tensor wide = x.to(DType::Float64);
  const Tensor finite =
      x.dtype() == DType::Float64 ? wide : binary("Min", wide, std::numeric_limits<double>::max());
  return where(x.apply("IsNaN"), std::numeric_limits<double>::infinity(), finite);
}

Tensors topK(Op op, const Tensor& count, bool largest) {
  const Tensor x = op.input(0);
  if (x.fact().shape == Dims()) return {x, op.emit.constant(0, DType::Int64)};
  const int64_t axis = x.axis(op.constant("dim"));
  const Tensor keys = op.emit.opset() < 11 ? x : sortKeys(x);
  Tensors results = op.emit.emit(
      {"TopK", {keys, count.reshape(Dims{1})}, {{"axis", axis}, {"largest", largest}}, 2});
  if (keys.id() != x.id())
    results[0] = op.emit.op("GatherElements", {x, results[1]}, {{"axis", axis}});
  return results;
}

/// `TopK` is stable.
Tensors sort(Op op) {
  const Tensor x = op.input(0);
  return topK(op, op.emit.size(x.rank() == 0 ? 1 : x.dim(op.constant("dim"))),
              op.flag("descending"));
}

/// ONNX Runtime crashes in `TopK` if a dim before the axis is 0.
bool mayLackRows(const aten::Call& call) {
  const int64_t axis = call.constant("dim");
  const Dims& dims = call.dims(0);
  return !dims.empty() && !gt(product(subDims(dims, 0, axis)), 0).isTrue();
}

/// On the CPU torch sorts them, whatever is asked.
Results unique(Op op) {
  const Tensor x = op.input(0);
  const bool hasAxis = op.takes("dim");
  const Tensors found =
      op.emit.emit({"Unique",
                    {hasAxis ? x : x.reshape({product(x.dims())})},
                    hasAxis ? Settings{{"axis", x.axis(op.constant("dim"))}} : Settings(),
                    4});
  if (hasAxis) return Tensors{found[0], found[2], found[3]};
  const Tensor none = op.emit.shape({});
  return Tensors{found[0], op.flag("return_inverse") ? found[2].reshape(x.dims()) : none,
                 op.flag("return_counts") ? found[3] : none};
}

const Lowerings kSorting{
    aten::Operands::Tensors,
    {
        {"topk", [](Op op) { return topK(op, op.input("k"), op.flag("largest")); }, mayLackRows},
        {"sort", sort, mayLackRows},
        {"argsort", [](Op op) { return sort(op)[1]; }, mayLackRows},
        {"sort.stable argsort.stable", {}, always},
        {"_unique _unique2 unique_dim", unique},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
