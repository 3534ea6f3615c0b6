// Operators that build a tensor from copies of others, whole or rearranged.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/merge.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// Only the parts of known rank can be checked; the others add some length.
TensorFact joinPartlyKnown(std::vector<TensorFact> parts, int64_t axis, DType dtype) {
  SymbolMap::instance().markIncomplete();
  std::erase_if(parts, [](const TensorFact& part) { return !part.shape || part.rank() == 1; });
  if (parts.empty()) return {dtype, std::nullopt};
  Shapes shapes;
  for (const TensorFact& part : parts) shapes.push_back(part.dims());
  Dims shape = concat(shapes, axis);
  Expr& length = shape[normalizeAxis(axis, shape)];
  length = length + freshSize();
  return {dtype, shape};
}

TensorFact join(std::vector<TensorFact> parts, int64_t axis, DType dtype) {
  demand(!parts.empty(), "there is nothing to join");
  int64_t rank = 0;
  for (const TensorFact& part : parts) {
    if (!part.shape) return joinPartlyKnown(std::move(parts), axis, dtype);
    demand(part.rank() > 0, "a 0-d tensor cannot be joined");
    rank = std::max(rank, part.rank());
  }
  // For old code's sake, a 1-D empty tensor joins anything along any axis.
  if (rank > 1 || (axis != 0 && axis != -1)) {
    std::erase_if(parts, [](const TensorFact& part) {
      if (part.rank() == 1) demand(eq(part.dim(0), 0), "joined tensors must have the same rank");
      return part.rank() == 1;
    });
    if (parts.empty()) return {dtype, Dims{0}};
  }
  Shapes shapes;
  for (TensorFact& part : parts) {
    shapes.push_back(part.dims());
    if (part.dtype != dtype) part = converted(part, dtype);
  }
  TensorFact result(dtype, concat(shapes, axis));
  result.contents = concatContents(parts, axis, result.dims());
  return result;
}

/// Joins the tensors of the first argument, each reshaped by `prepare`.
TensorFact joinPrepared(const Call& call, int64_t axis,
                        const std::function<Dims(const Dims&)>& prepare) {
  const Fact list = mapChildren(call[0], [&](const Fact& part) -> Fact {
    if (!part.isTensor() || !part.tensor().shape) return part;
    return reshaped(part.tensor(), prepare(part.tensor().dims()));
  });
  TensorFact result;
  if (list.hasItems()) {
    std::vector<TensorFact> parts;
    for (const Fact& part : list.items()) parts.push_back(part.tensor());
    result = join(std::move(parts), axis, listType(call));
  } else {
    result = {listType(call), concatList(list.asList(), axis, false)};
  }
  result.layout = layoutOf(Memory::LikeOperands, call);
  return result;
}

TensorFact cat(const Call& call) {
  return joinPrepared(call, call.constant("dim"), std::identity());
}

TensorFact stack(const Call& call) {
  const int64_t axis = call.constant("dim");
  const ListFact& list = call[0].asList();
  if (!list.items) {
    return {listType(call), concatList(list, axis, true), layoutOf(Memory::LikeOperands, call)};
  }
  TensorFact result = joinPrepared(call, axis, [&](auto& dims) { return unsqueeze(dims, {axis}); });
  if (result.shape) result.shape = withDim(result.dims(), axis, list.length);
  return result;
}

Dims atLeast2d(const Dims& dims) { return dims.size() < 2 ? Dims{1} + atLeast1d(dims) : dims; }

/// What is known of the first tensor in the list.
const Fact& firstPart(const Call& call) {
  const ListFact& list = call[0].asList();
  return list.items && !list.items->empty() ? list.items->front() : list.element;
}

DType firstType(const Call& call) { return typeOf(firstPart(call)); }

TensorFact hstack(const Call& call) {
  demand(ge(call[0].asList().length, 1), "there is nothing to join");
  return joinPrepared(call, firstPart(call).tensor().rank() <= 1 ? 0 : 1, atLeast1d);
}

TensorFact vstack(const Call& call) { return joinPrepared(call, 0, atLeast2d); }

TensorFact dstack(const Call& call) {
  return joinPrepared(
      call, 2, [](const Dims& dims) { return dims.size() < 3 ? atLeast2d(dims) + Dims{1} : dims; });
}

TensorFact columnStack(const Call& call) {
  return joinPrepared(
      call, 1, [](const Dims& dims) { return dims.size() < 2 ? atLeast1d(dims) + Dims{1} : dims; });
}

Dims blockDiagonal(const Call& call) {
  const std::vector<TensorFact> blocks = call.tensors(0);
  Dims shape = {blocks.empty() ? 1 : 0, 0};
  for (const TensorFact& block : blocks) {
    demand(block.rank() <= 2, "a block has more than 2 dims");
    const Dims dims = atLeast2d(block.dims());
    shape = {shape[0] + dims[0], shape[1] + dims[1]};
  }
  return shape;
}

Dims gridShape(const Call& call) {
  Dims shape;
  for (const TensorFact& vector : call.tensors(0)) {
    demand(vector.rank() <= 1, "a grid is made of vectors");
    shape.push_back(product(vector.dims()));
  }
  demand(!shape.empty(), "a grid needs at least one vector");
  return shape;
}

Fact meshgrid(const Call& call) {
  Dims shape = gridShape(call);
  if (call.given("indexing") && call.text("indexing") == "xy" && shape.size() > 1) {
    std::swap(shape[0], shape[1]);
  }
  Facts grids;
  for (const TensorFact& vector : call.tensors(0)) {
    TensorFact grid(vector.dtype, shape);
    grid.extremes = vector.extremes;
    grids.emplace_back(std::move(grid));
  }
  return Fact::list(std::move(grids));
}

Dims cartesianProduct(const Call& call) {
  const Dims shape = gridShape(call);
  return shape.size() == 1 ? shape : Dims{product(shape), std::ssize(shape)};
}

Dims padSequence(const Call& call) {
  const ListFact& list = call[0].asList();
  demand(ge(list.length, 1), "there is no sequence to pad");
  Dims shape = (list.items ? list.items->front() : sample(list)).tensor().dims();
  demand(!shape.empty(), "a sequence needs a dim");
  if (list.items) {
    for (const TensorFact& sequence : call.tensors(0)) {
      shape[0] = max(shape[0], sequence.dim(0));
      demandBroadcastsTo(sequence.dims(), withDim(shape, 0, sequence.dim(0)));
    }
  } else if (std::ranges::any_of(subDims(list.element.tensor().dims(), 1), isWildcard)) {
    SymbolMap::instance().markIncomplete();
  }
  shape.insert(shape.begin() + (call.flag("batch_first") ? 0 : 1), list.length);
  return shape;
}

Dims leftPadded(const Dims& dims, size_t rank) {
  return Dims(rank - std::min(rank, dims.size()), 1) + dims;
}

Dims multiplied(const Dims& a, const Dims& b) {
  Dims result = leftPadded(a, b.size());
  std::ranges::transform(result, leftPadded(b, a.size()), result.begin(), std::multiplies<>());
  return result;
}

TensorFact tile(const Call& call) {
  const TensorFact& self = call.tensor(0);
  const Dims counts = call.integers(1);
  demand(call.name() == "aten::tile" || counts.size() >= self.dims().size(),
         "there must be a count for each dim");
  TensorFact result(self.dtype, multiplied(self.dims(), counts), layoutOf(Memory::Packed, call));
  for (const Expr size : result.dims()) demand(ge(size, 0), "a count is negative");
  result.extremes = self.extremes;
  if (!self.contents) return result;
  const auto period = constantsOf(leftPadded(self.dims(), counts.size()));
  result.contents = tabulate(result.dims(), [&](Index at) {
    std::ranges::transform(at, period.value(), at.begin(), std::modulus<>());
    return elementAt(self, at);
  });
  return result;
}

/// The sum of the counts, one for each of `size` elements or one for them all.
Expr totalRepeats(const Call& call, Expr size) {
  const Fact& repeats = call["repeats"];
  if (!repeats.isTensor()) {
    demand(ge(repeats.integer(), 0), "a count is negative");
    return size * repeats.integer();
  }
  const Expr counts = product(dimsOfRank(call, "repeats", 0, 1));
  demand(eq(counts, size) || eq(counts, 1), "there must be one count, or one for each element");
  const Fact sum = reduceContents(BinaryOp::Add, repeats.tensor(), DType::Int64);
  if (!sum.is(Fact::Kind::Int)) return freshSize();
  demand(eq(size, 0) || ge(sum.integer(), 0), "a count is negative");
  return counts.constant() == 1 ? size * sum.integer() : sum.integer();
}

Dims repeatInterleave(const Call& call) {
  const bool flat = !call.given("dim");
  const Dims dims = flat ? Dims{product(call.dims(0))} : call.dims(0);
  const int64_t axis = flat ? 0 : call.constant("dim");
  const Expr size = dims[normalizeAxis(axis, dims)];
  Expr total = totalRepeats(call, size);
  if (const auto stated = call.optionalInteger("output_size")) {
    unless(eq(size, 0), [&] { unify(total, *stated, "the sum of the counts and output_size"); });
  }
  return withDim(dims, axis, total);
}

TensorFact flip(const Call& call) {
  const TensorFact& self = call.tensor(0);
  const std::vector<bool> flipped = axisMask(call.axes(1), std::max<int64_t>(self.rank(), 1));
  TensorFact result(self.dtype, self.shape, layoutOf(Memory::LikeOperandsInBuffer, call));
  result.extremes = self.extremes;
  if (!self.contents) return result;
  result.contents = tabulate(self.dims(), [&](Index at) {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (flipped[axis]) at[axis] = self.dims()[axis].constant().value_or(0) - 1 - at[axis];
    }
    return elementAt(self, at);
  });
  return result;
}

Dims roll(const Call& call) {
  const Axes axes = call.axes("dims");
  demand(call.integers("shifts").size() == std::max<size_t>(axes.size(), 1),
         "each axis needs one shift");
  unless(isEmpty(call.dims(0)), [&] {
    for (const int64_t axis : axes) normalizeAxis(axis, call.dims(0));
  });
  return call.dims(0);
}

Dims rotate(const Call& call) {
  Dims dims = call.dims(0);
  const Axes axes = call.axes("dims");
  demand(axes.size() == 2, "a rotation needs two axes");
  axisMask(axes, std::ssize(dims));
  if (call.constant("k") % 2 != 0) {
    std::swap(dims[normalizeAxis(axes[0], dims)], dims[normalizeAxis(axes[1], dims)]);
  }
  return dims;
}

template <int64_t Rank>
Dims sameOfLeastRank(const Call& call) {
  return dimsOfLeastRank(call, 0, Rank);
}

Dims embedDiagonal(const Call& call) {
  const Expr side = call.tensor(0).dim(-1) + abs(call.integer("offset"));
  const Axes axes = {call.constant("dim1"), call.constant("dim2")};
  return withDim(withDim(unsqueeze(withoutDim(call.dims(0), -1), axes), axes[0], side), axes[1],
                 side);
}

Dims flatDiagonal(const Call& call) {
  return Dims(2, product(call.dims(0)) + abs(call.integer(1)));
}

Dims diag(const Call& call) {
  const Dims& dims = dimsOfRank(call, 0, 1, 2);
  if (dims.size() == 1) return flatDiagonal(call);
  const Expr offset = call.integer(1);
  return {max(min(dims[0] + min(offset, 0), dims[1] - max(offset, 0)), 0)};
}

const Rules kRules(
    Operands::Tensors,
    {
        {"cat concat concatenate", typed(listType, cat)},
        {"stack _stack", typed(listType, stack)},
        {"hstack", typed(listType, hstack)},
        {"vstack row_stack", typed(listType, vstack)},
        {"dstack", typed(listType, dstack)},
        {"column_stack", typed(listType, columnStack)},
        {"block_diag", returns(listType, blockDiagonal)},
        {"meshgrid", meshgrid},
        {"cartesian_prod", returns(listType, cartesianProduct)},
        {"pad_sequence", returns(firstType, padSequence)},
        {"repeat tile", typed(selfType, tile)},
        {"repeat_interleave", returns(selfType, repeatInterleave)},
        {"kron", returns([](const Call& call) { return promote(selfType(call), typeOf(call[1])); },
                         [](const Call& call) { return multiplied(call.dims(0), call.dims(1)); })},
        {"flip", typed(selfType, flip)},
        {"flipud", returns(selfType, sameOfLeastRank<1>)},
        {"fliplr fill_diagonal_", returns(selfType, sameOfLeastRank<2>)},
        {"tril triu", returns(selfType, sameOfLeastRank<2>, Memory::Packed)},
        {"roll", returns(selfType, roll, Memory::LikeOperandsInBuffer)},
        {"rot90", returns(selfType, rotate)},
        {"diag", returns(selfType, diag)},
        {"diagflat", returns(selfType, flatDiagonal)},
        {"diag_embed", returns(selfType, embedDiagonal)},
    });

}  // namespace
}  // namespace shapeprop::aten
