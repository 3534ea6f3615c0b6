#include "passes/differentiate/reverse_pass.h"

#include "passes/decompose/decompose.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/script_call.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

[[noreturn]] void refuseOpenList(const jit::Node* reader) {
  refuseExport(reader,
               "a gradient is taken through a list that is open at run time; keep its members in "
               "one tensor");
}

jit::Value* isEitherDefined(const Gradient& a, const Gradient& b) {
  if (a.isDefined == nullptr || b.isDefined == nullptr) return nullptr;
  if (a.isDefined == b.isDefined) return a.isDefined;
  return a.value->owningGraph()->insert(op::__or__, {a.isDefined, b.isDefined});
}

}  // namespace

jit::Value* Gradient::orZeros() const {
  if (isDefined == nullptr) return value;
  return insertScript(*value->owningGraph(), "zeros_unless", {value, isDefined})[0];
}

Gradient operator+(const Gradient& a, const Gradient& b) {
  if (a.value == nullptr || b.value == nullptr) return a.value == nullptr ? b : a;
  jit::Graph& graph = *a.value->owningGraph();
  if (a.isDefined == b.isDefined) return {graph.insert(op::add, {a.value, b.value}), a.isDefined};
  return {graph.insert(op::add, {a.orZeros(), b.orZeros()}), isEitherDefined(a, b)};
}

Values fixedMembersOf(jit::Value* list) {
  if (list->node()->kind() != prim::ListConstruct || mayChange(list))
    refuseOpenList(list->uses().back().user);
  return list->node()->inputs().vec();
}

Gradient ReversePass::of(const jit::Value* value) const {
  const auto found = gradients_.find(value);
  return found == gradients_.end() ? Gradient() : found->second;
}

void ReversePass::accumulate(jit::Value* value, Gradient gradient) {
  if (gradient.value == nullptr) return;
  if (!isTensorValue(value)) {
    const Values members = fixedMembersOf(value);
    for (int64_t i = 0; i < std::ssize(members); ++i) {
      accumulate(members[i],
                 {graph_.insert(op::__getitem__, {gradient.value, i}), gradient.isDefined});
    }
    return;
  }
  if (!context_.dependence.has(value)) return;
  gradient.value = insertScript(graph_, "gradient_like", {gradient.value, value})[0];
  if (!gradients_.contains(value)) reached_.push_back(value);
  gradients_[value] = of(value) + gradient;
}

/// It is made of those of the values that the list is unpacked into.
Gradient ReversePass::gradientOfList(jit::Value* list) {
  Gradients pieces;
  for (const jit::Use& use : list->uses()) {
    if (use.user->kind() != prim::ListUnpack) continue;
    pieces.resize(use.user->outputs().size());
    for (jit::Value* piece : use.user->outputs())
      pieces[piece->offset()] = pieces[piece->offset()] + of(piece);
  }
  Gradient whole;
  for (const Gradient& piece : pieces) {
    if (piece.value == nullptr) continue;
    whole = {piece.value, whole.value == nullptr ? piece.isDefined : isEitherDefined(whole, piece)};
  }
  if (whole.value == nullptr) return {};
  Values members;
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    members.push_back(
        pieces[i].value != nullptr
            ? pieces[i].orZeros()
            : graph_.insert(op::zeros_like, {graph_.insert(op::__getitem__, {list, i})}));
  }
  return {insertList(graph_, members), whole.isDefined};
}

void ReversePass::propagate(jit::Node* node) {
  Gradients seeds;
  for (jit::Value* output : node->outputs())
    seeds.push_back(isTensorValue(output) ? of(output) : gradientOfList(output));
  if (std::ranges::count(seeds, nullptr, &Gradient::value) == std::ssize(seeds) ||
      !context_.dependence.isReadBy(node)) {
    return;
  }
  if (node->kind() == prim::ListUnpack) {
    // The node that made the list sees to it.
    const jit::Node* maker = node->input()->node();
    if (mayChange(node->input()) || !maker->kind().is_aten() ||
        (block_ != nullptr && maker->owningBlock() != block_)) {
      refuseOpenList(node);
    }
  } else if (node->kind() == prim::If) {
    propagateBranch(node, seeds);
  } else if (node->kind() == prim::Loop) {
    propagateLoop(node, seeds);
  } else if (node->kind() == prim::unchecked_cast && isTensorValue(node->input())) {
    accumulate(node->input(), seeds[0]);
  } else if (node->kind() == op::__getitem__) {
    refuseOpenList(node);
  } else {
    propagateOperator(node, seeds);
  }
}

void ReversePass::propagateOperator(jit::Node* node, const Gradients& seeds) {
  const Operator& found = context_.operators.find(node);
  const Facts arguments = argumentsOf(node, context_.findings);
  const aten::Call call(found.signature, arguments, node->outputs().size());
  const Rewrite rewrite{node, found, call, context_.findings, context_.builder};
  const auto [seed, isDefined] = seeds[0];
  if (node->kind() == op::einsum) {
    fixedMembersOf(node->input(1));
    return accumulate(node->input(1), {differentiateEinsum(rewrite, seed), isDefined});
  }
  ScriptCall script{rewrite, Role::Derivative};
  script.leading = {seed, node->output(0)};
  const bool needsOnlyFirst =
      seed != nullptr &&
      std::ranges::count(seeds, nullptr, &Gradient::value) == std::ssize(seeds) - 1;
  const Values results = found.schema != nullptr && needsOnlyFirst ? script.insert() : Values();
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    if (!context_.dependence.reaches(node, i)) continue;
    if (i >= results.size()) {
      rewrite.refuse(
          "a gradient is taken through it, and it has no derivative; write it with other "
          "operators");
    }
    accumulate(node->input(i), {results[i], isDefined});
  }
}

}  // namespace shapeprop
