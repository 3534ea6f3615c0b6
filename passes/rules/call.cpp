#include "passes/rules/call.h"

#include <algorithm>

#include "csrc/shape/merge.h"

namespace shapeprop::aten {
namespace {

int64_t constantOf(const Fact& fact) {
  if (const auto value = fact.integer().constant()) return *value;
  throw Undecidable("an argument is not a constant");
}

}  // namespace

const Fact& Call::operator[](Argument argument) const {
  static const Fact kNone = Fact::none();
  const auto& names = signature_.arguments;
  if (!argument.name.empty()) {
    const auto found = std::ranges::find(names, argument.name);
    if (found == names.end()) return kNone;
    argument.position = static_cast<size_t>(found - names.begin());
  }
  return argument.position < arguments_.size() ? arguments_[argument.position] : kNone;
}

bool Call::takes(std::string_view name) const {
  return std::ranges::find(signature_.arguments, name) != signature_.arguments.end();
}

bool Call::given(Argument argument) const {
  const Fact& fact = (*this)[argument];
  if (fact.isUnknown() || fact.is(Fact::Kind::Optional)) {
    throw Undecidable("an argument may be None");
  }
  return !fact.isNone();
}

std::optional<Expr> Call::optionalInteger(Argument argument) const {
  return given(argument) ? std::optional(integer(argument)) : std::nullopt;
}

int64_t Call::constant(Argument argument) const { return constantOf((*this)[argument]); }

bool Call::flag(Argument argument) const {
  if (!given(argument)) return false;
  const Cond value = (*this)[argument].truth().simplified();
  if (!value.isDecided()) throw Undecidable("a flag is not known");
  return value.isTrue();
}

Dims Call::integers(Argument argument) const {
  const Fact& list = (*this)[argument];
  if (list.is(Fact::Kind::Int)) return {list.integer()};
  Dims values;
  const auto append = [&](const Facts& items) {
    values.reserve(items.size());
    for (const Fact& item : items) values.push_back(item.isUnknown() ? freshInt() : item.integer());
  };
  append(list.hasItems() ? list.items() : elementsOf(list));
  return values;
}

Axes Call::axes(Argument argument) const {
  if (auto values = constantsOf(integers(argument))) return *std::move(values);
  throw Undecidable("an axis is not a constant");
}

std::vector<TensorFact> Call::tensors(Argument argument) const {
  std::vector<TensorFact> result;
  for (const Fact& item : elementsOf((*this)[argument])) result.push_back(item.tensor());
  return result;
}

DType Call::dtype(Argument argument, DType fallback) const {
  const Fact& fact = (*this)[argument];
  if (fact.isNone()) return fallback;
  const auto code = fact.is(Fact::Kind::Int) ? fact.integer().constant() : std::nullopt;
  return code ? fromTorchCode(*code) : DType::Unknown;
}

}  // namespace shapeprop::aten
