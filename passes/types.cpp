#include "passes/types.h"

#include "csrc/shape/merge.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using c10::TypeKind;

Kind kindOf(const c10::Type& type) {
  switch (type.kind()) {
    case TypeKind::TensorType:
      return Kind::Tensor;
    case TypeKind::IntType:
    case TypeKind::SymIntType:
    case TypeKind::ScalarTypeType:
    case TypeKind::LayoutType:
    case TypeKind::MemoryFormatType:
      return Kind::Int;
    case TypeKind::FloatType:
      return Kind::Float;
    case TypeKind::BoolType:
      return Kind::Bool;
    case TypeKind::StringType:
      return Kind::Str;
    case TypeKind::NoneType:
      return Kind::None;
    case TypeKind::ListType:
      return Kind::List;
    case TypeKind::TupleType:
      return Kind::Tuple;
    case TypeKind::OptionalType:
      return Kind::Optional;
    case TypeKind::DictType:
      return Kind::Dict;
    case TypeKind::ClassType:
      return Kind::Object;
    case TypeKind::DeviceObjType:
      return Kind::Device;
    default:
      return Kind::Unknown;
  }
}

Fact unknownOfType(const c10::Type& type, bool isElement) {
  const auto number = [&](Range range) {
    return isElement ? SymbolMap::instance().pool().wildcard(range) : freshInt(range);
  };
  switch (kindOf(type)) {
    case Kind::Tensor:
      return TensorFact();
    case Kind::Int:
      return number({});
    case Kind::Float:
      return Real();
    case Kind::Bool:
      return ge(number({0, 1}), 1);
    case Kind::None:
      return Fact::none();
    case Kind::List: {
      const Expr length = number(Range::atLeast(0));
      return ListFact::summary(length, unknownOfType(*type.containedType(0), true));
    }
    case Kind::Tuple: {
      Facts items;
      for (const auto& item : type.containedTypes())
        items.push_back(unknownOfType(*item, isElement));
      return Fact::tuple(std::move(items));
    }
    case Kind::Optional:
      return Fact::optional(unknownOfType(*type.containedType(0), isElement));
    case Kind::Dict:
      return Fact::dict({false, false, {}, {}});
    case Kind::Object:
      return Fact::object({false, type.is_module(), {}, {}});
    default:
      return {};
  }
}

}  // namespace

Fact unknownOfType(const c10::Type& type) { return unknownOfType(type, false); }

Fact conform(const Fact& fact, const c10::Type& type) {
  const Kind kind = kindOf(type);
  if (kind == Kind::Tuple && fact.is(kind) && fact.items().size() == type.containedTypes().size()) {
    size_t index = 0;
    return mapChildren(fact,
                       [&](auto& item) { return conform(item, *type.containedType(index++)); });
  }
  // A trace gives an absent tensor the type Tensor.
  if ((fact.is(kind) && kind != Kind::Tuple) || kind == Kind::Unknown || fact.is(Kind::Never) ||
      (fact.isNone() && (kind == Kind::Optional || kind == Kind::Tensor))) {
    return fact;
  }
  if (fact.is(Kind::Optional)) return conform(fact.inner(), type);
  if (kind == Kind::Optional && !fact.isUnknown()) return conform(fact, *type.containedType(0));
  Heap& heap = SymbolMap::instance().heap();
  Fact unknown = heap.adopt(unknownOfType(type));
  heap.escape(unknown);
  return unknown;
}

std::optional<bool> isInstance(const Fact& fact, const c10::Type& type) {
  if (fact.isUnknown() || fact.is(Kind::Never)) return std::nullopt;
  if (fact.is(Kind::Optional)) {
    const auto inner = isInstance(fact.inner(), type);
    return inner == isInstance(Fact::none(), type) ? inner : std::nullopt;
  }
  if (type.kind() == TypeKind::AnyListType) return fact.is(Kind::List);
  if (type.kind() == TypeKind::AnyTupleType) return fact.is(Kind::Tuple);
  if (type.kind() == TypeKind::NumberType && !fact.is(Kind::Bool)) return fact.isNumber();
  const Kind kind = kindOf(type);
  if (kind == Kind::Unknown) return std::nullopt;
  if (kind == Kind::Optional)
    return fact.isNone() ? true : isInstance(fact, *type.containedType(0));
  if (!fact.is(kind)) return false;
  if (kind == Kind::Tuple) {
    if (fact.items().size() != type.containedTypes().size()) return false;
    std::optional<bool> all = true;
    for (size_t i = 0; i < fact.items().size(); ++i) {
      const auto one = isInstance(fact.items()[i], *type.containedType(i));
      if (one == false) return false;
      if (!one) all.reset();
    }
    return all;
  }
  if (kind == Kind::List) {
    // A list's elements can rule a type out; only its static type can confirm one.
    const bool misfit = fact.hasItems() && !fact.items().empty() &&
                        isInstance(fact.items().front(), *type.containedType(0)) == false;
    return misfit ? std::optional(false) : std::nullopt;
  }
  return kind == Kind::Dict || kind == Kind::Object ? std::nullopt : std::optional(true);
}

TypeSketch sketchOf(const c10::Type& type) {
  TypeSketch sketch{kindOf(type), {}};
  if (sketch.kind == Kind::Unknown || sketch.kind == Kind::Object) return sketch;
  for (const auto& part : type.containedTypes()) sketch.parts.push_back(sketchOf(*part));
  return sketch;
}

c10::TensorTypePtr TensorTypes::typeOf(const TensorFact& tensor) {
  c10::TensorTypePtr type = c10::TensorType::get();
  if (tensor.dtype != DType::Unknown) {
    type = type->withScalarType(static_cast<c10::ScalarType>(tensor.dtype));
  }
  if (!tensor.shape) return type;
  std::vector<c10::ShapeSymbol> dims;
  for (const Expr stated : *tensor.shape) {
    const Expr dim = stated.simplified();
    if (dim.isConstant() && dim.value() >= 0) {
      dims.push_back(c10::ShapeSymbol::fromStaticSize(dim.value()));
    } else if (dim.variesPerIteration()) {
      dims.push_back(c10::ShapeSymbol::newSymbol());
    } else {
      dims.push_back(symbols_.try_emplace(dim, c10::ShapeSymbol::newSymbol()).first->second);
    }
  }
  return type->withDim(dims.size())->withSymbolicShapes(dims);
}

}  // namespace shapeprop
