#include "passes/specialize/members.h"

namespace shapeprop {

using Kind = Fact::Kind;

std::vector<c10::IValue> membersOf(const c10::IValue& value) {
  if (value.isList()) return value.toListRef().vec();
  if (value.isTuple()) return value.toTupleRef().elements().vec();
  std::vector<c10::IValue> members;
  if (!value.isGenericDict()) return members;
  for (const auto& entry : value.toGenericDict()) members.push_back(entry.value());
  return members;
}

Facts membersOf(const Fact& fact) {
  if (fact.is(Kind::Dict)) return fact.record().values;
  return fact.hasItems() ? fact.items() : Facts();
}

bool hasFormOf(const Fact& fact, const c10::IValue& value) {
  if (value.isTensor()) return fact.isTensor();
  if (value.isInt()) return fact.is(Kind::Int);
  if (value.isDouble()) return fact.is(Kind::Float);
  if (value.isBool()) return fact.is(Kind::Bool);
  if (value.isString()) return fact == Fact::string(value.toStringRef());
  if (value.isNone()) return fact.isNone();
  if (!value.isGenericDict()) {
    return fact.is(value.isList() ? Kind::List : Kind::Tuple) && fact.hasItems() &&
           fact.items().size() == membersOf(value).size();
  }
  Facts keys;
  for (const auto& entry : value.toGenericDict()) {
    const c10::IValue& key = entry.key();
    if (!key.isInt() && !key.isString()) return false;
    keys.push_back(key.isInt() ? Fact(Expr(key.toInt())) : Fact::string(key.toStringRef()));
  }
  return fact.is(Kind::Dict) && fact.record().known && fact.record().keys == keys;
}

}  // namespace shapeprop
