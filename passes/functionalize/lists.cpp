#include "passes/functionalize/lists.h"

#include "passes/functionalize/alias_analysis.h"
#include "passes/scripts/scripts.h"
#include "passes/specialize/builder.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/variables.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool isList(const jit::Value* value) { return value->type()->kind() == c10::TypeKind::ListType; }

/// The branches and loops inside which the list is changed, up to its own block.
std::unordered_set<jit::Node*> changersOf(jit::Value* list, OperatorCache& operators) {
  std::unordered_set<jit::Node*> changers;
  for (const auto& [user, position] : list->uses()) {
    if (position != 0 || !changesList(user, operators)) continue;
    for (jit::Node* node = user; node->owningBlock() != list->node()->owningBlock();) {
      changers.insert(node = node->owningBlock()->owningNode());
    }
  }
  return changers;
}

/// Makes `block` use `current` for `list`, and each changer in it work on a copy that it yields.
void thread(jit::Block* block, jit::Value* list, jit::Value*& current,
            const std::unordered_set<jit::Node*>& changers) {
  for (jit::Node* node : std::vector(block->nodes().begin(), block->nodes().end())) {
    node->replaceInputWith(list, current);
    if (!changers.contains(node)) {
      for (jit::Block* inner : node->blocks()) thread(inner, list, current, changers);
      continue;
    }
    threadThrough(node, {{&current, list->type()}}, [&](jit::Block* inner) {
      jit::Node* copy = block->owningGraph()->create(op::list, {current})->copyMetadata(node);
      current = copy->output()->setType(list->type());
      thread(inner, list, current, changers);
      inner->prependNode(copy);
    });
  }
  block->return_node()->replaceInputWith(list, current);
}

Values listsOf(jit::Graph& graph) {
  Values lists;
  std::ranges::copy_if(graph.inputs(), std::back_inserter(lists), isList);
  forEachNode(graph.block(), [&](jit::Node* node) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(lists), isList);
    for (jit::Block* block : node->blocks())
      std::ranges::copy_if(block->inputs(), std::back_inserter(lists), isList);
  });
  return lists;
}

}  // namespace

bool changesList(jit::Node* node, OperatorCache& operators) {
  if (!node->kind().is_aten() || node->inputs().empty() || !isList(node->input(0))) return false;
  const Operator& found = operators.find(node);
  return found.operands == aten::Operands::Script && !found.writes.empty();
}

bool decomposeListWrites(jit::Graph& graph) {
  static const std::map<c10::Symbol, std::string> kScripts{
      {op::add_, "extend_list"},
      {c10::Symbol::aten("extend"), "extend_list"},
      {c10::Symbol::aten("reverse"), "reverse_list"}};
  bool changed = false;
  for (jit::Node* node : allNodes(graph.block())) {
    if (!kScripts.contains(node->kind()) ||
        !node->input(0)->type()->isSubtypeOf(*c10::ListType::ofTensors()))
      continue;
    {
      const InsertBefore here(node);
      insertScript(graph, kScripts.at(node->kind()), node->inputs());
    }
    if (node->kind() == op::add_) node->output()->replaceAllUsesWith(node->input(0));
    node->destroy();
    changed = true;
  }
  return changed;
}

bool localizeListWrites(const Analysis& analysis, OperatorCache& operators) {
  const SymbolMap::Guard guard(analysis.map);
  const Values lists = listsOf(*analysis.program.graph);
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    if (changesList(node, operators) && isReadUnderAnotherName(node, lists, analysis)) {
      refuseExport(
          node,
          "it changes a list that may then be read under another name; copy it with list() first");
    }
  });
  bool changed = false;
  for (jit::Value* list : lists) {
    const std::unordered_set<jit::Node*> changers = changersOf(list, operators);
    if (changers.empty()) continue;
    jit::Value* current = list;
    thread(list->node()->owningBlock(), list, current, changers);
    changed = true;
  }
  return changed;
}

}  // namespace shapeprop
