#include "passes/liveness.h"

#include <c10/util/flat_hash_map.h>

#include <ranges>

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

bool isTensor(const jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::TensorType;
}

bool isContainer(const c10::Argument& argument) {
  const c10::TypeKind kind = argument.type()->kind();
  return kind == c10::TypeKind::ListType || kind == c10::TypeKind::DictType;
}

using Values = c10::SmallVector<jit::Value*, 2>;

/// What an output or a parameter of a branch or a loop is a copy of; nothing for other values.
Values flowingInto(jit::Value* value) {
  jit::Node* node = value->node();
  size_t index = value->offset();
  if (node->kind() == prim::If) {
    return {node->blocks()[0]->outputs()[index], node->blocks()[1]->outputs()[index]};
  }
  // A body's first parameter is the loop's index.
  if (node->kind() == prim::Param && index-- > 0) node = node->owningBlock()->owningNode();
  if (node == nullptr || node->kind() != prim::Loop) return {};
  return {node->input(index + 2), node->blocks()[0]->outputs()[index + 1]};
}

/// The values that `value` may be or view: none if it is new, and no answer if it may be an object
/// that others can see.
std::optional<Values> originsOf(jit::Value* value, OperatorCache& operators) {
  jit::Node* node = value->node();
  const c10::Symbol kind = node->kind();
  if (Values sources = flowingInto(value); !sources.empty()) return sources;
  if (kind == prim::unchecked_cast) return Values{node->input()};
  if (kind == prim::ListConstruct || kind == prim::DictConstruct || kind == prim::CreateObject ||
      kind == prim::Uninitialized || kind == prim::tolist || value->mustBeNone()) {
    return Values();
  }
  if (kind == prim::Param || isPureStructure(kind)) return std::nullopt;
  const Operator& op = operators.find(node);
  if (op.opaque || value->offset() >= op.aliases.size()) return std::nullopt;
  const bool ofTensors = op.operands == aten::Operands::Tensors;
  if (!ofTensors && !(kind.is_aten() && isContainer(op.schema->returns()[value->offset()]))) {
    return std::nullopt;
  }
  // The schemas of `+=` and `*=` on lists do not say that they return the list.
  if (!ofTensors && !op.writes.empty()) return Values{node->input(0)};
  Values origins;
  if (ofTensors && !isTensor(value)) return origins;
  for (const size_t position : op.aliases[value->offset()]) {
    if (ofTensors && !isTensor(node->input(position))) return std::nullopt;
    origins.push_back(node->input(position));
  }
  return origins;
}

/// Whether an argument may be stored where `originsOf` would not find it again.
bool captures(jit::Node* node, size_t position, OperatorCache& operators) {
  const c10::Symbol kind = node->kind();
  if (kind == prim::GetAttr || kind == prim::SetAttr) return position > 0;
  if (kind == prim::ListUnpack || kind == prim::unchecked_cast) return false;
  if (isPureStructure(kind)) return true;
  const Operator& op = operators.find(node);
  if (op.opaque || position >= op.schema->arguments().size()) return true;
  if (op.operands == aten::Operands::Script) {
    const bool onlyCompares = kind == c10::aten::__is__ || kind == c10::aten::__isnot__;
    return !onlyCompares && !(kind.is_aten() && isContainer(op.schema->arguments()[position]));
  }
  // `set_` makes one argument a view of another.
  if (op.form == Operator::Form::ReshapesInPlace && position > 0) return true;
  for (size_t i = 0; i < op.aliases.size() && i < node->outputs().size(); ++i) {
    if (!isTensor(node->output(i)) && std::ranges::count(op.aliases[i], position) > 0) return true;
  }
  return false;
}

/// A node is live if a live node needs its result, or if it writes what one may read later.
class Liveness {
 public:
  Liveness(jit::Graph& graph, OperatorCache& operators) : operators_(operators) {
    std::vector<jit::Node*> effects;
    forEachNode(graph.block(), [&](jit::Node* node) {
      if (hasEffect(node)) effects.push_back(node);
    });
    if (!writers_.empty()) {
      number(graph.block(), nullptr);
      traceTargets();
    }
    for (jit::Node* node : effects) keep(node);
    for (jit::Value* output : graph.outputs()) need(output, kForever);
    while (!pending_.empty()) {
      jit::Value* value = pending_.back();
      pending_.pop_back();
      follow(value);
    }
  }

  bool isLive(const jit::Node* node) const { return nodes_.count(node) > 0; }
  bool isLive(const jit::Value* value) const {
    return value->unique() < readUntil_.size() && readUntil_[value->unique()] > 0;
  }

 private:
  /// A position in the graph, from 1. All the nodes of a loop have the same one.
  using Time = uint32_t;
  static constexpr Time kForever = UINT32_MAX;

  /// Also notes the writes that only count if they are read.
  bool hasEffect(jit::Node* node) {
    if (node->kind() == prim::SetAttr) writers_.emplace(node->input(0), node);
    if (isPureStructure(node->kind()) || node->kind() == prim::SetAttr) return false;
    const Operator& op = operators_.find(node);
    if (op.schema == nullptr || (op.opaque && !op.rule) || node->hasSideEffects()) return true;
    for (const size_t position : op.writes) {
      // Writing to a list of tensors may mean writing to the tensors, as `_foreach_add_` does.
      if (op.operands == aten::Operands::Tensors && !isTensor(node->input(position))) return true;
      writers_.emplace(node->input(position), node);
    }
    return false;
  }

  void number(jit::Block* block, const jit::Node* loop) {
    for (jit::Node* node : block->nodes()) {
      const Time time = loop != nullptr ? times_.at(loop) : times_.size() + 1;
      times_[node] = time;
      // What one side of a branch writes, the other cannot read. This order is the executor's.
      for (jit::Block* inner : std::views::reverse(node->blocks())) {
        number(inner, loop == nullptr && node->kind() != prim::If ? node : loop);
      }
    }
  }

  Time timeOf(const jit::Node* node) const { return times_.empty() ? kForever : times_.at(node); }

  /// Links what is written to the objects that it may be part of.
  void traceTargets() {
    std::vector<jit::Value*> open;
    for (const auto& [target, writer] : writers_) open.push_back(target);
    std::vector<jit::Value*> shared;
    while (!open.empty()) {
      jit::Value* value = open.back();
      open.pop_back();
      if (!seenUntil_.emplace(value, 0).second) continue;
      const auto origins = originsOf(value, operators_);
      if (!origins) shared.push_back(value);
      for (jit::Value* origin : origins.value_or(Values())) {
        derived_.emplace(origin, value);
        open.push_back(origin);
      }
    }
    for (jit::Value* value : shared) keepWrites(value, kForever);
  }

  /// Keeps the writes to `object`, through any value, that come no later than `time`.
  void keepWrites(jit::Value* object, Time time) {
    for (Values open{object}; !open.empty();) {
      jit::Value* value = open.pop_back_val();
      const auto seen = seenUntil_.find(value);
      if (seen == seenUntil_.end() || seen->second >= time) continue;
      seen->second = time;
      for (auto [at, end] = writers_.equal_range(value); at != end; ++at) {
        if (timeOf(at->second) <= time) keep(at->second);
      }
      for (auto [at, end] = derived_.equal_range(value); at != end; ++at)
        open.push_back(at->second);
    }
  }

  void need(jit::Value* value, Time time) {
    if (value->unique() >= readUntil_.size()) readUntil_.resize(2 * value->unique() + 1);
    if (readUntil_[value->unique()] >= time) return;
    readUntil_[value->unique()] = time;
    pending_.push_back(value);
  }

  void keep(jit::Node* node) {
    if (!nodes_.insert(node).second) return;
    const Time time = timeOf(node);
    if (node->kind() == prim::If) {
      need(node->input(), time);
    } else if (node->kind() == prim::Loop) {
      for (jit::Value* control :
           {node->input(0), node->input(1), node->blocks()[0]->outputs()[0]}) {
        need(control, time);
      }
    } else {
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        need(node->input(i), time == kForever || captures(node, i, operators_) ? kForever : time);
      }
      for (jit::Block* block : node->blocks()) {
        for (jit::Value* output : block->outputs()) need(output, kForever);
      }
    }
    if (jit::Node* parent = node->owningBlock()->owningNode()) keep(parent);
  }

  void follow(jit::Value* value) {
    jit::Node* node = value->node();
    if (node->kind() == prim::Param) node = node->owningBlock()->owningNode();
    if (node != nullptr) keep(node);
    const Time time = readUntil_[value->unique()];
    const Values sources =
        writers_.empty() ? flowingInto(value) : originsOf(value, operators_).value_or(Values());
    for (jit::Value* source : sources) need(source, time);
    keepWrites(value, time);
  }

  OperatorCache& operators_;
  ska::flat_hash_set<const jit::Node*> nodes_;
  /// By value: the time of the last live node that may read it, or 0.
  std::vector<Time> readUntil_;
  std::vector<jit::Value*> pending_;

  // These stay empty in a graph with no write.
  ska::flat_hash_map<const jit::Node*, Time> times_;
  std::unordered_multimap<jit::Value*, jit::Node*> writers_;
  std::unordered_multimap<jit::Value*, jit::Value*> derived_;
  /// For what is written and its origins: the time up to which the writes have been kept.
  ska::flat_hash_map<jit::Value*, Time> seenUntil_;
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

std::unordered_set<const jit::Node*> deadNodes(jit::Graph& graph, OperatorCache& operators) {
  const Liveness liveness(graph, operators);
  std::unordered_set<const jit::Node*> dead;
  forEachNode(graph.block(), [&](jit::Node* node) {
    if (!liveness.isLive(node)) dead.insert(node);
  });
  return dead;
}

void removeDeadCode(jit::Graph& graph, OperatorCache& operators) {
  sweep(graph.block(), Liveness(graph, operators));
}

}  // namespace shapeprop
