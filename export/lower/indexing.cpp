// Reading and writing elements at positions that tensors hold.

#include <algorithm>

#include "csrc/shape/kernels/broadcast.h"
#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

bool isMask(const Tensor& index) {
  return index.dtype() == DType::Bool || index.dtype() == DType::UInt8;
}

/// A row for each axis, and a column for each element that is not zero.
Tensor nonzeroPositions(const Tensor& x) { return x.to(DType::Bool).apply("NonZero"); }

Tensors positionsByAxis(const Tensor& x) {
  const Tensor positions = nonzeroPositions(x.rank() == 0 ? x.unsqueeze({0}) : x);
  Tensors rows;
  for (int64_t axis = 0; axis < std::max<int64_t>(x.rank(), 1); ++axis) {
    rows.push_back(positions.gather(0, x.emitter().scalar(Expr(axis), DType::Int64)));
  }
  return rows;
}

Results index(Op op) {
  const Tensor x = op.input(0);
  Axes axes;
  Tensors indices;
  for (int64_t axis = 0; const Tensor& given : op.inputs(1)) {
    if (given && isMask(given) && given.rank() == 0) {
      throw Refusal("TorchScript cannot index by a mask of no dims; unsqueeze both tensors");
    }
    for (const Tensor& each : !given          ? Tensors()
                              : isMask(given) ? positionsByAxis(given)
                                              : Tensors{given}) {
      axes.push_back(axis++);
      indices.push_back(each.to(DType::Int64));
    }
    axis += given ? 0 : 1;
  }
  if (indices.size() < 2) return indices.empty() ? x : x.gather(axes[0], indices[0]);

  Dims common;
  for (const Tensor& each : indices) common = broadcast(common, each.dims());
  for (Tensor& each : indices) each = each.expand(common).unsqueeze({-1});
  Axes order = axes;
  std::ranges::copy_if(allAxes(x.rank()), std::back_inserter(order),
                       [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  const Tensor taken = binary("GatherND", x.permute(order), op.emit.concat(indices, -1));
  // Indices of adjacent axes keep their place, and others come first.
  if (axes.back() - axes.front() + 1 != std::ssize(axes)) return taken;
  order = allAxes(taken.rank());
  std::rotate(order.begin(), order.begin() + std::ssize(common),
              order.begin() + std::ssize(common) + axes.front());
  return taken.permute(order);
}

/// A 0-d tensor is indexed as a vector of one element.
Tensor atLeastVector(const Tensor& x) { return x.fact().shape == Dims() ? x.unsqueeze({0}) : x; }

Tensor shapedAsResult(Op op, const Tensor& x) {
  return op.result().tensor().shape == Dims() ? x.reshape(Dims()) : x;
}

Results gather(Op op) {
  const Tensor x = atLeastVector(op.input(0));
  const Tensor positions = atLeastVector(op.input("index"));
  // Only an empty index may have another rank.
  if (op.resultDims() && (product(*op.resultDims()) == 0 || x.rank() != positions.rank())) {
    return op.emit.full(op.emit.shape(*op.resultDims()), x.like(0));
  }
  return shapedAsResult(
      op, op.emit.op("GatherElements", {x, positions}, {{"axis", x.axis(op.constant("dim"))}}));
}

Results scatter(Op op, std::string_view reduction) {
  const Tensor x = atLeastVector(op.input(0));
  const Tensor positions = atLeastVector(op.input("index"));
  if (positions.fact().shape && product(positions.dims()) == 0) return op.input(0);
  Tensor values = op.promoted(3);
  if (values.fact().shape == Dims()) values = op.emit.full(positions.shape(), values);
  // The source may be larger than the positions.
  for (int64_t axis = 0; axis < values.rank(); ++axis)
    values = values.slice(axis, 0, positions.dim(axis));
  Settings settings{{"axis", x.axis(op.constant("dim"))}};
  if (!reduction.empty()) settings.emplace_back("reduction", reduction);
  // ONNX Runtime cannot combine half floats.
  const DType dtype =
      !reduction.empty() && isFloating(x.dtype()) ? promote(x.dtype(), DType::Float32) : x.dtype();
  return shapedAsResult(
      op, op.emit.op("ScatterElements", {x.to(dtype), positions, values.to(dtype)}, settings));
}

Results scatterAsAsked(Op op) {
  return scatter(op, !op.takes("reduce") ? "" : op.text("reduce") == "add" ? "add" : "mul");
}

Results scatterReduce(Op op) {
  static const std::map<std::string, std::string_view> kReductions{
      {"sum", "add"}, {"prod", "mul"}, {"amax", "max"}, {"amin", "min"}};
  const auto found = kReductions.find(op.text("reduce"));
  if (found == kReductions.end() || !op.flag("include_self"))
    throw Undecidable("its operands are not known well enough");
  if (found->first.starts_with('a') && op.emit.opset() < 18) {
    throw Refusal("it scatters extremes; use a newer opset, 18 or later");
  }
  return scatter(op, found->second);
}

Results indexFill(Op op) {
  const Tensor x = atLeastVector(op.input(0));
  const int64_t axis = x.axis(op.constant("dim"));
  const Tensor positions = atLeastVector(op.input("index"));
  const Tensor none = op.emit.full(op.emit.size(x.dim(axis)), op.emit.constant(0, DType::Int64));
  const Tensor marks = op.emit.op("ScatterElements",
                                  {none, positions, op.emit.full(positions.shape(), none.like(1))});
  const Dims along = withDim(Dims(x.dims().size(), 1), axis, x.dim(axis));
  return shapedAsResult(op, where(marks.to(DType::Bool).reshape(along), op.promoted("value"), x));
}

Results indexCopy(Op op) {
  const Tensor x = atLeastVector(op.input(0));
  const Tensor source = atLeastVector(op.input("source"));
  const int64_t axis = x.axis(op.constant("dim"));
  const Dims along = withDim(Dims(x.dims().size(), 1), axis, source.dim(axis));
  const Tensor positions = op.input("index").reshape(along).expand(source.dims());
  return shapedAsResult(op,
                        op.emit.op("ScatterElements", {x, positions, source}, {{"axis", axis}}));
}

Results maskedSelect(Op op) {
  const Dims dims = broadcast(op.dims(0), op.dims(1));
  const Tensor mask = op.input(1, DType::Bool).expand(dims).reshape({product(dims)});
  return op.emit.op("Compress", {op.input(0).expand(dims).reshape({product(dims)}), mask},
                    {{"axis", 0}});
}

Results nonzero(Op op) {
  const Tensor x = op.input(0);
  if (x.fact().shape != Dims()) return nonzeroPositions(x).permute({1, 0});
  return nonzeroPositions(x.unsqueeze({0})).permute({1, 0}).slice(1, 0, 0);
}

Results oneHot(Op op) {
  const Tensor classes = op.emit.range(op.integer("num_classes"));
  return equal(op.input(0).unsqueeze({-1}), classes);
}

const Lowerings kIndexing{
    aten::Operands::Tensors,
    {
        {"index.Tensor index.Tensor_hacked_twin", index},
        {"index_select",
         [](Op op) {
           return shapedAsResult(op,
                                 atLeastVector(op.input(0))
                                     .gather(op.constant("dim"), atLeastVector(op.input("index"))));
         }},
        {"embedding", [](Op op) { return op.input("weight").gather(0, op.input("indices")); }},
        {"take",
         [](Op op) { return op.input(0).reshape({product(op.dims(0))}).gather(0, op.input(1)); }},
        {"gather", gather},
        {"scatter", scatterAsAsked},
        {"scatter_add", [](Op op) { return scatter(op, "add"); }},
        {"scatter_reduce", scatterReduce, always},
        {"index_fill", indexFill},
        {"index_copy", indexCopy},
        {"masked_select", maskedSelect},
        {"nonzero argwhere", nonzero},
        {"nonzero_numpy where", [](Op op) { return Lowered::list(positionsByAxis(op.input(0))); }},
        {"one_hot", oneHot,
         [](const aten::Call& call) { return call.integer("num_classes") == -1; }},
        {"index_put index_add masked_scatter take_along_dim embedding_renorm bincount searchsorted "
         "isin "
         "unique_consecutive tril_indices triu_indices",
         {},
         always},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
