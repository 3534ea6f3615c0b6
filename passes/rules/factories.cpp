// Operators that make a tensor from sizes and numbers.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/slice.h"
#include "csrc/shape/merge.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

Dims requested(const Call& call) { return sizesOf(call, "size"); }
DType askedOrInt64(const Call& call) { return call.dtype("dtype", DType::Int64); }

/// The dtype that Python gives a tensor of this number.
DType naturalType(const Fact& number) { return resultType({&number, 1}); }
DType fullType(const Call& call) { return call.dtype("dtype", naturalType(call["fill_value"])); }

/// The `_like` factories follow self's layout, and the others may be asked for channels last.
Layout factoryLayout(const Call& call) {
  const Fact& format = call["memory_format"];
  if (format == Fact(Expr(0))) return layoutOf(Memory::Packed, call);
  if (!format.isNone() && format != Fact(Expr(1))) return {};
  return layoutOf(call.takes("size") ? Memory::Packed : Memory::LikeOperands, call);
}

TensorFact filled(const Call& call, DType dtype, const Fact& value) {
  if (!call.takes("size") && !call.tensor(0).shape) return {dtype, std::nullopt};
  TensorFact result =
      filledTensor(dtype, call.takes("size") ? requested(call) : call.dims(0), value);
  result.layout = factoryLayout(call);
  return result;
}

template <TypeRule Type>
Rule unfilled() {
  return typed(Type, [](const Call& call) { return filled(call, Type(call), {}); });
}

template <TypeRule Type, int64_t Value>
Rule constant() {
  return typed(Type, [](const Call& call) { return filled(call, Type(call), Expr(Value)); });
}

template <TypeRule Type>
Rule full() {
  return typed(Type, [](const Call& call) { return filled(call, Type(call), call["fill_value"]); });
}

DType rangeType(const Call& call) {
  const DType natural = resultType(Facts{call["start"], call["end"], call["step"]});
  return call.dtype("dtype", accumulatorFor(natural));
}

/// `(end - start)/step`, as doubles compute it.
Real stepsBetween(const Fact& start, const Fact& end, const Fact& step) {
  const Real span = Real::add(asDouble(end), -asDouble(start), DType::Float64);
  return Real::divide(span, asDouble(step), DType::Float64);
}

TensorFact arange(const Call& call) {
  const DType dtype = rangeType(call);
  const Fact start = call.takes("start") ? call["start"] : Expr(0);
  const Fact step = call.takes("step") ? call["step"] : Expr(1);
  const auto first = wholeNumber(start);
  const auto end = wholeNumber(call["end"]);
  const auto stride = wholeNumber(step);
  constexpr std::string_view kFailure = "the range runs against its step";
  if (first && end && stride) {
    demand((gt(*stride, 0) && ge(*end, *first)) || (lt(*stride, 0) && le(*end, *first)), kFailure);
    return rangeTensor(dtype, *first, *stride, rangeLength(*first, *end, *stride));
  }
  // For int64, releases differ in whether they truncate the bounds first.
  const bool truncates = dtype == DType::Int64 || dtype == DType::Unknown;
  const auto length = stepsBetween(start, call["end"], step).rounded(Rounding::Ceil);
  if (!length || truncates) {
    SymbolMap::instance().markIncomplete();
    return {dtype, freshSizes(1), Layout::packed()};
  }
  demand(ge(*length, 0), kFailure);
  return {dtype, Dims{*length}, Layout::packed()};
}

/// `torch.range`, which includes its end.
Dims closedRange(const Call& call) {
  const Fact step = call.takes("step") ? call["step"] : Expr(1);
  const auto steps = stepsBetween(call["start"], call["end"], step).rounded(Rounding::Floor);
  const bool whole = wholeNumber(call["start"]) && wholeNumber(call["end"]) && wholeNumber(step);
  if (!steps || !(whole || askedOrFloat(call) == DType::Float64 || steps->isConstant()) ||
      (!whole && !isFloating(askedOrFloat(call)))) {
    throw Undecidable("the length of a range is not known");
  }
  demand(ge(*steps, 0), "the range runs against its step");
  return {*steps + 1};
}

/// Complex ends make the result complex.
DType spaceType(const Call& call) {
  const DType ends = promoted(call);
  return call.dtype("dtype",
                    ends == DType::Unknown || isComplex(ends) ? DType::Unknown : kDefaultFloat);
}

Dims space(const Call& call) {
  for (const int end : {0, 1}) {
    if (call[end].isTensor()) dimsOfRank(call, end, 0);
  }
  return sizesOf(call, "steps");
}

Dims permutedInMemory(const Call& call) {
  permute(requested(call), call.axes("physical_layout"));
  return requested(call);
}

Dims vectorOfLength(const Call& call) { return sizesOf(call, 0); }
Dims eye(const Call& call) { return sizesOf(call, 0) + sizesOf(call, call.takes("m") ? 1 : 0); }

TensorFact randomPermutation(const Call& call) {
  TensorFact result = rangeTensor(askedOrInt64(call), 0, 1, vectorOfLength(call).front());
  result.contents.reset();
  return result;
}

/// The number of elements on and below a diagonal.
Expr lowerTriangle(Expr rows, Expr columns, Expr offset) {
  const auto triangle = [](Expr side) { return floorDiv(max(side, 0) * (max(side, 0) + 1), 2); };
  const Expr reach = rows + offset;
  return triangle(reach) - triangle(offset) - triangle(reach - columns) +
         triangle(offset - columns);
}

template <bool Lower>
Dims triangleIndices(const Call& call) {
  const Expr rows = sizesOf(call, "row").front();
  const Expr columns = sizesOf(call, "col").front();
  const Expr offset = call.integer("offset");
  return {2, Lower ? lowerTriangle(rows, columns, offset) : lowerTriangle(columns, rows, -offset)};
}

/// Appends the numbers in nested lists to `numbers`, and gives the shape that they form.
Dims gatherNumbers(const Fact& data, Facts& numbers) {
  if (!data.is(Fact::Kind::List)) {
    numbers.push_back(data);
    return {};
  }
  if (!data.hasItems()) {
    const Dims inner = gatherNumbers(sample(data.asList()), numbers);
    // An empty list ends the shape, whatever its elements would have been.
    if (!inner.empty() && !ge(data.asList().length, 1).isTrue()) {
      throw Undecidable("a list of lists may be empty");
    }
    numbers.emplace_back();
    return Dims{data.asList().length} + inner;
  }
  std::optional<Dims> inner;
  for (const Fact& item : data.items()) {
    const Dims shape = gatherNumbers(item, numbers);
    inner = inner ? unifyShapes(*inner, shape, "the lengths of nested lists") : shape;
  }
  return Dims{data.asList().length} + inner.value_or(Dims());
}

TensorFact fromData(const Call& call) {
  if (call[0].isTensor()) return converted(call.tensor(0), askedOrSelf(call));
  if (call[0].isUnknown() && call.takes("data")) throw Undecidable("the data are not known");
  Facts numbers;
  const Dims shape = gatherNumbers(call[0], numbers);
  if (call.takes("data") && !numbers.empty() && numbers.front().isUnknown()) {
    throw Undecidable("the elements may be lists");
  }
  const DType natural = numbers.empty() ? DType::Unknown : naturalType(numbers.front());

  TensorFact result(call.dtype("dtype", natural), shape, Layout::packed());
  if (std::ranges::any_of(numbers, &Fact::isUnknown)) return result;
  auto next = numbers.begin();
  result.contents =
      tabulate(shape, [&](const Index&) { return convert(*next++, result.dtype).withId(0); });
  return result;
}

Fact shapeAsTensor(const Call& call) {
  if (call.tensor(0).shape) return vectorTensor(call.dims(0));
  return TensorFact(DType::Int64, freshSizes(1), Layout::packed());
}

TensorFact rangeOfDim(const Call& call) {
  return rangeTensor(DType::Int64, 0, 1, call.tensor(0).dim(call.constant("dim")));
}

Dims bernoulli(const Call& call) {
  if (call["p"].isTensor()) demandBroadcastsTo(call.dims("p"), call.dims(0));
  return call.dims(0);
}

Dims multinomial(const Call& call) {
  const Dims& dims = dimsOfRank(call, 0, 1, 2);
  const Expr samples = call.integer("num_samples");
  demand(ge(samples, 1), "there must be a sample to draw");
  demand(ge(dims.back(), call.flag("replacement") ? 1 : samples), "there are too few categories");
  return withDim(dims, -1, samples);
}

const Rules kRules(
    Operands::Tensors,
    {
        {"empty rand randn", unfilled<askedOrFloat>()},
        {"new_empty empty_like rand_like randn_like randint_like", unfilled<askedOrSelf>()},
        // Its default is int64, but None gives floats.
        {"randint", unfilled<askedOrFloat>()},
        {"zeros", constant<askedOrFloat, 0>()},
        {"ones", constant<askedOrFloat, 1>()},
        {"new_zeros zeros_like", constant<askedOrSelf, 0>()},
        {"new_ones ones_like", constant<askedOrSelf, 1>()},
        {"full", full<fullType>()},
        {"new_full full_like", full<askedOrSelf>()},
        {"empty_strided", returns(askedOrFloat, requested)},
        {"empty_permuted", returns(askedOrFloat, permutedInMemory)},
        {"new_empty_strided", returns(askedOrSelf, requested)},
        {"scalar_tensor",
         [](const Call& call) { return scalarTensor(call[0], askedOrFloat(call)); }},
        {"tensor as_tensor",
         typed([](const Call& call) { return call.dtype("dtype", selfType(call)); }, fromData)},
        {"_shape_as_tensor", shapeAsTensor},
        {"_dim_arange", typed(kInt64, rangeOfDim)},
        {"arange", typed(rangeType, arange)},
        {"range", returns(askedOrFloat, closedRange)},
        {"linspace logspace", returns(spaceType, space, Memory::Packed)},
        {"eye", returns(askedOrFloat, eye, Memory::Packed)},
        {"bartlett_window blackman_window hamming_window hann_window kaiser_window fft_fftfreq",
         returns(askedOrFloat, vectorOfLength)},
        {"tril_indices", returns(askedOrInt64, triangleIndices<true>)},
        {"triu_indices", returns(askedOrInt64, triangleIndices<false>)},
        {"randperm", typed(askedOrInt64, randomPermutation)},
        {"normal",
         ifTakes("size", unfilled<askedOrFloat>(), returns(firstTensorType, broadcastOperands))},
        {"binomial", returns(selfType, broadcastOperands)},
        {"bernoulli", returns(selfType, bernoulli)},
        {"normal_ normal_functional uniform random exponential geometric cauchy log_normal poisson "
         "_standard_gamma _sample_dirichlet",
         likeSelf(selfType)},
        {"multinomial", returns(kInt64, multinomial)},
    });

}  // namespace
}  // namespace shapeprop::aten
