// Operators that rearrange a tensor's dims.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/reshape.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// The `_copy` twin of a view lays its elements out anew.
template <TensorFact (*View)(const Call&)>
Rule view() {
  return typed(selfType, [](const Call& call) {
    TensorFact result = View(call);
    if (call.name().ends_with("_copy")) result.layout = {};
    return result;
  });
}

/// For an operator that makes a view where it can, and otherwise a copy.
TensorFact reshapedSelf(const Call& call, Dims shape) {
  const TensorFact& self = call.tensor(0);
  TensorFact result = reshaped(self, std::move(shape));
  if (self.layout.offset == Expr(0)) result.layout.offset = 0;
  result.layout.fillsStorage = self.layout.fillsStorage;
  return result;
}

Dims targetShape(const Call& call) { return call[1].isTensor() ? call.dims(1) : call.integers(1); }

TensorFact reshapeTo(const Call& call) {
  if (!call.tensor(0).shape) SymbolMap::instance().markIncomplete();
  return reshapedSelf(call, reshape(call.tensor(0).shape, targetShape(call)));
}

/// A view cannot merge two dims that have a gap between them in memory.
void demandViewable(const TensorFact& self, const Dims& target) {
  const auto strides = self.layout.contiguous ? std::nullopt : stridesOf(self);
  if (!strides) return;
  const Dims& dims = self.dims();
  const Dims boundaries = defaultStrides(target);
  const Dims inner = defaultStrides(dims);
  for (size_t axis = 0; axis + 1 < dims.size(); ++axis) {
    if (std::ranges::find(boundaries, inner[axis]) != boundaries.end()) continue;
    Cond possible = isEmpty(dims) || eq(dims[axis], 1) || eq(dims[axis + 1], 1) ||
                    eq((*strides)[axis], (*strides)[axis + 1] * dims[axis + 1]);
    for (const Expr boundary : boundaries) possible = possible || eq(boundary, inner[axis]);
    demand(possible, "the tensor's strides do not allow this view; use reshape");
  }
}

TensorFact viewAs(const Call& call) {
  TensorFact result = reshapeTo(call);
  if (!call.name().ends_with("_copy")) demandViewable(call.tensor(0), result.dims());
  return result;
}

Dims viewAsType(const Call& call) {
  const int from = bitWidth(selfType(call));
  const int to = bitWidth(askedOrSelf(call));
  if (from == 0 || to == 0) throw Undecidable("a dtype is not known");
  if (from == to) return call.dims(0);
  if (!call.tensor(0).layout.defaultStrides) SymbolMap::instance().markIncomplete();
  const Expr bits = call.tensor(0).dim(-1) * from;
  demand(eq(mod(bits, to), 0), "the last dim does not divide into elements of the new type");
  return withDim(call.dims(0), -1, floorDiv(bits, to));
}

Dims viewAsComplex(const Call& call) {
  unify(call.tensor(0).dim(-1), 2, "the last dim and the parts of a complex number");
  return withoutDim(call.dims(0), -1);
}

TensorFact flattenAxes(const Call& call) {
  const Dims dims = atLeast1d(call.dims(0));
  return reshapedSelf(call, flatten(dims, call.constant(1), call.constant(2)));
}

TensorFact ravel(const Call& call) { return reshaped(call.tensor(0), Dims{product(call.dims(0))}); }

TensorFact unflatten(const Call& call) {
  const Dims& dims = call.dims(0);
  const auto axis = static_cast<int64_t>(normalizeAxis(call.constant("dim"), dims));
  const Dims sizes = call.integers("sizes");
  demand(!sizes.empty(), "there must be a size to unflatten into");
  const Dims split = reshape(Dims{dims[axis]}, sizes);
  return reshapedSelf(call, subDims(dims, 0, axis) + split + subDims(dims, axis + 1));
}

TensorFact unsqueezeAxis(const Call& call) {
  return reshapedSelf(call, unsqueeze(call.dims(0), {call.constant("dim")}));
}

TensorFact squeeze(const Call& call) {
  const TensorFact& self = call.tensor(0);
  const Axes axes = call.takes("dim") ? call.axes("dim") : allAxes(self.rank());
  const std::vector<bool> named = axisMask(axes, std::max<int64_t>(self.rank(), 1));
  Dims kept;
  for (size_t axis = 0; axis < self.dims().size(); ++axis) {
    const Cond dropped = named[axis] ? eq(self.dims()[axis], 1) : Cond(false);
    if (!dropped.isDecided()) return {self.dtype, std::nullopt};
    if (dropped.isFalse()) kept.push_back(self.dims()[axis]);
  }
  return reshapedSelf(call, std::move(kept));
}

template <size_t Rank>
Fact atLeast(const Call& call) {
  const auto raised = [](const Fact& tensor) -> Fact {
    Dims dims = tensor.tensor().dims();
    while (dims.size() < Rank) dims = dims.size() == 2 ? dims + Dims{1} : Dims{1} + dims;
    return reshaped(tensor.tensor(), std::move(dims));
  };
  return call[0].isTensor() ? raised(call[0]) : mapChildren(call[0], raised).withId(0);
}

TensorFact swapped(const TensorFact& tensor, int64_t a, int64_t b) {
  Axes order = allAxes(std::max<int64_t>(tensor.rank(), 1));
  std::swap(order[normalizeAxis(a, std::ssize(order))], order[normalizeAxis(b, std::ssize(order))]);
  return permuted(tensor, tensor.rank() == 0 ? Axes() : order);
}

TensorFact transpose(const Call& call) {
  return swapped(call.tensor(0), call.constant(1), call.constant(2));
}

TensorFact transposeMatrix(const Call& call) {
  dimsOfRank(call, 0, 0, 2);
  return swapped(call.tensor(0), 0, -1);
}

TensorFact transposeMatrices(const Call& call) {
  return swapped(call.tensor(0), call.dims(0).empty() ? 0 : -2, -1);
}

TensorFact reverseAxes(const Call& call) {
  const Axes order = allAxes(call.tensor(0).rank());
  return permuted(call.tensor(0), Axes(order.rbegin(), order.rend()));
}

TensorFact permuteAxes(const Call& call) { return permuted(call.tensor(0), call.axes(1)); }

TensorFact moveAxes(const Call& call) {
  const int64_t rank = std::max<int64_t>(call.tensor(0).rank(), 1);
  const Axes sources = call.axes(1);
  const Axes destinations = call.axes(2);
  demand(sources.size() == destinations.size(), "each source axis needs one destination");
  const std::vector<bool> moved = axisMask(sources, rank);
  const std::vector<bool> filled = axisMask(destinations, rank);
  if (call.dims(0).empty()) return permuted(call.tensor(0), {});
  Axes order(rank);
  for (size_t i = 0; i < sources.size(); ++i) {
    order[normalizeAxis(destinations[i], rank)] = sources[i];
  }
  for (int64_t axis = 0, next = 0; axis < rank; ++axis) {
    if (filled[axis]) continue;
    while (moved[next]) ++next;
    order[axis] = next++;
  }
  return permuted(call.tensor(0), order);
}

TensorFact expand(const Call& call) {
  const TensorFact& self = call.tensor(0);
  Dims target = targetShape(call);
  if (!self.shape) {
    SymbolMap::instance().markIncomplete();
    for (Expr& size : target) size = ge(size, 0).isTrue() ? size : freshSize();
    return {self.dtype, target};
  }
  const int64_t added = std::ssize(target) - self.rank();
  demand(added >= 0, "a tensor cannot expand to fewer dims");
  for (int64_t axis = 0; axis < std::ssize(target); ++axis) {
    Expr& size = target[axis];
    demand(ge(size, axis < added ? 0 : -1), "a size is negative");
    if (axis >= added) size = select(lt(size, 0), self.dims()[axis - added], size);
  }
  demandBroadcastsTo(self.dims(), target);
  return expanded(self, target);
}

Fact broadcastTensors(const Call& call) {
  const std::vector<TensorFact> tensors = call.tensors(0);
  Dims shape;
  for (const TensorFact& tensor : tensors) shape = broadcast(shape, tensor.dims());
  Facts results;
  for (const TensorFact& tensor : tensors) results.emplace_back(expanded(tensor, shape));
  return Fact::list(std::move(results));
}

/// Demands that a view ends inside the storage, whose size is only known for some tensors.
void demandWithinStorage(const Call& call, const Dims& sizes, Expr last) {
  const TensorFact& self = call.tensor(0);
  SymbolMap& map = SymbolMap::instance();
  if (!self.shape || !self.layout.offset || !(self.layout.contiguous || self.layout.fillsStorage)) {
    map.markIncomplete();
    return;
  }
  const Cond inside = isEmpty(sizes) || lt(last, *self.layout.offset + product(self.dims()));
  const auto mayHaveResized = [&](ObjectId written) {
    return map.heap().aliasClass(written) == map.heap().aliasClass(call[0].id());
  };
  if (self.layout.fillsStorage &&
      std::ranges::none_of(map.heap().structureWrites(), mayHaveResized)) {
    demand(inside, "the view reaches past the end of the storage");
  } else if (!inside.isTrue()) {
    map.markIncomplete();
  }
}

TensorFact asStrided(const Call& call) {
  TensorFact result(selfType(call), sizesOf(call, "size"));
  const Dims& sizes = result.dims();
  const Dims strides = sizesOf(call, "stride");
  demand(sizes.size() == strides.size(), "each size needs one stride");
  result.layout.strides = strides;
  result.layout.offset = call.given("storage_offset") ? call.optionalInteger("storage_offset")
                                                      : call.tensor(0).layout.offset;
  Expr last = result.layout.offset.value_or(0);
  demand(ge(last, 0), "the storage offset is negative");
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    last = last + (sizes[axis] - 1) * strides[axis];
  demandWithinStorage(call, sizes, last);
  return result;
}

Dims resize(const Call& call) { return call[1].isTensor() ? call.dims(1) : sizesOf(call, 1); }

Dims setStorage(const Call& call) {
  if (call.takes("size")) return sizesOf(call, "size");
  return call.takes("source") ? call.dims("source") : Dims{0};
}

const Rules kRules(Operands::Tensors,
                   {
                       {"view view_as view_copy _unsafe_view",
                        ifTakes("dtype", returns(askedOrSelf, viewAsType), view<viewAs>())},
                       {"reshape reshape_as _reshape_copy", view<reshapeTo>()},

                       {"view_as_complex view_as_complex_copy",
                        returns(selfComplex, viewAsComplex)},
                       {"view_as_real view_as_real_copy",
                        returns(selfReal, [](const Call& call) { return call.dims(0) + Dims{2}; })},
                       {"flatten", view<flattenAxes>()},
                       {"ravel", view<ravel>()},
                       {"unflatten", view<unflatten>()},
                       {"unsqueeze unsqueeze_copy", view<unsqueezeAxis>()},
                       {"squeeze squeeze_copy", view<squeeze>()},
                       {"atleast_1d", atLeast<1>},
                       {"atleast_2d", atLeast<2>},
                       {"atleast_3d", atLeast<3>},
                       {"transpose transpose_copy swapaxes swapdims", view<transpose>()},
                       {"t t_copy matrix_H", view<transposeMatrix>()},
                       {"mT mH adjoint", view<transposeMatrices>()},
                       {"numpy_T", view<reverseAxes>()},
                       {"permute permute_copy", view<permuteAxes>()},
                       {"movedim moveaxis", view<moveAxes>()},
                       {"expand expand_as expand_copy broadcast_to", view<expand>()},
                       {"broadcast_tensors", broadcastTensors},
                       {"as_strided as_strided_copy", view<asStrided>()},
                       {"resize resize_ resize_as resize_as_", returns(selfType, resize)},
                       {"set_", returns(selfType, setStorage)},
                   });

}  // namespace
}  // namespace shapeprop::aten
