#include "passes/rules/operands.h"

#include "csrc/shape/branch.h"
#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/scalar.h"

namespace shapeprop::aten {

const Dims& dimsOfRank(const Call& call, Argument argument, int64_t least, int64_t most) {
  const Dims& dims = call.dims(argument);
  if (std::ssize(dims) >= least && std::ssize(dims) <= most) return dims;
  const bool tooFew = std::ssize(dims) < least;
  const char* bound = least == most ? "" : tooFew ? "at least " : "at most ";
  throw Contradiction("an operand of shape " + describe(dims) + " must have " + bound +
                      std::to_string(tooFew ? least : most) + " dims");
}

const Dims& dimsOfRank(const Call& call, Argument argument, int64_t rank) {
  return dimsOfRank(call, argument, rank, rank);
}

const Dims& dimsOfLeastRank(const Call& call, Argument argument, int64_t least) {
  return dimsOfRank(call, argument, least, Range::kInfinity);
}

void demandShape(const Call& call, Argument argument, const Dims& shape, std::string_view what) {
  const Fact& operand = call[argument];
  if (operand.isTensor() && operand.tensor().shape) {
    unifyShapes(operand.tensor().dims(), shape, what);
  } else if (!operand.isNone()) {
    SymbolMap::instance().markIncomplete();
  }
}

Dims broadcastOperands(const Call& call) {
  Dims shape;
  for (const Fact& operand : call.arguments()) {
    if (operand.is(Fact::Kind::Optional) && operand.inner().isTensor()) {
      throw Undecidable("an operand may be None");
    }
    if (operand.isTensor()) shape = broadcast(shape, operand.tensor().dims());
  }
  return shape;
}

Dims sizesOf(const Call& call, Argument argument) {
  Dims sizes = call.integers(argument);
  for (const Expr size : sizes) demand(ge(size, 0), "a size is negative");
  return sizes;
}

Dims perAxis(const Call& call, Argument argument, size_t count) {
  Dims values = call.integers(argument);
  if (values.size() == 1) values.resize(count, Expr(values.front()));
  demand(values.size() == count, "a list must have one value for each spatial dim");
  return values;
}

Real asDouble(const Fact& number) {
  const Fact real = convert(number, DType::Float64);
  return real.is(Fact::Kind::Float) ? real.real() : Real();
}

Expr sizeAlong(const Dims& dims, int64_t axis) {
  const size_t position = normalizeAxis(axis, std::max<int64_t>(std::ssize(dims), 1));
  return dims.empty() ? 1 : dims[position];
}

Dims resizedAlong(const Dims& dims, int64_t axis, Expr size) {
  Dims resized = withDim(atLeast1d(dims), axis, size);
  return dims.empty() ? Dims() : std::move(resized);
}

Cond isEmpty(const Dims& dims) {
  Cond empty(false);
  for (const Expr dim : dims) empty = empty || le(dim, 0);
  return empty;
}

void demandNonEmpty(const Dims& dims, std::string_view failure) {
  for (const Expr dim : dims) demand(ge(dim, 1), failure);
}

void unless(const Cond& exempt, const std::function<void()>& checks) {
  const auto checked = [&] {
    checks();
    return Facts();
  };
  walkBranches(exempt, [] { return Facts(); }, checked);
}

Rule ifTakes(const char* argument, Rule with, Rule without) {
  return [argument, with = std::move(with), without = std::move(without)](const Call& call) {
    return call.takes(argument) ? with(call) : without(call);
  };
}

Rule likeOperator(std::string name) {
  return [name = std::move(name)](const Call& call) {
    return findRule(Operands::Tensors, name, {})(call);
  };
}

Expr countNonzero(const Fact& mask) {
  const TensorFact& tensor = mask.tensor();
  if (tensor.contents) {
    Expr count = 0;
    const bool known = std::ranges::all_of(*tensor.contents, [&](const Fact& element) {
      const Fact set = convert(element, DType::Bool);
      if (!set.isUnknown()) count = count + indicator(set.truth());
      return !set.isUnknown();
    });
    if (known) return count;
  }
  Heap& heap = SymbolMap::instance().heap();
  if (const auto count = heap.nonzeroCount(mask.id())) return *count;
  const Expr count = tensor.shape ? freshSize(product(*tensor.shape)) : freshSize();
  heap.setNonzeroCount(mask.id(), count);
  return count;
}

}  // namespace shapeprop::aten
