#pragma once

#include <algorithm>

#include "passes/rules/call.h"

/// The dtypes of results.
namespace shapeprop::aten {

constexpr DType kDefaultFloat = DType::Float32;

/// `torch.result_type` of tensors and numbers. Within a category such as "integer", tensors with
/// dims outrank 0-d tensors, which outrank numbers. Operands that are None do not count.
DType resultType(std::span<const Fact> operands);

/// The default float in place of an integer or a bool.
DType floatFor(DType dtype);
/// int64 in place of a smaller integer or a bool, as sums need.
DType accumulatorFor(DType dtype);
/// The dtype of a tensor; Unknown for anything else.
DType typeOf(const Fact& fact);
/// `torch.promote_types` over a `Tensor[]`, whose length need not be known.
DType promoteAll(const Fact& list);

using TypeRule = DType (*)(const Call&);

template <DType Type>
DType always(const Call& /*call*/) {
  return Type;
}

constexpr TypeRule kBool = always<DType::Bool>;
constexpr TypeRule kInt32 = always<DType::Int32>;
constexpr TypeRule kInt64 = always<DType::Int64>;
constexpr TypeRule kFloat32 = always<DType::Float32>;

template <int Position>
DType typeOfArgument(const Call& call) {
  return typeOf(call[Position]);
}

// "Self" is the first argument, whatever the schema calls it.
inline DType selfType(const Call& call) { return typeOf(call[0]); }
inline DType selfFloat(const Call& call) { return floatFor(selfType(call)); }
inline DType selfReal(const Call& call) { return realOf(selfFloat(call)); }
inline DType partType(const Call& call) { return realOf(selfType(call)); }
inline DType selfComplex(const Call& call) { return complexOf(selfFloat(call)); }
inline DType firstTensorType(const Call& call) { return typeOf(call[call[0].isTensor() ? 0 : 1]); }
inline DType listType(const Call& call) { return promoteAll(call[0]); }
/// The dtype of all the tensor arguments, if they have one. An operator that needs that may not
/// check it, as when the tensors are empty.
DType sharedType(const Call& call);
/// The `dtype` argument, or else self's.
inline DType askedOrSelf(const Call& call) { return call.dtype("dtype", selfType(call)); }
/// The `dtype` argument, or else the default float.
inline DType askedOrFloat(const Call& call) { return call.dtype("dtype", kDefaultFloat); }

/// The promotion of the first `Count` arguments.
template <size_t Count = 2>
DType promoted(const Call& call) {
  return resultType(call.arguments().first(std::min(Count, call.size())));
}

template <size_t Count = 2>
DType promotedFloat(const Call& call) {
  return floatFor(promoted<Count>(call));
}

}  // namespace shapeprop::aten
