// Reading and writing elements at positions that tensors hold.

#include <algorithm>
#include <cmath>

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

/// The indices of `x[...]`, each of which stands for one axis.
struct Subscript {
  explicit Subscript(Op op) {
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
  }

  Dims common() const {
    Dims dims;
    for (const Tensor& each : indices) dims = broadcast(dims, each.dims());
    return dims;
  }

  /// As `GatherND` and `ScatterND` take them.
  Tensor stacked() const {
    const Dims dims = common();
    Tensors parts;
    for (const Tensor& each : indices) parts.push_back(each.expand(dims).unsqueeze({-1}));
    return parts[0].emitter().concat(parts, -1);
  }

  /// The indexed axes, and then the others.
  Axes indexedFirst(int64_t rank) const {
    Axes order = axes;
    std::ranges::copy_if(allAxes(rank), std::back_inserter(order),
                         [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
    return order;
  }

  /// From `GatherND`'s result to torch's, where indices of adjacent axes keep their place.
  Axes resultOrder(int64_t rank) const {
    Axes order = allAxes(rank);
    const auto rest = order.begin() + std::ssize(common());
    if (axes.back() - axes.front() + 1 == std::ssize(axes))
      std::rotate(order.begin(), rest, rest + axes.front());
    return order;
  }

  Axes axes;
  Tensors indices;
};

Axes inverseOf(const Axes& order) {
  Axes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

Results index(Op op) {
  const Tensor x = op.input(0);
  const Subscript at(op);
  if (at.indices.size() < 2) return at.indices.empty() ? x : x.gather(at.axes[0], at.indices[0]);
  const Tensor taken = binary("GatherND", x.permute(at.indexedFirst(x.rank())), at.stacked());
  return taken.permute(at.resultOrder(taken.rank()));
}

bool putsOneByMask(const aten::Call& call) {
  const Facts& indices = call["indices"].items();
  return std::ranges::count_if(indices, &Fact::isTensor) == 1 && indices.back().isTensor() &&
         indices.back().tensor().dtype == DType::Bool && product(call.dims("values")) == 1;
}

Results indexPut(Op op) {
  const Tensor x = op.input(0);
  const Tensor values = op.promoted("values");
  if (op.flag("accumulate")) throw Undecidable("its indices are not known");
  if (putsOneByMask(op)) {
    const Tensors indices = op.inputs(1);
    const Dims trailing(static_cast<size_t>(x.rank() - indices.back().rank()) + 1 - indices.size(),
                        1);
    return where(indices.back().reshape(indices.back().dims() + trailing), values.reshape(Dims()),
                 x);
  }
  const Subscript at(op);
  const Tensor moved = x.permute(at.indexedFirst(x.rank()));
  const Dims updated = at.common() + subDims(moved.dims(), std::ssize(at.axes));
  const Axes order = at.resultOrder(std::ssize(updated));
  const int64_t spare = std::max<int64_t>(values.rank() - std::ssize(updated), 0);
  const Tensor updates =
      values.squeeze(allAxes(spare)).expand(permute(updated, order)).permute(inverseOf(order));
  return op.emit.op("ScatterND", {moved, at.stacked(), updates})
      .permute(inverseOf(at.indexedFirst(x.rank())));
}

/// ONNX Runtime's `ScatterND` loses sums when its threads meet.
bool lacksIndexPut(const Query& call) {
  return call.flag("accumulate") || (call.opset < 11 && !putsOneByMask(call)) ||
         call.tensor(0).contents;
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

Tensor scatter(Op op, std::string_view reduction, const Tensor& target, Tensor values) {
  const Tensor x = atLeastVector(target);
  const Tensor positions = atLeastVector(op.input("index"));
  if (positions.fact().shape && product(positions.dims()) == 0) return target;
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
  return scatter(op,
                 !op.takes("reduce")          ? ""
                 : op.text("reduce") == "add" ? "add"
                                              : "mul",
                 op.input(0), op.promoted(3));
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
  const Tensor reduced = scatter(op, found->second, op.input(0), op.promoted(3));
  if (!found->first.starts_with('a') || !isFloating(op.type())) return reduced;
  // ONNX Runtime passes over a NaN.
  const auto flags = [](const Tensor& x) { return x.apply("IsNaN").to(DType::Int32); };
  return where(scatter(op, "max", flags(op.input(0)), flags(op.promoted(3))) > 0, NAN, reduced);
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
        {"scatter_add", [](Op op) { return scatter(op, "add", op.input(0), op.promoted(3)); },
         below(16)},
        {"index_put", indexPut, lacksIndexPut},
        {"scatter_reduce", scatterReduce,
         [](const aten::Call& call) {
           return call.text("reduce") == "mean" || !call.flag("include_self");
         }},
        {"index_fill", indexFill},
        {"index_copy", indexCopy},
        {"masked_select", maskedSelect},
        {"nonzero argwhere", nonzero},
        {"nonzero_numpy where", [](Op op) { return Lowered::list(positionsByAxis(op.input(0))); }},
        {"one_hot", oneHot,
         [](const aten::Call& call) { return call.integer("num_classes") == -1; }},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
