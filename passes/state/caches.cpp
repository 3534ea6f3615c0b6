// Dict attributes that only remember something computed from the weights.

#include "passes/state/stateless.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

/// Whether `value` is the same on every call.
bool comesFromConstants(jit::Value* value) {
  jit::Node* node = value->node();
  if (node->kind() == prim::Constant) return true;
  const bool computes = node->kind().is_aten() || node->kind() == prim::ListConstruct;
  const c10::FunctionSchema* schema = node->maybeSchema();
  return computes && !node->isNondeterministic() && (schema == nullptr || !schema->is_mutable()) &&
         std::ranges::all_of(node->inputs(), comesFromConstants);
}

/// The `key in cache` of the `if key not in cache:` that holds `store` and does nothing else.
jit::Node* guardOf(jit::Node* store) {
  jit::Node* branch = store->owningBlock()->owningNode();
  if (branch == nullptr || branch->kind() != prim::If || !branch->outputs().empty() ||
      branch->owningBlock()->owningNode() != nullptr ||
      branch->blocks()[0] != store->owningBlock()) {
    return nullptr;
  }
  const auto isPure = [&](jit::Node* node) {
    return node == store || node->kind() == prim::GetAttr ||
           (!node->outputs().empty() && comesFromConstants(node->output(0)));
  };
  jit::Node* negation = branch->input()->node();
  if (!std::ranges::all_of(allNodes(branch->blocks()[0]), isPure) ||
      !allNodes(branch->blocks()[1]).empty() || negation->kind() != op::__not__ ||
      negation->output()->uses().size() != 1) {
    return nullptr;
  }
  jit::Node* test = negation->input()->node();
  const bool guards = test->kind() == op::__contains__ && test->output()->uses().size() == 1 &&
                      test->input(1)->node()->kind() == prim::Constant &&
                      jit::toIValue(test->input(1)) == jit::toIValue(store->input(1));
  return guards ? test : nullptr;
}

/// Whether these reads of one attribute only fill missing keys with constants, and look keys up.
bool isCache(const std::vector<jit::Node*>& reads) {
  std::set<jit::Node*> tests;
  std::set<jit::Node*> guards;
  for (jit::Node* read : reads) {
    for (const auto& [user, position] : read->output()->uses()) {
      if (position != 0) return false;
      if (user->kind() == op::__contains__) {
        tests.insert(user);
      } else if (user->kind() == op::_set_item && comesFromConstants(user->input(2))) {
        guards.insert(guardOf(user));
      } else if (user->kind() != op::__getitem__) {
        return false;
      }
    }
  }
  return !guards.empty() && tests == guards;
}

}  // namespace

bool localizeCaches(const Analysis& analysis) {
  jit::Graph& graph = *analysis.program.graph;
  std::map<std::pair<ObjectId, std::string>, std::vector<jit::Node*>> reads;
  std::set<std::string> assigned;
  forEachNode(graph.block(), [&](jit::Node* node) {
    if (node->kind() == prim::SetAttr) assigned.insert(node->s(c10::attr::name));
    if (node->kind() != prim::GetAttr || node->output()->type()->kind() != c10::TypeKind::DictType)
      return;
    reads[{analysis.findings.of(node->input()).id(), node->s(c10::attr::name)}].push_back(node);
  });
  bool changed = false;
  const jit::WithInsertPoint top(graph.block()->nodes().front());
  for (const auto& [attribute, nodes] : reads) {
    const ModelState::Entry* owner = analysis.state.find(attribute.first);
    if (owner == nullptr || assigned.contains(attribute.second) || !isCache(nodes)) continue;
    std::vector<jit::Value*> entries;
    for (const auto& entry : owner->value.toObjectRef().getAttr(attribute.second).toGenericDict()) {
      entries.push_back(graph.insertConstant(entry.key()));
      entries.push_back(graph.insertConstant(
          entry.value().isTensor() ? entry.value().toTensor().detach() : entry.value()));
    }
    jit::Value* local = graph.insertNode(graph.create(prim::DictConstruct, entries))->output();
    local->setType(nodes.front()->output()->type());
    for (jit::Node* read : nodes) read->output()->replaceAllUsesWith(local);
    changed = true;
  }
  return changed;
}

}  // namespace shapeprop
