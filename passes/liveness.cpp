#include "passes/liveness.h"

namespace shapeprop {
namespace {

bool isPureStructure(c10::Symbol kind) {
  return kind == prim::Constant || kind == prim::GetAttr || kind == prim::ListConstruct ||
         kind == prim::ListUnpack || kind == prim::TupleConstruct || kind == prim::TupleUnpack ||
         kind == prim::TupleIndex || kind == prim::TupleSlice || kind == prim::DictConstruct ||
         kind == prim::CreateObject || kind == prim::Uninitialized ||
         kind == prim::unchecked_cast || kind == prim::isinstance || kind == prim::If ||
         kind == prim::Loop;
}

bool makesContainer(c10::Symbol kind) {
  return kind == prim::ListConstruct || kind == prim::DictConstruct || kind == prim::CreateObject;
}

class Liveness {
 public:
  Liveness(jit::Graph& graph, OperatorTable& operators) {
    forEachNode(graph.block(), [&](jit::Node* node) { classify(node, operators); });
    for (jit::Value* output : graph.outputs()) need(output);
    while (!pending_.empty()) {
      jit::Value* value = pending_.back();
      pending_.pop_back();
      follow(value);
    }
  }

  bool isLive(const jit::Node* node) const { return nodes_.contains(node); }
  bool isLive(const jit::Value* value) const {
    return value->unique() < values_.size() && values_[value->unique()];
  }

 private:
  /// The new object that `value` is or views; null if it may be one that others can see.
  jit::Value* ownerOf(jit::Value* value) const {
    const auto found = owners_.find(value);
    return found == owners_.end() ? nullptr : found->second;
  }

  void classify(jit::Node* node, OperatorTable& operators) {
    if (makesContainer(node->kind())) owners_[node->output()] = node->output();
    if (node->kind() == prim::SetAttr) writes(node, node->input(0));
    if (isPureStructure(node->kind()) || node->kind() == prim::SetAttr) return;
    const Operator& op = operators.find(node);
    if (op.schema == nullptr || (op.opaque && !op.rule) || node->hasSideEffects()) {
      keep(node);
      return;
    }
    for (const size_t position : op.writes) writes(node, node->input(position));
    for (size_t i = 0; i < node->outputs().size() && i < op.aliases.size(); ++i) {
      jit::Value* output = node->output(i);
      const auto& aliases = op.aliases[i];
      const bool isTensor = op.operands == aten::Operands::Tensors;
      const bool isNewList = output->type()->kind() == c10::TypeKind::ListType &&
                             op.writes.empty() && node->kind() != c10::aten::__getitem__;
      if ((aliases.empty() && isTensor) || (isNewList && !isTensor)) {
        owners_[output] = output;
      } else if (aliases.size() == 1 && (isTensor || !op.writes.empty())) {
        if (jit::Value* owner = ownerOf(node->input(aliases[0]))) owners_[output] = owner;
      }
    }
  }

  void writes(jit::Node* node, jit::Value* target) {
    jit::Value* owner = ownerOf(target);
    // Writing to a list of tensors may mean writing to the tensors, as `_foreach_add_` does.
    const bool reachesFurther = target->type()->kind() == c10::TypeKind::ListType &&
                                node->maybeOperator() != nullptr &&
                                node->maybeOperator()->isC10Op();
    if (owner == nullptr || reachesFurther) {
      keep(node);
    } else {
      writers_.emplace(owner, node);
    }
  }

  void need(jit::Value* value) {
    if (isLive(value)) return;
    if (value->unique() >= values_.size()) values_.resize(2 * value->unique() + 1);
    values_[value->unique()] = true;
    pending_.push_back(value);
  }

  void keep(jit::Node* node) {
    if (!nodes_.insert(node).second) return;
    if (node->kind() == prim::Loop) {
      for (jit::Value* control :
           {node->input(0), node->input(1), node->blocks()[0]->outputs()[0]}) {
        need(control);
      }
    } else {
      for (jit::Value* input : node->inputs()) need(input);
      for (jit::Block* block :
           node->kind() == prim::If ? c10::ArrayRef<jit::Block*>() : node->blocks()) {
        for (jit::Value* output : block->outputs()) need(output);
      }
    }
    if (jit::Node* parent = node->owningBlock()->owningNode()) keep(parent);
  }

  void needCarried(jit::Node* loop, size_t index) {
    keep(loop);
    need(loop->input(index + 2));
    need(loop->blocks()[0]->outputs()[index + 1]);
  }

  void follow(jit::Value* value) {
    const auto [first, last] = writers_.equal_range(value);
    for (auto writer = first; writer != last; ++writer) keep(writer->second);
    jit::Node* node = value->node();
    if (node->kind() == prim::Param) {
      jit::Node* parent = node->owningBlock()->owningNode();
      if (parent != nullptr && parent->kind() == prim::Loop && value->offset() > 0) {
        needCarried(parent, value->offset() - 1);
      }
    } else if (node->kind() == prim::Loop) {
      needCarried(node, value->offset());
    } else {
      keep(node);
      for (jit::Block* block :
           node->kind() == prim::If ? node->blocks() : c10::ArrayRef<jit::Block*>()) {
        need(block->outputs()[value->offset()]);
      }
    }
  }

  std::unordered_set<const jit::Node*> nodes_;
  std::vector<bool> values_;
  std::vector<jit::Value*> pending_;
  std::unordered_map<jit::Value*, jit::Value*> owners_;
  std::unordered_multimap<jit::Value*, jit::Node*> writers_;
};

/// Goes backwards, so that a value has lost its uses by the time that it is removed.
void sweep(jit::Block* block, const Liveness& liveness) {
  for (auto position = block->nodes().rbegin(); position != block->nodes().rend();) {
    jit::Node* node = *position++;
    if (!liveness.isLive(node)) {
      node->destroy();
      continue;
    }
    const bool isLoop = node->kind() == prim::Loop;
    std::vector<size_t> unused;
    for (size_t i = isLoop || node->kind() == prim::If ? node->outputs().size() : 0; i-- > 0;) {
      if (liveness.isLive(node->output(i)) ||
          (isLoop && liveness.isLive(node->blocks()[0]->inputs()[i + 1]))) {
        continue;
      }
      unused.push_back(i);
      node->eraseOutput(i);
      for (jit::Block* inner : node->blocks()) inner->eraseOutput(isLoop ? i + 1 : i);
      if (isLoop) node->removeInput(i + 2);
    }
    for (jit::Block* inner : node->blocks()) sweep(inner, liveness);
    for (const size_t i : isLoop ? unused : std::vector<size_t>())
      node->blocks()[0]->eraseInput(i + 1);
  }
}

}  // namespace

std::unordered_set<const jit::Node*> deadNodes(jit::Graph& graph, OperatorTable& operators) {
  const Liveness liveness(graph, operators);
  std::unordered_set<const jit::Node*> dead;
  forEachNode(graph.block(), [&](jit::Node* node) {
    if (!liveness.isLive(node)) dead.insert(node);
  });
  return dead;
}

void removeDeadCode(jit::Graph& graph, OperatorTable& operators) {
  sweep(graph.block(), Liveness(graph, operators));
}

}  // namespace shapeprop
