#include "passes/specialize/branches.h"

#include "passes/specialize/slots.h"

namespace shapeprop {
namespace {

constexpr size_t kMaxCopiedNodes = 2000;

bool lacksRank(const Fact& fact) {
  if (fact.is(Fact::Kind::List) && !fact.hasItems()) return lacksRank(fact.asList().element);
  return fact.isTensor() ? !fact.tensor().shape : std::ranges::any_of(membersOf(fact), lacksRank);
}

/// The node of `block` that is, or holds, `node`.
jit::Node* statementOf(jit::Node* node, const jit::Block* block) {
  while (node->owningBlock() != block) node = node->owningBlock()->owningNode();
  return node;
}

/// The last node that computes on a tensor whose rank the branch has lost; else the branch itself.
jit::Node* lastWithoutRank(jit::Node* branch, const Findings& findings) {
  std::vector<jit::Value*> open;
  for (size_t i = 0; i < branch->outputs().size(); ++i) {
    const auto hasRank = [&](jit::Block* side) {
      return !lacksRank(findings.of(side->outputs()[i]));
    };
    if (findings.of(branch->output(i)).isTensor() && lacksRank(findings.of(branch->output(i))) &&
        std::ranges::all_of(branch->blocks(), hasRank)) {
      open.push_back(branch->output(i));
    }
  }
  jit::Node* last = branch;
  std::unordered_set<jit::Node*> seen;
  while (!open.empty()) {
    const jit::Value* value = open.back();
    open.pop_back();
    for (const jit::Use& use : value->uses()) {
      jit::Node* reader = statementOf(use.user, branch->owningBlock());
      if (!seen.insert(reader).second) continue;
      const bool computes = reader->kind().is_aten() || !reader->blocks().empty();
      if (computes && reader->isAfter(last)) last = reader;
      std::ranges::copy_if(reader->outputs(), std::back_inserter(open),
                           [&](jit::Value* result) { return lacksRank(findings.of(result)); });
    }
  }
  return last;
}

void copyIntoSides(jit::Node* branch, const std::vector<jit::Node*>& tail) {
  jit::Graph& graph = *branch->owningGraph();
  std::vector<jit::Value*> needed;
  const auto isLater = [&](const jit::Use& use) { return use.user->isDominatedBy(tail.back()); };
  for (jit::Node* node : tail) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(needed), [&](jit::Value* value) {
      return std::ranges::any_of(value->uses(), isLater);
    });
  }
  for (jit::Block* side : branch->blocks()) {
    std::unordered_map<jit::Value*, jit::Value*> copies;
    for (jit::Value* output : branch->outputs()) copies[output] = side->outputs()[output->offset()];
    const auto copyOf = [&](jit::Value* value) {
      return copies.contains(value) ? copies.at(value) : value;
    };
    for (jit::Node* node : tail) {
      jit::Node* copy = side->appendNode(graph.createClone(node, copyOf));
      for (jit::Value* output : node->outputs()) copies[output] = copy->output(output->offset());
    }
    for (jit::Value* value : needed) side->registerOutput(copies.at(value));
  }
  for (jit::Value* value : needed)
    value->replaceAllUsesWith(branch->addOutput()->setType(value->type()));
  std::for_each(tail.rbegin(), tail.rend(), std::mem_fn(&jit::Node::destroy));
}

}  // namespace

bool yieldChangedContainers(jit::Graph& graph) {
  bool changed = false;
  forEachNode(graph.block(), [&](jit::Node* branch) {
    if (branch->kind() != prim::If) return;
    const auto yield = [&](jit::Node* write) {
      if (write->kind() != c10::aten::_set_item) return;
      jit::Value* container = write->input(0);
      const auto isLater = [&](const jit::Use& use) { return use.user->isDominatedBy(branch); };
      if (std::ranges::none_of(container->uses(), isLater)) return;
      jit::Value* result = branch->addOutput()->setType(container->type());
      container->replaceAllUsesDominatedByNodeWith(branch, result);
      for (jit::Block* side : branch->blocks()) side->registerOutput(container);
      changed = true;
    };
    for (jit::Block* side : branch->blocks()) forEachNode(side, yield);
  });
  return changed;
}

bool joinRanksLater(const Analysis& analysis) {
  for (jit::Node* branch : allNodes(analysis.program.graph->block())) {
    if (branch->kind() != prim::If) continue;
    const jit::Node* last = lastWithoutRank(branch, analysis.findings);
    if (last == branch) continue;
    std::vector<jit::Node*> tail{branch->next()};
    while (tail.back() != last) tail.push_back(tail.back()->next());
    if (tail.size() > kMaxCopiedNodes) continue;
    // Constants stay where every later reader can see them.
    for (jit::Node* node : tail) {
      if (node->kind() == prim::Constant) node->moveBefore(branch);
    }
    std::erase_if(tail, [](const jit::Node* node) { return node->kind() == prim::Constant; });
    copyIntoSides(branch, tail);
    return true;
  }
  return false;
}

}  // namespace shapeprop
