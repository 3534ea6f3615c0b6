#include "passes/specialize/views.h"

#include "csrc/shape/kernels/reshape.h"
#include "passes/specialize/templates.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool mayHoldTensors(const c10::Type& type) {
  const auto kind = type.kind();
  return kind == c10::TypeKind::TensorType || kind == c10::TypeKind::AnyType ||
         (kind == c10::TypeKind::ClassType && !type.is_module()) ||
         std::ranges::any_of(type.containedTypes(),
                             [](auto& part) { return mayHoldTensors(*part); });
}

/// Gives a view if the layout allows, and else a copy.
bool viewsOrCopies(c10::Symbol kind) {
  return kind == op::reshape || kind == op::reshape_as || kind == op::flatten ||
         kind == op::ravel || kind == op::contiguous;
}

bool keepsOrder(c10::Symbol kind) {
  return viewsOrCopies(kind) || kind == op::view || kind == op::view_as || kind == op::unflatten ||
         kind == op::squeeze || kind == op::unsqueeze || kind == op::detach || kind == op::alias;
}

bool isNeverContiguous(const TensorFact& tensor) {
  const auto strides = stridesOf(tensor);
  if (!strides) return false;
  const Dims dense = defaultStrides(tensor.dims());
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if ((gt(tensor.dims()[axis], 1) && ne((*strides)[axis], dense[axis])).isTrue()) return true;
  }
  return false;
}

bool isInside(jit::Node* node, jit::Node* outer) {
  while (node != nullptr && node != outer) node = node->owningBlock()->owningNode();
  return node != nullptr;
}

/// The outermost loop that repeats `node` but not the making of `value`.
jit::Node* loopAround(jit::Node* node, jit::Value* value) {
  jit::Node* found = nullptr;
  for (jit::Node* outer = node; (outer = outer->owningBlock()->owningNode()) != nullptr;) {
    if (outer->kind() == prim::Loop && !isInside(value->node(), outer)) found = outer;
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
bool isLastSight(jit::Node* node, OperatorTable& operators) {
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

}  // namespace

Views::Views(const Analysis& analysis, OperatorTable& operators) : findings_(analysis.findings) {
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
}

void Views::link(jit::Value* a, jit::Value* b, jit::Node* madeBy, bool throughCopy) {
  if (!mayHoldTensors(*a->type()) || !mayHoldTensors(*b->type())) return;
  links_.emplace(rootOf(a), Link{rootOf(b), madeBy, throughCopy});
  links_.emplace(rootOf(b), Link{rootOf(a), madeBy, throughCopy});
}

void Views::classify(jit::Node* node, OperatorTable& operators) {
  if (!node->blocks().empty() || node->inputs().empty()) return;
  const Operator& found = operators.find(node);
  jit::Value* first = node->input(0);
  if (separatePieces_.contains(first)) return;
  if (node->kind() == prim::ListUnpack && parentOf(first) != nullptr) {
    for (jit::Value* output : node->outputs()) views_.insert(output);
  } else if (found.operands == aten::Operands::Script) {
    // Containers: whatever goes in may come out.
    for (jit::Value* input : node->inputs()) {
      for (jit::Value* output : node->outputs()) link(input, output, node);
      if (input != first && (!found.writes.empty() || node->kind() == prim::SetAttr))
        link(input, first, node);
    }
  } else if (viewsOrCopies(node->kind())) {
    const Fact& operand = findings_.of(first);
    if (operand.isTensor() && operand.tensor().layout.contiguous) {
      views_.insert(node->output());
    } else if (node->kind() != op::contiguous || !operand.isTensor() ||
               !isNeverContiguous(operand.tensor())) {
      link(first, node->output(), node, true);
    }
  } else if (found.writes.empty() && (found.newViews || keepsOrder(node->kind()))) {
    const auto isUnpack = [](const jit::Use& use) { return use.user->kind() == prim::ListUnpack; };
    const bool isList = node->output()->type()->kind() == c10::TypeKind::ListType;
    // The pieces of a tensor that nothing else sees again are as good as separate tensors.
    if (isList && node->output()->uses().size() == 1 && isUnpack(node->output()->uses()[0]) &&
        isLastSight(node, operators)) {
      separatePieces_.insert(node->output());
      return;
    }
    if (isList && !std::ranges::all_of(node->output()->uses(), isUnpack)) {
      link(first, node->output(), node);
    } else {
      views_.insert(node->output());
    }
  } else if (found.writes.empty()) {
    for (size_t i = 0; i < found.aliases.size(); ++i) {
      for (const size_t position : found.aliases[i]) {
        const Fact& from = findings_.of(node->input(position));
        const Fact& to = findings_.of(node->output(i));
        const bool converts =
            from.isTensor() && to.isTensor() && from.tensor().dtype != DType::Unknown &&
            to.tensor().dtype != DType::Unknown && from.tensor().dtype != to.tensor().dtype;
        const bool isCast = node->kind() == op::to || node->kind() == op::type_as;
        if (!(isCast && converts))
          link(node->input(position), node->output(i), node, isCast || node->kind() == op::einsum);
      }
    }
  }
}

jit::Value* Views::parentOf(jit::Value* value) const {
  if (!views_.contains(value)) return nullptr;
  // A piece of a `split` is a view of the tensor, by way of the list.
  jit::Node* maker = value->node();
  return (maker->kind() == prim::ListUnpack ? maker->input()->node() : maker)->input(0);
}

jit::Value* Views::rootOf(jit::Value* value) const {
  while (jit::Value* parent = parentOf(value)) value = parent;
  return value;
}

bool Views::makesViews(jit::Node* node) const {
  return !node->outputs().empty() && views_.contains(node->output(0));
}

jit::Value* Views::replay(jit::Value* view, jit::Value* parent) {
  jit::Node* node = view->node();
  jit::Graph& graph = *node->owningGraph();
  if (node->kind() == prim::ListUnpack) parent = replay(node->input(), parent);
  jit::Node* copy =
      graph.insertNode(graph.createClone(node, [](jit::Value* same) { return same; }));
  copy->replaceInput(0, parent);
  // What replaces a written tensor has its elements, but perhaps not its strides.
  if (node->kind() == op::view && node->input(1)->type()->kind() == c10::TypeKind::ListType) {
    return graph.insert(op::reshape, {parent, node->input(1)});
  }
  return copy->output(view->offset());
}

jit::Value* Views::writeBack(jit::Value* view, jit::Value* parent, jit::Value* values) {
  jit::Node* node = view->node();
  jit::Graph& graph = *node->owningGraph();
  const c10::Symbol kind = node->kind();
  if (keepsOrder(kind))
    return graph.insert(op::reshape, {values, graph.insert(op::size, {parent})});
  if (kind == op::transpose || kind == op::t) return replay(view, values);
  if (kind == op::slice || kind == op::select) {
    std::vector<jit::Value*> arguments{parent, values};
    std::ranges::copy(node->inputs().slice(1), std::back_inserter(arguments));
    return insertTemplate(graph, kind == op::slice ? "slice_scatter" : "select_scatter",
                          arguments)[0];
  }
  // Any other view: take the same view of the elements' positions.
  jit::Value* where = replay(view, insertTemplate(graph, "positions", {parent})[0]);
  return insertTemplate(graph, "put_at", {parent, where, values})[0];
}

jit::Node* Views::readerAfter(jit::Value* value, jit::Node* write) const {
  jit::Node* loop = loopAround(write, rootOf(value));
  for (const jit::Use& use : value->uses()) {
    jit::Node* user = use.user;
    if (use.offset == 0 && makesViews(user)) {
      for (jit::Value* view : user->outputs()) {
        if (jit::Node* reader = readerAfter(view, write)) return reader;
      }
    } else if (user->kind() != op::size && user->kind() != op::append &&
               (follows(user, write) ||
                (loop != nullptr && user != loop && isInside(user, loop)))) {
      return user;
    }
  }
  return nullptr;
}

std::optional<Views::Hazard> Views::findHazard(jit::Value* root, jit::Node* write) const {
  std::optional<Hazard> found;
  // Certain links first, so that a hazard is only called doubtful if every path to it is.
  std::deque<std::pair<jit::Value*, bool>> pending{{root, false}};
  std::unordered_set<jit::Value*> seen;
  // A value that a loop carries, or that outlives a trip, also meets the links of earlier trips.
  jit::Node* loop = loopAround(write, root);
  while (!pending.empty() && !found) {
    const auto [value, throughCopy] = pending.front();
    pending.pop_front();
    if (!seen.insert(value).second) continue;
    jit::Node* owner = value->node()->owningBlock()->owningNode();
    if (loop == nullptr && value->node()->kind() == prim::Param && owner != nullptr &&
        isInside(write, owner)) {
      loop = owner;
    }
    const bool madeBefore = value->node()->kind() == prim::Param || follows(write, value->node());
    if (jit::Node* reader = value != root && madeBefore ? readerAfter(value, write) : nullptr) {
      found = Hazard{reader, throughCopy};
    }
    const auto [first, last] = links_.equal_range(value);
    for (const auto& [from, link] : std::ranges::subrange(first, last)) {
      if (!follows(write, link.madeBy) && (loop == nullptr || !isInside(link.madeBy, loop)))
        continue;
      if (link.throughCopy) {
        pending.emplace_back(link.other, true);
      } else {
        pending.emplace_front(link.other, throughCopy);
      }
    }
  }
  return found;
}

}  // namespace shapeprop
