#include "passes/functionalize/alias_analysis.h"

#include "passes/functionalize/layouts.h"
#include "passes/functionalize/result_layouts.h"
#include "passes/scripts/scripts.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

/// Whether the node gives its very operand, or a view of it, unless that is complex.
bool isPlainIfReal(const jit::Node* node) {
  static const std::set<std::string_view> kNames{
      "atleast_1d",   "atleast_2d",  "atleast_3d",   "positive", "data",
      "real",         "conj",        "adjoint",      "mH",       "matrix_H",
      "resolve_conj", "resolve_neg", "conj_physical"};
  const c10::Symbol kind = node->kind();
  return (kind.is_aten() || kind.is_prim()) && kNames.contains(kind.toUnqualString());
}

/// Whether the node views complex numbers as real ones, or the other way round.
bool viewsComplexParts(const jit::Node* node) {
  const c10::Symbol kind = node->kind();
  return kind == op::view_as_real || kind == op::view_as_complex || kind == op::imag ||
         kind == op::real;
}

bool holdsComplex(const Fact& fact) { return fact.isTensor() && isComplex(fact.tensor().dtype); }

/// Whether the result may be the operand itself, and not just a view of it.
bool mayReturnOperand(jit::Node* node, const Findings& findings) {
  if (node->kind() == op::contiguous) return !givesView(node, findings).isFalse();
  if (isPlainIfReal(node)) return true;
  if (node->kind() != op::flatten) return false;
  const Fact& from = findings.of(node->input(0));
  const Fact& to = findings.of(node->output());
  return !from.isTensor() || !to.isTensor() || !from.tensor().shape || !to.tensor().shape ||
         from.tensor().rank() == to.tensor().rank();
}

bool takesPieces(const jit::Node* node) {
  return node->kind() == prim::ListUnpack || node->kind() == op::__getitem__;
}

bool isInside(jit::Node* node, jit::Node* outer) {
  while (node != nullptr && node != outer) node = node->owningBlock()->owningNode();
  return node != nullptr;
}

/// The outermost loop that repeats `node` but not the making of `value`, if there is one.
jit::Node* loopAround(jit::Node* node, jit::Value* value) {
  jit::Node* found = nullptr;
  for (jit::Node* outer = node; (outer = outer->owningBlock()->owningNode()) != nullptr;) {
    if (outer->kind() == prim::Loop && (value == nullptr || !isInside(value->node(), outer)))
      found = outer;
  }
  return found;
}

/// Whether `later` can run after `earlier` in one pass through their common block.
bool follows(jit::Node* later, jit::Node* earlier) {
  jit::Block* common = later->findCommonAncestorBlockWith(earlier);
  const auto lift = [&](jit::Node* node) {
    while (node->owningBlock() != common) node = node->owningBlock()->owningNode();
    return node;
  };
  return lift(later) != lift(earlier) && lift(later)->isAfter(lift(earlier));
}

/// Whether the operand of `node` is a new tensor that has no alias, and no later use.
bool isLastSight(jit::Node* node, OperatorCache& operators) {
  const auto makesNoAlias = [&](jit::Node* other) {
    const Operator& found = operators.find(other);
    return other->owningBlock() == node->owningBlock() &&
           found.operands == aten::Operands::Tensors &&
           (!found.writes.empty() ||
            std::ranges::all_of(found.aliases, &std::vector<size_t>::empty));
  };
  return makesNoAlias(node->input(0)->node()) &&
         std::ranges::all_of(node->input(0)->uses(), [&](const jit::Use& use) {
           return use.user == node || (makesNoAlias(use.user) && use.user->isBefore(node));
         });
}

/// Whether `user` may run after `write` while `value` still is what it was before that.
bool mayRunAfter(jit::Node* user, jit::Node* write, jit::Value* value) {
  jit::Node* loop = loopAround(write, value);
  return follows(user, write) || (loop != nullptr && user != loop && isInside(user, loop));
}

}  // namespace

bool mayHoldTensors(const c10::Type& type) {
  const auto kind = type.kind();
  return kind == c10::TypeKind::TensorType || kind == c10::TypeKind::AnyType ||
         (kind == c10::TypeKind::ClassType && !type.is_module()) ||
         std::ranges::any_of(type.containedTypes(),
                             [](auto& part) { return mayHoldTensors(*part); });
}

bool givesViews(jit::Node* node, const Operator& found, const Findings& findings) {
  static const std::set<std::string_view> kOthers{
      "movedim",      "moveaxis", "swapaxes", "swapdims", "mT",           "numpy_T",
      "tensor_split", "hsplit",   "vsplit",   "dsplit",   "broadcast_to", "_unsafe_view"};
  const c10::Symbol kind = node->kind();
  if (isPlainIfReal(node)) {
    const Fact& operand = findings.of(node->input(0));
    return operand.isTensor() && operand.tensor().dtype != DType::Unknown && !holdsComplex(operand);
  }
  if (kind == op::view && found.schema->overload_name() == "dtype") return false;
  return found.newViews || keepsOrder(kind) ||
         (kind.is_aten() && kOthers.contains(kind.toUnqualString()));
}

bool isReadUnderAnotherName(jit::Node* write, const std::vector<jit::Value*>& names,
                            const Analysis& analysis) {
  const ObjectId written = analysis.findings.of(write->input(0)).id();
  return written != 0 && std::ranges::any_of(names, [&](jit::Value* other) {
           const ObjectId id = analysis.findings.of(other).id();
           const auto isLater = [&](const jit::Use& use) {
             return mayRunAfter(use.user, write, other);
           };
           return other != write->input(0) && id != 0 &&
                  analysis.map->heap().mayBeSameObject(id, written) &&
                  write->isDominatedBy(other->node()) &&
                  std::ranges::any_of(other->uses(), isLater);
         });
}

AliasAnalysis::AliasAnalysis(const Analysis& analysis, OperatorCache& operators)
    : findings_(analysis.findings), takesGradients_(takesGradients(*analysis.program.graph)) {
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) { classify(node, operators); });
  // Blocks are linked once the views inside them are known.
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    const size_t shift = node->kind() == prim::Loop ? 1 : 0;
    if (node->kind() != prim::If && shift == 0) return;
    for (size_t i = 0; i < node->outputs().size(); ++i) {
      for (jit::Block* block : node->blocks()) {
        link(block->outputs()[i + shift], node->output(i), block->return_node());
        if (shift == 0) continue;
        link(node->input(i + 2), block->inputs()[i + 1], block->param_node());
        link(node->input(i + 2), node->output(i), block->return_node());
        link(block->outputs()[i + 1], block->inputs()[i + 1], block->return_node());
      }
    }
  });
  for (bool grew = !overlapping_.empty(); std::exchange(grew, false);) {
    for (const auto& [from, to] : flows_)
      grew |= mayOverlap(from) && overlapping_.insert(to).second;
  }
}

void AliasAnalysis::link(jit::Value* from, jit::Value* to, jit::Node* madeBy) {
  if (!mayHoldTensors(*from->type()) || !mayHoldTensors(*to->type())) return;
  // What is put in a container is also in each other name of that container.
  const auto isTensor = [](jit::Value* value) { return value->type()->cast<c10::TensorType>(); };
  const bool mutual = !isTensor(from) && !isTensor(to);
  links_.emplace(rootOf(from), Link{rootOf(to), madeBy, mutual, true});
  links_.emplace(rootOf(to), Link{rootOf(from), madeBy, true, mutual});
  if (!viewsOnlyDense(madeBy->kind())) flows_.emplace_back(from, to);
}

void AliasAnalysis::classify(jit::Node* node, OperatorCache& operators) {
  if (!node->blocks().empty() || node->inputs().empty()) return;
  const Operator& found = operators.find(node);
  jit::Value* first = node->input(0);
  if (separatePieces_.contains(first)) return;
  if (mayRepeatElements(node, findings_)) overlapping_.insert(node->output());
  if (takesPieces(node) && parentOf(first) != nullptr) {
    for (jit::Value* output : node->outputs()) views_.insert(output);
  } else if (found.operands == aten::Operands::Script) {
    // Containers: whatever goes in may come out.
    for (jit::Value* input : node->inputs()) {
      for (jit::Value* output : node->outputs()) link(input, output, node);
      if (input != first && (!found.writes.empty() || node->kind() == prim::SetAttr))
        link(input, first, node);
    }
  } else if (takesGradients_ && node->kind() == op::detach) {
    // The two share their elements but not their history, so neither can be made from the other.
    link(first, node->output(), node);
  } else if (viewsOrCopies(node->kind())) {
    const Cond isView = givesView(node, findings_);
    if (isView.isTrue()) {
      views_.insert(node->output());
    } else if (!isView.isFalse()) {
      link(first, node->output(), node);
    }
  } else if (viewsComplexParts(node) &&
             (holdsComplex(findings_.of(first)) || node->kind() == op::view_as_complex)) {
    views_.insert(node->output());
    complexParts_.insert(node->output());
  } else if (found.writes.empty() && givesViews(node, found, findings_)) {
    const auto isUnpack = [](const jit::Use& use) { return use.user->kind() == prim::ListUnpack; };
    const bool isList = node->output()->type()->kind() == c10::TypeKind::ListType;
    // The pieces of a tensor that nothing else sees again are as good as separate tensors.
    if (isList && node->output()->uses().size() == 1 && isUnpack(node->output()->uses()[0]) &&
        isLastSight(node, operators)) {
      separatePieces_.insert(node->output());
      return;
    }
    const auto leavesList = [&](const jit::Use& use) {
      const Operator& user = operators.find(use.user);
      return takesPieces(use.user) || use.user->kind() == op::len ||
             (user.operands == aten::Operands::Tensors && !user.opaque && user.writes.empty());
    };
    if (isList && !std::ranges::all_of(node->output()->uses(), leavesList)) {
      link(first, node->output(), node);
    } else {
      views_.insert(node->output());
    }
  } else if (found.writes.empty() && !makesCopy(node, findings_)) {
    for (size_t i = 0; i < found.aliases.size(); ++i) {
      for (const size_t position : found.aliases[i])
        link(node->input(position), node->output(i), node);
    }
  }
}

bool AliasAnalysis::mayOverlap(jit::Value* value) const {
  while (value != nullptr && !overlapping_.contains(value)) value = parentOf(value);
  return value != nullptr;
}

jit::Value* AliasAnalysis::parentOf(jit::Value* value) const {
  if (!views_.contains(value)) return nullptr;
  // A piece of a `split` is a view of the tensor, by way of the list.
  jit::Node* maker = value->node();
  return (takesPieces(maker) ? maker->input(0)->node() : maker)->input(0);
}

jit::Value* AliasAnalysis::rootOf(jit::Value* value) const {
  while (jit::Value* parent = parentOf(value)) value = parent;
  return value;
}

bool AliasAnalysis::makesViews(jit::Node* node) const {
  return !node->outputs().empty() && views_.contains(node->output(0));
}

jit::Value* AliasAnalysis::replay(jit::Value* view, jit::Value* parent) {
  jit::Node* node = view->node();
  jit::Graph& graph = *node->owningGraph();
  if (takesPieces(node)) parent = replay(node->input(0), parent);
  jit::Node* copy =
      graph.insertNode(graph.createClone(node, [](jit::Value* same) { return same; }));
  copy->replaceInput(0, parent);
  return copy->output(view->offset());
}

jit::Value* AliasAnalysis::writeBack(jit::Value* view, jit::Value* parent,
                                     jit::Value* values) const {
  jit::Node* node = view->node();
  jit::Graph& graph = *node->owningGraph();
  const c10::Symbol kind = node->kind();
  if (complexParts_.contains(view)) {
    if (kind == op::real)
      return graph.insert(op::complex, {values, graph.insert(op::imag, {parent})});
    if (kind == op::imag)
      return graph.insert(op::complex, {graph.insert(op::real, {parent}), values});
    return graph.insert(kind == op::view_as_real ? op::view_as_complex : op::view_as_real,
                        {values});
  }
  if (keepsOrder(kind))
    return graph.insert(op::reshape, {values, graph.insert(op::size, {parent})});
  if (kind == op::transpose || kind == op::t) return replay(view, values);
  if (kind == op::slice || kind == op::select) {
    std::vector<jit::NamedValue> arguments{parent, values};
    for (jit::Value* place : node->inputs().slice(1)) arguments.emplace_back(place);
    return graph.insert(kind == op::slice ? op::slice_scatter : op::select_scatter, arguments);
  }
  // Any other view: take the same view of the elements' positions.
  jit::Value* where = replay(view, insertScript(graph, "element_positions", {parent})[0]);
  return insertScript(graph, "put_at", {parent, where, values})[0];
}

jit::Node* AliasAnalysis::readerAfter(jit::Value* value, jit::Node* write) const {
  for (const jit::Use& use : value->uses()) {
    jit::Node* user = use.user;
    if (use.offset == 0 && makesViews(user)) {
      for (jit::Value* view : user->outputs()) {
        if (jit::Node* reader = readerAfter(view, write)) return reader;
      }
    } else if (user->kind() != op::size && user->kind() != op::append &&
               mayRunAfter(user, write, rootOf(value))) {
      return user;
    }
  }
  return nullptr;
}

void AliasAnalysis::cross(jit::Value* root, jit::Node* write, std::vector<Crossing>& crossings,
                          std::vector<jit::Value*>& roots) const {
  roots.push_back(root);
  const auto [first, last] = links_.equal_range(root);
  for (const auto& [from, link] : std::ranges::subrange(first, last)) {
    jit::Node* node = link.madeBy;
    if (!viewsOrCopies(node->kind()) || !write->isDominatedBy(node) ||
        std::ranges::count(roots, link.other) > 0) {
      continue;
    }
    crossings.push_back(link.other == node->output()
                            ? Crossing{node, node->input(0), node->output()}
                            : Crossing{node, node->output(), node->input(0)});
    const size_t count = crossings.size();
    cross(link.other, write, crossings, roots);
    if (crossings.size() == count && readerAfter(link.other, write) == nullptr)
      crossings.pop_back();
  }
}

AliasAnalysis::Reach AliasAnalysis::reachOf(jit::Value* root, jit::Node* write) const {
  Reach reach;
  std::vector<jit::Value*> followed;
  cross(root, write, reach.crossings, followed);
  // Two names may meet only if they have a source in common. So a path goes back, then forth.
  std::vector<std::pair<jit::Value*, bool>> pending;
  for (jit::Value* value : followed) pending.emplace_back(value, true);
  std::set seen(pending.begin(), pending.end());
  // A value that a loop carries, or that outlives a trip, also meets the links of earlier trips.
  jit::Node* loop = nullptr;
  for (size_t i = 0; i < pending.size() && reach.hazard == nullptr; ++i) {
    const auto [value, goesBack] = pending[i];
    jit::Node* owner = value->node()->owningBlock()->owningNode();
    const bool isParameter = value->node()->kind() == prim::Param;
    const bool madeBefore = isParameter || follows(write, value->node());
    jit::Node* around = madeBefore ? loopAround(write, value) : nullptr;
    if (around == nullptr && isParameter && owner != nullptr && isInside(write, owner))
      around = owner;
    if (around != nullptr && (loop == nullptr || isInside(loop, around))) loop = around;
    if (i >= followed.size() && madeBefore) reach.hazard = readerAfter(value, write);
    const auto [first, last] = links_.equal_range(value);
    for (const auto& [from, link] : std::ranges::subrange(first, last)) {
      const bool exists =
          follows(write, link.madeBy) || (loop != nullptr && isInside(link.madeBy, loop));
      const std::pair next(link.other, goesBack && link.isSource);
      if (exists && (next.second || link.isResult) && !seen.contains({link.other, true}) &&
          seen.insert(next).second) {
        pending.push_back(next);
      }
    }
  }
  return reach;
}

jit::Node* AliasAnalysis::otherReaderOf(jit::Node* write) const {
  std::vector<jit::Value*> names{write->input(0)};
  const auto add = [&](jit::Node* node) {
    if (!follows(write, node) || !mayReturnOperand(node, findings_)) return;
    for (jit::Value* name : {node->input(0), node->output()}) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  };
  for (size_t i = 0; i < names.size(); ++i) {
    jit::Value* name = names[i];
    if (jit::Node* reader = reachOf(rootOf(name), write).hazard) return reader;
    add(name->node());
    for (const jit::Use& use : name->uses()) {
      if (i > 0 && (follows(use.user, write) || loopAround(write, name) != nullptr))
        return use.user;
      add(use.user);
    }
  }
  return nullptr;
}

}  // namespace shapeprop
