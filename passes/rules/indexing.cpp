// Operators that read or write the elements that other tensors pick.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/slice.h"
#include "csrc/shape/merge.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

bool isMask(const TensorFact& index) {
  if (index.dtype == DType::Unknown) throw Undecidable("an index may be a mask");
  return index.dtype == DType::Bool || index.dtype == DType::UInt8;
}

/// NumPy's advanced indexing. The indices' broadcast shape replaces the dims that they pick from
/// if those are adjacent, and otherwise comes first.
Dims indexedShape(const Call& call) {
  const Dims& dims = call.dims(0);
  Dims picked;
  Axes axes;
  std::vector<std::pair<TensorFact, Expr>> bounded;
  int64_t axis = 0;
  const auto nextDim = [&] {
    demand(axis < std::ssize(dims), "there are more indices than dims");
    return dims[axis++];
  };
  for (const Fact& index : elementsOf(call["indices"])) {
    if (index.isNone()) {
      nextDim();
    } else if (!isMask(index.tensor())) {
      axes.push_back(axis);
      bounded.emplace_back(index.tensor(), nextDim());
      picked = broadcast(picked, index.tensor().dims());
    } else {
      if (index.tensor().rank() == 0) throw Undecidable("a mask has no dims");
      for (const Expr size : index.tensor().dims()) {
        axes.push_back(axis);
        unify(size, nextDim(), "the dims of a mask and of the tensor");
      }
      picked = broadcast(picked, Dims{countNonzero(index)});
    }
  }
  if (axes.empty()) return dims;
  const bool adjacent = axes.back() - axes.front() + 1 == std::ssize(axes);
  const Dims rest = reduce(dims, axes, false);
  const int64_t at = adjacent ? axes.front() : 0;
  Dims shape = subDims(rest, 0, at) + picked + subDims(rest, at);
  for (const auto& [index, size] : bounded) {
    demand(isEmpty(picked) || gt(size, 0), "an empty dim cannot be indexed");
  }
  unless(isEmpty(shape), [&] {
    for (const auto& [index, size] : bounded) demandIndicesWithin(index, -size, size);
  });
  return shape;
}

TensorFact index(const Call& call) {
  TensorFact result(selfType(call), indexedShape(call));
  const Facts indices = elementsOf(call["indices"]);
  if (indices.size() == 1 && indices[0].isTensor() && !isMask(indices[0].tensor())) {
    result.contents = gathered(call.tensor(0), 0, indices[0].tensor()).contents;
  }
  return result;
}

/// For an operator that gives self's shape whatever the other operands are.
template <void (*Checks)(const Call&)>
Dims checkedSelf(const Call& call) {
  try {
    Checks(call);
  } catch (const Undecidable&) {
    SymbolMap::instance().markIncomplete();
  }
  return call.dims(0);
}

void indexPut(const Call& call) {
  const Dims target = indexedShape(call);
  const Dims& values = call.dims("values");
  // One value for a mask is a masked fill, which takes it in any rank.
  const bool surplus = values.size() > target.size();
  unless(surplus ? eq(product(values), 1) : Cond(false),
         [&] { demandBroadcastsTo(values, target); });
}

/// The length of an index that must be a vector or a scalar.
Expr indexLength(const Call& call) { return product(dimsOfRank(call, "index", 0, 1)); }

TensorFact indexSelect(const Call& call) {
  const TensorFact& self = call.tensor(0);
  const int64_t axis = call.constant("dim");
  const TensorFact indices = reshaped(call.tensor("index"), Dims{indexLength(call)});
  const Expr size = sizeAlong(self.dims(), axis);
  if (self.rank() == 0) {
    unify(indices.dim(0), 1, "the numbers of indices and of elements of a scalar");
    return {self.dtype, Dims()};
  }
  TensorFact result = gathered(self, axis, indices);
  result.layout = layoutOf(Memory::LikeOperandsInBuffer, call);
  demandIndicesWithin(indices, 0, size);
  return result;
}

TensorFact embedding(const Call& call) {
  const Dims& table = dimsOfRank(call, "weight", 2);
  const Dims shape = call.dims("indices") + Dims{table[1]};
  demandIndicesWithin(call.tensor("indices"), 0, table[0]);
  return {selfType(call), shape, layoutOf(Memory::Packed, call)};
}

/// The results after the first serve the backward pass, and their shapes depend on the kernel.
Shapes embeddingBag(const Call& call) {
  const Dims& table = dimsOfRank(call, "weight", 2);
  const Expr offsets = dimsOfRank(call, "offsets", 1).front();
  dimsOfRank(call, "indices", 1, 2);
  const Expr bags = offsets - (call.flag("include_last_offset") ? 1 : 0);
  demand(ge(bags, 0), "there is no last offset");
  if (call.given("per_sample_weights")) {
    unify(product(call.dims("per_sample_weights")), product(call.dims("indices")),
          "the numbers of weights and of indices");
  }
  return {{bags, table[1]}};
}

/// `gather` and `scatter`: apart from `axis`, the index may be no larger than `operand`.
void demandCovers(const Dims& operand, const Dims& index, std::optional<int64_t> axis) {
  const Dims outer = atLeast1d(operand);
  const Dims inner = atLeast1d(index);
  demand(outer.size() == inner.size(), "the index must have the rank of the tensor");
  for (size_t i = 0; i < outer.size(); ++i) {
    if (axis && i == normalizeAxis(*axis, outer)) continue;
    demand(le(inner[i], outer[i]), "the index is larger than the tensor");
  }
}

void scatter(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr size = sizeAlong(call.dims(0), axis);
  unless(isEmpty(call.dims("index")), [&] {
    demandCovers(call.dims(0), call.dims("index"), axis);
    if (call.takes("src")) demandCovers(call.dims("src"), call.dims("index"), std::nullopt);
    demandIndicesWithin(call.tensor("index"), 0, size);
  });
}

TensorFact gather(const Call& call) {
  checkedSelf<scatter>(call);
  const TensorFact& self = call.tensor(0);
  TensorFact result(self.dtype, call.dims("index"), layoutOf(Memory::LikeOperandsInBuffer, call));
  if (self.rank() == 1) result.contents = gathered(self, 0, call.tensor("index")).contents;
  return result;
}

Dims takeAlong(const Call& call) {
  const Dims& indices = call.dims("indices");
  if (!call.given("dim")) {
    demand(isEmpty(indices) || !isEmpty(call.dims(0)), "an index is out of range");
    return {product(indices)};
  }
  const int64_t axis = call.constant("dim");
  demand(indices.size() == call.dims(0).size(), "the index must have the rank of the tensor");
  Dims shape = broadcast(withDim(call.dims(0), axis, 1), indices);
  demand(isEmpty(shape) || gt(call.tensor(0).dim(axis), 0), "an index is out of range");
  return shape;
}

Dims take(const Call& call) {
  const Expr size = product(call.dims(0));
  demandIndicesWithin(call.tensor("index"), -size, size);
  return call.dims("index");
}

void put(const Call& call) {
  unify(product(take(call)), product(call.dims("source")), "the numbers of indices and of values");
}

/// `index_add`, `index_copy` and `index_reduce`
void combineSlices(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Dims self = atLeast1d(call.dims(0));
  const Dims slices = withDim(self, axis, indexLength(call));
  unifyShapes(atLeast1d(call.dims("source")), slices, "the source and the indexed slices");
  unless(isEmpty(slices),
         [&] { demandIndicesWithin(call.tensor("index"), 0, sizeAlong(self, axis)); });
}

void indexFill(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr size = sizeAlong(call.dims(0), axis);
  if (call["value"].isTensor()) dimsOfRank(call, "value", 0);
  unless(isEmpty(withDim(atLeast1d(call.dims(0)), axis, indexLength(call))),
         [&] { demandIndicesWithin(call.tensor("index"), -size, size); });
}

Dims maskedSelect(const Call& call) {
  const Dims& mask = call.dims("mask");
  const Dims shape = broadcastOperands(call);
  // Broadcasting repeats each element of the mask equally often.
  Expr copies = product(subDims(shape, 0, std::ssize(shape) - std::ssize(mask)));
  for (size_t back = 1; back <= mask.size(); ++back) {
    const Expr size = mask[mask.size() - back];
    const Expr full = shape[shape.size() - back];
    if (!eq(size, full).isTrue()) copies = copies * select(eq(size, 1), full, 1);
  }
  return {countNonzero(call["mask"]) * copies};
}

Dims nonzero(const Call& call) {
  return {countNonzero(call[0]), call.tensor(0).shape ? call.tensor(0).rank() : freshSize()};
}

Fact nonzeroPerAxis(const Call& call) {
  const TensorFact indices(DType::Int64, Dims{countNonzero(call[0])});
  if (!call.tensor(0).shape) return ListFact::summary(freshInt(Range::atLeast(1)), indices);
  return Fact::list(Facts(atLeast1d(call.dims(0)).size(), indices));
}

Dims oneHot(const Call& call) {
  const TensorFact& self = call.tensor(0);
  const Expr classes = call.integer("num_classes");
  if (classes.constant() == -1) {
    demandNonEmpty(self.dims(), "an empty tensor does not tell the number of classes");
    const Fact greatest = reduceContents(BinaryOp::Max, self, DType::Int64);
    const bool known = greatest.is(Fact::Kind::Int);
    return self.dims() + Dims{known ? greatest.integer() + 1 : freshInt(Range::atLeast(1))};
  }
  if (!ne(classes, -1).isTrue()) return self.dims() + freshSizes(1);
  demand(ge(classes, 1), "there must be a class");
  demandIndicesWithin(self, 0, classes);
  return self.dims() + Dims{classes};
}

const Rules kRules(
    Operands::Tensors,
    {
        {"index _unsafe_index", typed(selfType, index)},
        {"index_put _index_put_impl _unsafe_index_put", returns(selfType, checkedSelf<indexPut>)},
        {"index_select", typed(selfType, indexSelect)},
        {"embedding", typed(selfType, embedding)},
        {"embedding_renorm", likeSelf(selfType)},
        {"embedding_bag _embedding_bag _embedding_bag_forward_only",
         returnsEach({selfType, always<DType::Unknown>, always<DType::Unknown>,
                      always<DType::Unknown>},
                     embeddingBag)},
        {"gather", typed(selfType, gather)},
        {"scatter scatter_add scatter_reduce", returns(selfType, checkedSelf<scatter>)},
        {"take_along_dim", returns(selfType, takeAlong)},
        {"take", returns(selfType, take)},
        {"put", returns(selfType, checkedSelf<put>)},
        {"index_add index_copy index_reduce", returns(selfType, checkedSelf<combineSlices>)},
        {"index_fill", returns(selfType, checkedSelf<indexFill>)},
        {"masked_select", returns(selfType, maskedSelect)},
        {"masked_scatter",
         returns(selfType, [](const Call& call) { return broadcast(call.dims(0), call.dims(1)); })},
        {"nonzero argwhere", returns(kInt64, nonzero)},
        {"nonzero_numpy", nonzeroPerAxis},
        {"nonzero_static", returns(kInt64,
                                   [](const Call& call) {
                                     return sizesOf(call, "size") + Dims{call.tensor(0).rank()};
                                   })},
        {"one_hot", returns(kInt64, oneHot)},
    });

}  // namespace
}  // namespace shapeprop::aten
