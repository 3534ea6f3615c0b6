#include "passes/rules/types.h"

#include <array>

#include "csrc/shape/scalar.h"

namespace shapeprop::aten {
namespace {

enum Priority : uint8_t { kDimensioned, kZeroDim, kNumber };

/// The promoted type of the operands of each priority, if there are any.
using Promotion = std::array<std::optional<DType>, 3>;

Promotion including(Promotion state, Priority priority, DType dtype) {
  state[priority] = promote(state[priority].value_or(dtype), dtype);
  return state;
}

/// The lower priority only counts if its category is higher.
std::optional<DType> outrank(std::optional<DType> high, std::optional<DType> low) {
  if (!high || !low) return high ? high : low;
  if (high == DType::Unknown || low == DType::Unknown) return DType::Unknown;
  if (isComplex(*high)) return high;
  if (isComplex(*low)) return isFloating(*high) ? complexOf(*high) : *low;
  if (isFloating(*high)) return high;
  return high == DType::Bool || isFloating(*low) ? promote(*high, *low) : *high;
}

DType asNumber(DType dtype) {
  if (isComplex(dtype)) return complexOf(kDefaultFloat);
  return isFloating(dtype) ? kDefaultFloat : dtype;
}

DType resolve(const Promotion& state, std::span<const Fact> operands) {
  if (operands.empty()) {
    return outrank(state[kDimensioned], outrank(state[kZeroDim], state[kNumber]))
        .value_or(DType::Unknown);
  }
  const Fact& operand = operands.front();
  const auto with = [&](Priority priority, DType dtype) {
    return resolve(including(state, priority, dtype), operands.subspan(1));
  };
  if (operand.isNone()) return resolve(state, operands.subspan(1));
  if (!operand.isTensor()) return with(kNumber, asNumber(scalarType(operand)));
  const TensorFact& tensor = operand.tensor();
  if (tensor.wrappedNumber) return with(kNumber, asNumber(tensor.dtype));
  if (tensor.shape) return with(tensor.shape->empty() ? kZeroDim : kDimensioned, tensor.dtype);
  const DType ifZeroDim = with(kZeroDim, tensor.dtype);
  return ifZeroDim == with(kDimensioned, tensor.dtype) ? ifZeroDim : DType::Unknown;
}

bool isIntegral(DType dtype) { return isInteger(dtype) || dtype == DType::Bool; }

}  // namespace

DType resultType(std::span<const Fact> operands) { return resolve({}, operands); }
DType floatFor(DType dtype) { return isIntegral(dtype) ? kDefaultFloat : dtype; }
DType accumulatorFor(DType dtype) { return isIntegral(dtype) ? DType::Int64 : dtype; }
DType typeOf(const Fact& fact) { return fact.isTensor() ? fact.tensor().dtype : DType::Unknown; }

DType sharedType(const Call& call) {
  const auto agrees = [&](const Fact& operand) {
    return !operand.isTensor() || typeOf(operand) == selfType(call);
  };
  return std::ranges::all_of(call.arguments(), agrees) ? selfType(call) : DType::Unknown;
}

DType promoteAll(const Fact& list) {
  if (!list.hasItems()) return typeOf(list.asList().element);
  std::optional<DType> dtype;
  for (const Fact& item : list.items()) dtype = promote(dtype.value_or(typeOf(item)), typeOf(item));
  return dtype.value_or(DType::Unknown);
}

}  // namespace shapeprop::aten
