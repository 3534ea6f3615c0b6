#include "passes/fallbacks.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <ranges>

#include "csrc/shape/merge.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

template <typename T>
T known(std::optional<T> value) {
  if (!value) throw Undecidable("a kernel needs static arguments");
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
  if (!listType) throw Undecidable("a kernel needs static arguments");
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

bool isPlain(const c10::TypePtr& type) {
  using enum c10::TypeKind;
  const c10::TypeKind kind = type->kind();
  if (kind == ListType || kind == OptionalType || kind == TupleType)
    return std::ranges::all_of(type->containedTypes(), isPlain);
  return kind == IntType || kind == FloatType || kind == BoolType || kind == NumberType ||
         kind == StringType;
}

Fact factOfPlain(const c10::IValue& value) {
  if (value.isInt()) return Expr(value.toInt());
  if (value.isDouble()) return Real(value.toDouble());
  if (value.isBool()) return Fact::boolean(value.toBool());
  if (value.isString()) return Fact::string(value.toStringRef());
  Facts items;
  for (const c10::IValue& item :
       value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef())
    items.push_back(factOfPlain(item));
  return value.isList() ? Fact::list(std::move(items)) : Fact::tuple(std::move(items));
}

std::optional<Fact> runOnConstants(const jit::Operator& op, const aten::Call& call) {
  // A loop could else make a string grow without bound.
  constexpr size_t kMaxLength = 1024;
  const auto isShortConstant = [](const Fact& fact) {
    if (fact.is(Kind::Int)) return fact.integer().constant().has_value();
    if (fact.is(Kind::Float)) return fact.real().constant().has_value();
    return !fact.is(Kind::Str) || fact.text().size() <= kMaxLength;
  };
  if (!std::ranges::all_of(call.arguments(), isShortConstant)) return std::nullopt;
  try {
    jit::Stack stack;
    for (size_t i = 0; i < call.size(); ++i)
      stack.push_back(valueOf(call[i], op.schema().arguments()[i].type()));
    op.getOperation()(stack);
    return factOfPlain(stack.size() == 1 ? stack[0] : c10::ivalue::Tuple::create(stack));
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

bool runsOnConstants(const jit::Operator& op) {
  constexpr std::string_view kNames =
      "log log2 log10 log1p exp expm1 sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh "
      "atanh erf erfc gamma lgamma degrees radians fabs copysign ldexp frexp modf mathremainder "
      "isfinite ord chr hex oct bin "
      "lower upper capitalize title swapcase strip lstrip rstrip replace join split rsplit "
      "splitlines partition rpartition slice __getitem__ __contains__ list sorted count find rfind "
      "index "
      "rindex startswith endswith isalnum isalpha isdecimal isdigit isidentifier islower isupper "
      "isnumeric isprintable isspace istitle";
  const c10::FunctionSchema& schema = op.schema();
  const auto hasPlainType = [](const c10::Argument& part) { return isPlain(part.type()); };
  return op.hasOperation() && std::ranges::all_of(schema.arguments(), hasPlainType) &&
         std::ranges::all_of(schema.returns(), hasPlainType) &&
         std::ranges::any_of(std::views::split(kNames, ' '), [&](const auto& name) {
           return schema.name() == "aten::" + std::string(name.begin(), name.end());
         });
}

aten::Rule constantRule(const jit::Operator& op, aten::Rule otherwise) {
  return [&op, otherwise = std::move(otherwise)](const aten::Call& call) {
    if (auto result = runOnConstants(op, call)) return *std::move(result);
    if (!otherwise) throw Undecidable("the arguments are not constants");
    return otherwise(call);
  };
}

aten::Rule metaRule(const c10::FunctionSchema& schema) {
  // Some of PyTorch's own meta kernels describe another device's results.
  if (schema.name().starts_with("aten::")) return {};
  const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  if (!handle || !handle->hasKernelForDispatchKey(c10::DispatchKey::Meta)) return {};
  return [handle = *handle](const aten::Call& call) { return callMetaKernel(handle, call); };
}

}  // namespace shapeprop
