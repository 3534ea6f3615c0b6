#include "passes/specialize/members.h"

#include <ranges>

#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using Values = std::vector<jit::Value*>;

/// The members that the reader gives, if it only reads them from fixed places.
std::optional<Values> membersRead(jit::Node* container, jit::Node* reader) {
  const Values all = container->inputs().vec();
  if (reader->kind() == prim::ListUnpack || reader->kind() == prim::TupleUnpack)
    return reader->outputs().size() == all.size() ? std::optional(all) : std::nullopt;
  if (reader->kind() != c10::aten::__getitem__ && reader->kind() != prim::TupleIndex)
    return std::nullopt;
  const auto index = jit::constant_as<int64_t>(reader->input(1));
  const int64_t count = std::ssize(all);
  if (!index || *index < -count || *index >= count) return std::nullopt;
  return Values{all[(*index + count) % count]};
}

}  // namespace

void forwardMembers(jit::Graph& graph) {
  // Backwards, since a container is made after those that it holds.
  const std::vector<jit::Node*> nodes = allNodes(graph.block());
  for (jit::Node* node : std::views::reverse(nodes)) {
    if (node->kind() != prim::ListConstruct && node->kind() != prim::TupleConstruct) continue;
    const jit::use_list& uses = node->output()->uses();
    const auto isRead = [&](const jit::Use& use) {
      return membersRead(node, use.user).has_value();
    };
    if (node->kind() == prim::ListConstruct && !std::ranges::all_of(uses, isRead)) continue;
    for (const jit::Use& use : uses) {
      const Values members = membersRead(node, use.user).value_or(Values());
      for (size_t i = 0; i < members.size(); ++i)
        use.user->output(i)->replaceAllUsesWith(members[i]);
    }
  }
}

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
