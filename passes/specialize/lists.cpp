#include "passes/specialize/lists.h"

#include "passes/specialize/builder.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/templates.h"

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
      return kind == op::append || kind == op::pop || kind == op::Delete || kind == op::add_;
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

}  // namespace

bool spellOutReversals(jit::Graph& graph) {
  static Templates templates(R"python(
def reverse(tensors: List[Tensor]):
    for i in range(len(tensors)):
        tensors.insert(i, tensors.pop())
)python");
  bool changed = false;
  for (jit::Node* node : allNodes(graph.block())) {
    if (node->kind() != c10::Symbol::aten("reverse") ||
        !node->input()->type()->isSubtypeOf(*c10::ListType::ofTensors())) {
      continue;
    }
    {
      const InsertBefore here(node);
      templates.insert(graph, "reverse", node->inputs());
    }
    node->destroy();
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

void refuseListOperations(const Analysis& analysis, OperatorTable& operators) {
  const SymbolMap::Guard guard(analysis.map);
  const std::vector<jit::Node*> nodes = allNodes(analysis.program.graph->block());
  std::vector<jit::Value*> lists;
  for (jit::Node* node : nodes) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(lists), isList);
    for (jit::Block* block : node->blocks())
      std::ranges::copy_if(block->inputs(), std::back_inserter(lists), isList);
  }
  for (jit::Node* node : nodes) {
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
