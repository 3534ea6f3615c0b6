// Operators that select, join and split.

#include <algorithm>
#include <limits>
#include <numeric>

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/slice.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

/// Nothing where the length is better left to a symbol.
std::optional<Slice> sliceAxis(Expr size, Expr start, Expr end, Expr step) {
  // An index from data, of either sign, gives a long expression that tells no one anything.
  const auto isTelling = [](Expr at) { return at.dependsOnlyOnInputs() || lt(at, 0).isDecided(); };
  if (!isTelling(start) || !isTelling(end)) return std::nullopt;
  if (ge(step, 0).isTrue()) return slice(size, start, end, step);
  if (!lt(step, 0).isTrue()) return std::nullopt;
  // Going backwards, ONNX Runtime takes the largest integer for the front, and ONNX for the back.
  if (end.bounds().hi >= std::numeric_limits<int32_t>::max() && !le(end, size).isTrue()) {
    return std::nullopt;
  }
  // Unlike Python, ONNX moves a start before the front onto the first element.
  if (start.bounds().hi < -(int64_t{1} << 62)) return slice(size, 0, end, step);
  return slice(size, ge(start, 0).isTrue() ? start : max(start, -size), end, step);
}

Fact sliceAxes(const Call& call) {
  const auto starts = call.integers("starts", 1);
  const auto ends = call.integers("ends", 2);
  demand(starts && ends, "the starts or the ends are missing");
  const auto named = call.integers("axes", 3);
  const auto axes = named ? constantsOf(*named) : allAxes(std::ssize(*starts));
  if (!axes) {
    Dims dims;
    for (const Expr dim : call.dims(0)) dims.push_back(freshSize(dim));
    return call.shaped(dims);
  }
  const Dims steps = call.given(4) ? call.integers(4) : Dims(starts->size(), 1);
  demand(starts->size() == axes->size() && ends->size() == axes->size() &&
             steps.size() == axes->size(),
         "each axis needs one start, end and step");
  axisMask(*axes, call.tensor(0).rank());
  TensorFact result = call.tensor(0);
  for (size_t i = 0; i < axes->size(); ++i) {
    const int64_t axis = (*axes)[i];
    const Expr size = result.dim(axis);
    const auto part = sliceAxis(size, (*starts)[i], (*ends)[i], steps[i]);
    result = part ? sliced(result, axis, part->start, part->length, steps[i])
                  : call.shaped(withDim(result.dims(), axis, freshSize(size)));
  }
  return result;
}

Fact gather(const Call& call) {
  const int64_t axis = call.number("axis", 0);
  const Expr size = call.tensor(0).dim(axis);
  // With nothing to copy, a runtime need not look at the indices.
  const Dims others = withoutDim(call.dims(0), axis);
  if (std::ranges::all_of(others, [](Expr dim) { return dim.bounds().lo >= 1; })) {
    demandIndicesWithin(call.tensor(1), -size, size);
  }
  return gathered(call.tensor(0), axis, call.tensor(1));
}

Fact gatherND(const Call& call) {
  const int64_t batch = call.number("batch_dims", 0);
  const auto depth = call.tensor(1).dim(-1).constant();
  if (!depth) return call.shaped(std::nullopt);
  demand(batch >= 0 && *depth <= call.tensor(0).rank() - batch, "the indices are too long");
  return call.shaped(subDims(call.dims(1), 0, -1) + subDims(call.dims(0), batch + *depth));
}

Fact concatenate(const Call& call) {
  const int64_t axis = call.number("axis");
  std::optional<size_t> rank;
  DType dtype = call.dtype(0);
  bool hasContents = false;
  for (size_t input = 0; input < call.size(); ++input) {
    const TensorFact& part = call.tensor(input);
    if (part.shape) rank = std::max(rank.value_or(0), part.shape->size());
    if (dtype == DType::Unknown) dtype = part.dtype;
    hasContents |= part.contents || part.extremes;
  }
  if (!rank) return TensorFact(dtype, std::nullopt);
  std::vector<Dims> shapes;
  for (size_t input = 0; input < call.size(); ++input) {
    // As PyTorch does, ONNX Runtime skips an empty vector among tensors of any rank.
    const bool skipped = *rank > 1 && call.tensor(input).shape == Dims{0};
    if (!skipped) shapes.push_back(call.dims(input, *rank));
  }
  TensorFact result(dtype, concat(shapes, axis));
  if (!hasContents || shapes.size() < call.size()) return result;
  std::vector<TensorFact> parts;
  for (size_t input = 0; input < call.size(); ++input) {
    parts.push_back(call.tensor(input));
    parts.back().shape = shapes[input];
  }
  result.contents = concatContents(parts, axis, result.dims());
  return result;
}

Dims splitLengths(const Call& call, Expr size) {
  const auto count = static_cast<int64_t>(call.resultCount());
  demand(count > 0, "it has no outputs");
  if (const auto given = call.integers("split", 1); given && !given->empty()) {
    unify(std::accumulate(given->begin(), given->end(), Expr(0)), size, "the parts and the whole");
    return *given;
  }
  if (!call.has("num_outputs")) demand(eq(mod(size, count), 0), "the size does not split evenly");
  Dims lengths(call.resultCount(), ceilDiv(size, count));
  lengths.back() = size - lengths.front() * (count - 1);
  return lengths;
}

Fact split(const Call& call) {
  const int64_t axis = call.number("axis", 0);
  Facts parts;
  Expr start = 0;
  for (const Expr length : asSizes(splitLengths(call, call.tensor(0).dim(axis)))) {
    parts.emplace_back(sliced(call.tensor(0), axis, start, length, 1));
    start = start + length;
  }
  return Fact::tuple(parts);
}

Expr countUpTo(const TensorFact& tensor) {
  return tensor.shape ? freshSize(product(*tensor.shape)) : freshSize();
}

Fact nonZero(const Call& call) {
  const TensorFact& x = call.tensor(0);
  // Runtimes differ on whether a scalar has one row or none.
  const Expr rows = !x.shape ? freshSize() : x.rank() == 0 ? freshSize(1) : Expr(x.rank());
  // Before there was Range, exporters spelled it as NonZero of ones.
  const bool full = x.shape && x.extremes && gt(x.extremes->least, 0).isTrue();
  if (!x.contents) {
    return TensorFact(DType::Int64, Dims{rows, full ? product(x.dims()) : countUpTo(x)});
  }
  const Fact count = reduceContents(BinaryOp::Add, converted(x, DType::Bool), DType::Int64);
  return TensorFact(DType::Int64,
                    Dims{rows, count.is(Fact::Kind::Int) ? count.integer() : countUpTo(x)});
}

Fact compress(const Call& call) {
  if (!call.has("axis")) return call.shaped(Dims{countUpTo(call.tensor(1))});
  const int64_t axis = call.number("axis");
  const Expr limit = min(call.tensor(0).dim(axis), call.dims(1, 1)[0]);
  return call.shaped(withDim(call.dims(0), axis, freshSize(limit)));
}

Fact unique(const Call& call) {
  const TensorFact& x = call.tensor(0);
  const bool flat = !call.has("axis");
  const Expr total = !flat ? x.dim(call.number("axis")) : x.shape ? product(*x.shape) : freshSize();
  const Expr count =
      freshSize(total, std::min<int64_t>(std::max<int64_t>(total.bounds().lo, 0), 1));
  const TensorFact perValue(DType::Int64, Dims{count});
  return Fact::tuple(
      {call.shaped(flat ? Dims{count} : withDim(x.dims(), call.number("axis"), count)), perValue,
       TensorFact(DType::Int64, Dims{total}), perValue});
}

Fact topK(const Call& call) {
  const int64_t axis = call.number("axis", -1);
  const Expr k = call.opset() < 10 ? Expr(call.number("k")) : call.integer(1);
  demand(ge(k, 0) && le(k, call.tensor(0).dim(axis)), "k is out of range");
  const Dims dims = withDim(call.dims(0), axis, k);
  return Fact::tuple({call.shaped(dims), TensorFact(DType::Int64, dims)});
}

const Rules indexingRules{
    {"Slice", sliceAxes},
    {"Gather", gather},
    {"GatherElements", [](const Call& call) -> Fact { return call.shaped(call.tensor(1).shape); }},
    {"GatherND", gatherND},
    {"Scatter ScatterElements ScatterND TensorScatter",
     [](const Call& call) { return call.like(0); }},
    {"Concat", concatenate},
    {"Split", split},
    {"NonZero", nonZero},
    {"Compress", compress},
    {"Unique", unique},
    {"TopK", topK},
};

}  // namespace
}  // namespace shapeprop::onnx_side
