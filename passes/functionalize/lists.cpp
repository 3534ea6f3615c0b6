#include "passes/functionalize/lists.h"

#include "passes/specialize/builder.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/scripts.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool isList(const jit::Value* value) { return value->type()->kind() == c10::TypeKind::ListType; }

bool hasLowering(const jit::Node* write, const Findings& findings) {
  const jit::Value* list = write->input(0);
  const c10::TypePtr element = list->type()->containedType(0);
  const c10::Symbol kind = write->kind();
  if (element->kind() == c10::TypeKind::TensorType) {
    if (kind != op::insert && kind != op::_set_item) {
      return kind == op::append || kind == op::pop || kind == op::Delete;
    }
    // The exporter misplaces a position that counts from the end.
    const Fact& position = findings.of(write->input(1));
    return position.is(Fact::Kind::Int) && ge(position.integer(), 0).isTrue();
  }
  // Only an empty list of numbers starts as a sequence.
  return kind == op::append && element->containedTypes().empty() &&
         list->node()->kind() == prim::ListConstruct && list->node()->inputs().empty();
}

/// Whether `user` may run after `write`, on the same object that `value` was before it.
bool readsLater(const jit::Value* value, jit::Node* user, jit::Node* write) {
  for (jit::Node* outer = write; outer != nullptr; outer = outer->owningBlock()->owningNode()) {
    if (user->isDominatedBy(outer)) return true;
    if (outer->owningBlock() == value->node()->owningBlock()) break;
    const jit::Node* around = outer->owningBlock()->owningNode();
    if (around != nullptr && around->kind() == prim::Loop &&
        user->isDominatedBy(outer->owningBlock()->param_node())) {
      return true;
    }
  }
  return false;
}

/// Whether a list that `write` changes may be read afterwards as one of the `others`.
bool isSeenElsewhere(jit::Node* write, const std::vector<jit::Value*>& others,
                     const Analysis& analysis) {
  const ObjectId written = analysis.findings.of(write->input(0)).id();
  return written != 0 && std::ranges::any_of(others, [&](jit::Value* other) {
           const ObjectId id = analysis.findings.of(other).id();
           const auto isLater = [&](const jit::Use& use) {
             return readsLater(other, use.user, write);
           };
           return other != write->input(0) && id != 0 &&
                  analysis.map->heap().mayBeSameObject(id, written) &&
                  write->isDominatedBy(other->node()) &&
                  std::ranges::any_of(other->uses(), isLater);
         });
}

/// The nodes that change the list, and the branches and loops round them, up to its own block.
std::unordered_set<jit::Node*> changersOf(jit::Value* list, OperatorCache& operators) {
  std::unordered_set<jit::Node*> changers;
  for (const jit::Use& use : list->uses()) {
    const Operator& found = operators.find(use.user);
    if (use.offset != 0 || found.operands != aten::Operands::Script || found.writes.empty())
      continue;
    for (jit::Node* node = use.user;; node = node->owningBlock()->owningNode()) {
      changers.insert(node);
      if (node->owningBlock() == list->node()->owningBlock()) break;
    }
  }
  return changers;
}

/// The exporter is only sure to follow one change inside blocks, to a list that no block yields.
bool misleadsExporter(jit::Value* list, const std::unordered_set<jit::Node*>& changers) {
  const bool ofTensors = list->type()->isSubtypeOf(*c10::ListType::ofTensors());
  const bool isPassedOn = std::ranges::any_of(list->uses(), [](const jit::Use& use) {
    return use.user->kind() == prim::Loop ||
           (use.user->kind() == prim::Return && use.user->owningBlock()->owningNode() != nullptr);
  });
  int writes = 0;
  bool isDeep = false;
  for (jit::Node* node : changers) {
    if (node->owningBlock() == list->node()->owningBlock()) continue;
    writes += node->blocks().empty() ? 1 : 0;
    isDeep |= !node->blocks().empty();
  }
  return writes > (isPassedOn ? 0 : 1) && (ofTensors || isDeep);
}

/// Makes `block` use `current` for `list`, and each changer in it work on a copy that it yields.
/// Returns what stands for the list at the end.
jit::Value* thread(jit::Block* block, jit::Value* list, jit::Value* current,
                   const std::unordered_set<jit::Node*>& changers) {
  jit::Graph& graph = *block->owningGraph();
  for (jit::Node* node : std::vector(block->nodes().begin(), block->nodes().end())) {
    node->replaceInputWith(list, current);
    if (node->blocks().empty() || !changers.contains(node)) {
      for (jit::Block* inner : node->blocks()) thread(inner, list, current, changers);
      continue;
    }
    const bool isLoop = node->kind() == prim::Loop;
    if (isLoop) node->addInput(current);
    for (jit::Block* inner : node->blocks()) {
      jit::Value* given = isLoop ? inner->addInput()->setType(list->type()) : current;
      jit::Node* copy = graph.create(op::list, {given})->copyMetadata(node);
      inner->registerOutput(thread(inner, list, copy->output()->setType(list->type()), changers));
      inner->prependNode(copy);
    }
    current = node->addOutput()->setType(list->type());
  }
  block->return_node()->replaceInputWith(list, current);
  return current;
}

/// Replaces each node of this kind, on a list of tensors, by the template of its name.
bool spellOut(jit::Graph& graph, c10::Symbol kind) {
  static Templates templates(R"python(
def reverse(tensors: List[Tensor]):
    for i in range(len(tensors)):
        tensors.insert(i, tensors.pop())

def extend(tensors: List[Tensor], more: List[Tensor]):
    for i in range(len(more)):
        tensors.append(more[i])

def add_(tensors: List[Tensor], more: List[Tensor]):
    extend(tensors, more)
)python");
  bool changed = false;
  for (jit::Node* node : allNodes(graph.block())) {
    if (node->kind() != kind || !node->input(0)->type()->isSubtypeOf(*c10::ListType::ofTensors()))
      continue;
    {
      const InsertBefore here(node);
      templates.insert(graph, kind.toUnqualString(), node->inputs());
    }
    if (kind == op::add_) node->output()->replaceAllUsesWith(node->input(0));
    node->destroy();
    changed = true;
  }
  return changed;
}

std::vector<jit::Value*> listsOf(jit::Graph& graph) {
  std::vector<jit::Value*> lists;
  forEachNode(graph.block(), [&](jit::Node* node) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(lists), isList);
    for (jit::Block* block : node->blocks())
      std::ranges::copy_if(block->inputs(), std::back_inserter(lists), isList);
  });
  return lists;
}

}  // namespace

bool decomposeListWrites(const Analysis& analysis, OperatorCache& operators) {
  jit::Graph& graph = *analysis.program.graph;
  if (spellOut(graph, op::add_) || spellOut(graph, c10::Symbol::aten("extend")) ||
      spellOut(graph, c10::Symbol::aten("reverse"))) {
    return true;
  }
  bool changed = false;
  for (jit::Value* list : listsOf(graph)) {
    const std::unordered_set<jit::Node*> changers = changersOf(list, operators);
    if (!misleadsExporter(list, changers)) continue;
    // The copies would hide a second name of the list from this check.
    if (!changed) refuseListOperations(analysis, operators);
    thread(list->node()->owningBlock(), list, list, changers);
    changed = true;
  }
  return changed;
}

Values decomposeListSlice(const Rewrite& rewrite) {
  static Templates templates(R"python(
def bound(index: Optional[int], absent: int, count: int, least: int):
    if index is None:
        return absent
    return max(min(index + count * int(index < 0), count + least), least)

def slice(tensors: List[Tensor], start: Optional[int], end: Optional[int], step: int):
    count = len(tensors)
    least = -int(step < 0)
    first = bound(start, count - 1 if step < 0 else 0, count, least)
    last = bound(end, -1 if step < 0 else count, count, least)
    return [tensors[first + i * step] for i in range(max(-((first - last) // step), 0))]
)python");
  if (rewrite.node->kind() != op::slice ||
      !rewrite.node->input(0)->type()->isSubtypeOf(*c10::ListType::ofTensors())) {
    return {};
  }
  return templates.insert(rewrite.graph(), "slice", rewrite.node->inputs());
}

void refuseListOperations(const Analysis& analysis, OperatorCache& operators) {
  const SymbolMap::Guard guard(analysis.map);
  const std::vector<jit::Value*> lists = listsOf(*analysis.program.graph);
  for (jit::Node* node : allNodes(analysis.program.graph->block())) {
    if (node->kind() == op::mul && isList(node->output())) {
      refuseExport(node,
                   "it repeats a list a number of times that is not fixed; use a tensor's repeat");
    }
    if (!node->kind().is_aten() || node->inputs().empty() || !isList(node->input(0))) continue;
    if (node->kind() == op::eq || node->kind() == op::ne) {
      refuseExport(node, "it compares lists that depend on data; compare tensors instead");
    }
    const Operator& found = operators.find(node);
    if (found.operands != aten::Operands::Script || found.writes.empty()) continue;
    if (!hasLowering(node, analysis.findings)) {
      refuseExport(
          node,
          "it changes a list that depends on data, a branch or a loop; keep its contents in a "
          "tensor");
    }
    if (isSeenElsewhere(node, lists, analysis)) {
      refuseExport(
          node,
          "it changes a list that may then be read under another name; copy it with list() first");
    }
  }
}

}  // namespace shapeprop
