// Operators that keep the elements, and change their shape, order or dtype.

#include <algorithm>

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

Results same(Op op) { return op.input(0); }

/// The proved dims of the result say all that such an operator does.
Results regroup(Op op) {
  if (const auto dims = op.resultDims()) return op.input(0).reshape(*dims);
  if (op.name().ends_with("_as")) return op.input(0).reshape(op.input(1).shape());
  if (op.takes("size") || op.takes("shape")) return op.input(0).reshape(op.input(1));
  throw Undecidable("the shape of its result is not known");
}

Results flatten(Op op) {
  const Tensor x = op.input(0);
  const auto dims = op.resultDims();
  if (!dims && op.constant("start_dim") == 0 && op.constant("end_dim") == -1) {
    return x.reshape(op.emit.size(-1));
  }
  const bool keepsFirst =
      dims && dims->size() == 2 && x.rank() > 2 && x.axis(op.constant("start_dim")) == 1;
  return keepsFirst ? op.emit.op("Flatten", {x}) : regroup(op);
}

Results squeeze(Op op) {
  const Tensor x = op.input(0);
  if (op.resultDims()) {
    const bool dropsOne = op.overload() == "dim" && std::ssize(*op.resultDims()) < x.rank();
    return dropsOne ? x.squeeze(op.axes("dim")) : regroup(op);
  }
  if (!op.takes("dim")) return x.apply("Squeeze");
  // The rank depends on the sizes, so the shape is what is left of the old one.
  const Tensor shape = x.shape();
  const Tensor rank = shape.apply("Size");
  const Tensor axes = op.emit.op("Range", {rank.like(0), rank, rank.like(1)});
  Tensor named = op.emit.constant(0, DType::Bool);
  for (const int64_t axis : op.axes("dim")) {
    named = binary("Or", named, equal(axis < 0 ? axes - rank : axes, static_cast<double>(axis)));
  }
  const Tensor dropped = binary("And", named, equal(shape, 1));
  return x.reshape(op.emit.op("Compress", {shape, ~dropped}, {{"axis", 0}}));
}

Results expand(Op op) {
  if (const auto dims = op.resultDims()) return op.input(0).expand(*dims);
  if (op[1].isTensor()) return op.emit.op("Expand", {op.input(0), op.input(1).shape()});
  const Tensor sizes = op.input(1);
  return op.emit.op("Expand", {op.input(0), where(sizes < 0, 1, sizes)});
}

Results repeat(Op op) {
  const Tensor x = op.input(0);
  const Dims counts = op.integers(1);
  Tensor padded = x.unsqueeze(allAxes(std::max<int64_t>(std::ssize(counts) - x.rank(), 0)));
  const Dims all = Dims(static_cast<size_t>(padded.rank()) - counts.size(), 1) + counts;
  return all.empty() ? x : op.emit.op("Tile", {padded, op.emit.shape(all)});
}

Results repeatEach(Op op) {
  Tensor x = op.input(0);
  if (!op.given("dim") || x.rank() == 0) x = x.reshape({product(x.dims())});
  const int64_t axis = op.given("dim") ? x.axis(op.constant("dim")) : 0;
  const Tensor count = op.input("repeats", DType::Int64);
  if (product(count.dims()) != 1) throw Undecidable("the counts are not known");
  Expr times = op["repeats"].isTensor() ? freshSize() : op.integer("repeats");
  if (!op.emit.knows(times)) op.emit.learnInteger(count.reshape(Dims()), times);
  const Tensor spread = x.unsqueeze({axis + 1});
  return spread.expand(withDim(spread.dims(), axis + 1, times))
      .reshape(withDim(x.dims(), axis, x.dim(axis) * times));
}

Results moveAxes(Op op) {
  const Tensor x = op.input(0);
  if (x.rank() == 0) return x;
  Axes order(static_cast<size_t>(x.rank()), -1);
  const Axes sources = op.axes(1);
  for (size_t i = 0; i < sources.size(); ++i)
    order[normalizeAxis(op.axes(2)[i], x.rank())] = x.axis(sources[i]);
  for (const int64_t axis : allAxes(x.rank())) {
    if (std::ranges::count(order, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return x.permute(order);
}

Results reverseAxes(Op op) {
  Axes order = allAxes(op.input(0).rank());
  std::ranges::reverse(order);
  return op.input(0).permute(order);
}

Results flip(Op op) {
  Tensor x = op.input(0);
  if (x.fact().shape == Dims()) return x;
  for (const int64_t axis : op.axes("dims"))
    x = x.slice(axis, -1, -std::numeric_limits<int64_t>::max(), -1);
  return x;
}

Results pixelShuffle(Op op) {
  const Tensor x = op.input(0);
  const Expr factor = op.integer(1);
  const Dims result = op.resultDims().value();
  if (x.rank() == 4 && factor.constant() && isFloating(x.dtype()) && op.emit.opset() >= 11) {
    return op.emit.op("DepthToSpace", {x}, {{"blocksize", *factor.constant()}, {"mode", "CRD"}});
  }
  const Expr planes = product(subDims(result, 0, -2));
  return x.reshape({planes, factor, factor, x.dim(-2), x.dim(-1)})
      .permute({0, 3, 1, 4, 2})
      .reshape(result);
}

Results pixelUnshuffle(Op op) {
  const Tensor x = op.input(0);
  const Expr factor = op.integer(1);
  const Dims result = op.resultDims().value();
  const Dims blocks{product(subDims(x.dims(), 0, -2)), result.end()[-2], factor, result.back(),
                    factor};
  return x.reshape(blocks).permute({0, 2, 4, 1, 3}).reshape(result);
}

Results broadcastAll(Op op) {
  Tensors results;
  const Dims dims = op.result().items().at(0).tensor().dims();
  for (const Tensor& x : op.inputs(0)) results.push_back(x.expand(dims));
  return Lowered::list(results);
}

Results meshgrid(Op op) {
  Tensors grids = op.inputs(0);
  const bool swaps = grids.size() > 1 && op.given("indexing") && op.text("indexing") == "xy";
  const Dims dims = op.result().items().at(0).tensor().dims();
  for (int64_t i = 0; i < std::ssize(grids); ++i) {
    const int64_t axis = swaps && i < 2 ? 1 - i : i;
    grids[i] = grids[i].reshape(withDim(Dims(dims.size(), 1), axis, dims[axis])).expand(dims);
  }
  return Lowered::list(grids);
}

const Lowerings kViews{
    aten::Operands::Tensors,
    {
        {"contiguous clone detach alias lift_fresh lift_fresh_copy resolve_conj resolve_neg "
         "positive cpu "
         "cuda pin_memory prim::data prim::unchecked_cast to_dense view_as_real view_as_complex "
         "lift data",
         same},
        {"to _to_copy type_as", [](Op op) { return op.promoted(0); }},
        {"view reshape view_as reshape_as _unsafe_view unflatten ravel atleast_1d atleast_2d "
         "atleast_3d",
         regroup},
        {"view.dtype view_copy.dtype",
         Refuse{"ONNX cannot read the bits of one dtype as another; convert with .to()"}},
        {"atleast_1d.Sequence atleast_2d.Sequence atleast_3d.Sequence",
         [](Op op) {
           Tensors results = op.inputs(0);
           for (size_t i = 0; i < results.size(); ++i) {
             results[i] = results[i].reshape(op.result().items().at(i).tensor().dims());
           }
           return Lowered::list(results);
         }},
        {"flatten", flatten},
        {"squeeze", squeeze},
        {"unsqueeze", [](Op op) { return op.input(0).unsqueeze(op.axes("dim")); }},
        {"permute", [](Op op) { return op.input(0).permute(op.axes(1)); }},
        {"transpose swapaxes swapdims",
         [](Op op) { return op.input(0).transpose(op.constant(1), op.constant(2)); }},
        {"t numpy_T matrix_H", reverseAxes},
        {"mT mH adjoint", [](Op op) { return op.input(0).transpose(-1, -2); }},
        {"movedim moveaxis", moveAxes},
        {"expand expand_as broadcast_to", expand},
        {"broadcast_tensors", broadcastAll},
        {"meshgrid", meshgrid},
        {"repeat tile", repeat},
        {"repeat_interleave.self_int", repeatEach},
        {"repeat_interleave.self_Tensor", repeatEach,
         [](const aten::Call& call) { return product(call.dims(1)) != 1; }},
        {"flip", flip},
        {"pixel_shuffle", pixelShuffle},
        {"pixel_unshuffle", pixelUnshuffle},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
