#include "passes/meta_fallback.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "csrc/shape/merge.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

template <typename T>
T known(std::optional<T> value) {
  if (!value) throw Undecidable("a meta kernel needs static arguments");
  return *std::move(value);
}

at::Tensor metaTensor(const TensorFact& fact) {
  if (fact.dtype == DType::Unknown || isQuantized(fact.dtype)) {
    throw Undecidable("a meta kernel needs plain dtypes");
  }
  at::Tensor tensor = at::detail::empty_meta(known(constantsOf(fact.dims())),
                                             static_cast<c10::ScalarType>(fact.dtype));
  if (fact.wrappedNumber) tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  return tensor;
}

c10::IValue valueOf(const Fact& fact, const c10::TypePtr& type) {
  if (fact.isNone()) return {};
  if (const auto optional = type->cast<c10::OptionalType>()) {
    return valueOf(fact, optional->getElementType());
  }
  if (fact.isTensor()) return metaTensor(fact.tensor());
  if (fact.is(Kind::Int)) return known(fact.integer().constant());
  if (fact.is(Kind::Float)) return known(fact.real().constant());
  if (fact.is(Kind::Str)) return fact.text();
  if (fact.is(Kind::Bool) && fact.truth().isDecided()) return fact.truth().isTrue();
  const auto listType = type->cast<c10::ListType>();
  if (!listType) throw Undecidable("a meta kernel needs static arguments");
  c10::impl::GenericList list(listType->getElementType());
  for (const Fact& item : elementsOf(fact))
    list.push_back(valueOf(item, listType->getElementType()));
  return list;
}

/// Only the shapes of tensors are taken: a kernel without data can but make up other results.
Fact factOf(const c10::IValue& value) {
  if (value.isNone()) return Fact::none();
  if (value.isList() && value.toList().elementType()->kind() == c10::TypeKind::TensorType) {
    Facts items;
    for (const c10::IValue& item : value.toListRef()) items.push_back(factOf(item));
    return Fact::list(std::move(items));
  }
  if (!value.isTensor() || !value.toTensor().defined()) return {};
  const at::Tensor& tensor = value.toTensor();
  return TensorFact(dtypeOf(tensor.scalar_type()),
                    Dims(tensor.sizes().begin(), tensor.sizes().end()));
}

Fact callMetaKernel(const c10::OperatorHandle& handle, const aten::Call& call) {
  const auto& arguments = handle.schema().arguments();
  if (arguments.size() != call.size()) throw Undecidable("out= has no meta form");
  Facts results;
  try {
    jit::Stack stack;
    for (size_t i = 0; i < call.size(); ++i) stack.push_back(valueOf(call[i], arguments[i].type()));
    // By key, so that the real kernel cannot run even if no argument is a tensor.
    handle.callBoxedForDispatchKey(c10::DispatchKey::Meta, stack);
    for (const c10::IValue& result : stack) results.push_back(factOf(result));
  } catch (const std::exception& error) {
    // Also how a fake kernel says that a size depends on data, so it proves no contradiction.
    throw Undecidable(error.what());
  }
  return results.size() == 1 ? results.front() : Fact::tuple(std::move(results));
}

}  // namespace

aten::Rule metaRule(const c10::FunctionSchema& schema) {
  // Some of PyTorch's own meta kernels describe another device's results.
  if (schema.name().starts_with("aten::")) return {};
  const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  if (!handle || !handle->hasKernelForDispatchKey(c10::DispatchKey::Meta)) return {};
  return [handle = *handle](const aten::Call& call) { return callMetaKernel(handle, call); };
}

}  // namespace shapeprop
