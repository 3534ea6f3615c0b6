#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

bool hasDefaultStrides(const Fact& operand) {
  if (operand.isTensor()) {
    const TensorFact& tensor = operand.tensor();
    // Quantized kernels prefer channels last.
    if (isQuantized(tensor.dtype) || tensor.dtype == DType::Unknown) return false;
    return tensor.layout.defaultStrides || (tensor.shape && tensor.shape->empty());
  }
  if (operand.hasItems()) return std::ranges::all_of(operand.items(), hasDefaultStrides);
  if (operand.is(Fact::Kind::List)) return hasDefaultStrides(operand.asList().element);
  if (operand.is(Fact::Kind::Optional)) return hasDefaultStrides(operand.inner());
  return !operand.isUnknown();
}

template <typename Result>
std::optional<Result> ifDecidable(Result (*rule)(const Call&), const Call& call) {
  try {
    return rule(call);
  } catch (const Undecidable&) {
    SymbolMap::instance().markIncomplete();
    return std::nullopt;
  }
}

}  // namespace

Layout layoutOf(Memory memory, const Call& call) {
  if (memory == Memory::Unknown) return {};
  const bool packed =
      memory == Memory::Packed || std::ranges::all_of(call.arguments(), hasDefaultStrides);
  Layout layout = packed ? Layout::packed() : Layout();
  layout.offset = 0;
  layout.fillsStorage = memory != Memory::LikeOperandsInBuffer;
  return layout;
}

Rule returns(TypeRule type, ShapeRule shape, Memory memory) {
  return [=](const Call& call) {
    return TensorFact(type(call), ifDecidable(shape, call), layoutOf(memory, call));
  };
}

Rule returnsAlike(std::vector<TypeRule> types, ShapeRule shape) {
  return [types = std::move(types), shape](const Call& call) {
    const auto dims = ifDecidable(shape, call);
    Facts results;
    for (const TypeRule type : types) results.emplace_back(TensorFact(type(call), dims));
    return Fact::tuple(std::move(results));
  };
}

Rule returnsEach(std::vector<TypeRule> types, ShapesRule shapes) {
  return [types = std::move(types), shapes](const Call& call) {
    const auto all = ifDecidable(shapes, call);
    Facts results;
    for (size_t i = 0; i < types.size(); ++i) {
      const bool known = all && i < all->size();
      results.emplace_back(
          TensorFact(types[i](call), known ? std::optional((*all)[i]) : std::nullopt));
    }
    return Fact::tuple(std::move(results));
  };
}

Rule likeSelf(TypeRule type, Memory memory) {
  return [=](const Call& call) {
    return TensorFact(type(call), call.tensor(0).shape, layoutOf(memory, call));
  };
}

Rule typed(TypeRule type, TensorFact (*rule)(const Call&)) {
  return [=](const Call& call) {
    auto tensor = ifDecidable(rule, call);
    return tensor ? *std::move(tensor) : TensorFact(type(call), std::nullopt);
  };
}

}  // namespace shapeprop::aten
