#include "passes/generalize/twins.h"

#include <ATen/ops/allclose.h>

#include "csrc/expr/errors.h"
#include "passes/source.h"

namespace shapeprop {
namespace {

/// Saving and loading moves and merges such nodes.
bool isOperand(const jit::Node* node) {
  if (node->kind() != prim::ListConstruct) {
    return node->kind() == prim::Constant || node->kind() == prim::GetAttr;
  }
  return node->output()->type()->containedType(0)->isSubtypeOf(*c10::NumberType::get()) ||
         node->output()->type()->containedType(0)->kind() == c10::TypeKind::BoolType;
}

std::vector<jit::Node*> stepsOf(jit::Graph& graph) {
  std::vector<jit::Node*> steps = allNodes(graph.block());
  std::erase_if(steps, isOperand);
  steps.push_back(graph.return_node());
  return steps;
}

bool isSameConstant(const jit::Value* a, const jit::Value* b) {
  const auto first = tensorOf(a);
  const auto second = tensorOf(b);
  if (first && second) {
    return first->is_same(*second) ||
           (first->sizes() == second->sizes() && first->dtype() == second->dtype() &&
            (first->equal(*second) || at::allclose(*first, *second, 0, 0, true)));
  }
  if (a->type()->kind() == c10::TypeKind::StringType && a->node()->kind() == prim::Constant) {
    return jit::toIValue(a) == jit::toIValue(b);
  }
  return std::ranges::equal(numbersOf(a), numbersOf(b), [](auto x, auto y) {
    return x == y || (x && y && std::isnan(*x) && std::isnan(*y));
  });
}

}  // namespace

Twins::Twins(jit::Graph& graph, const std::vector<jit::Graph*>& others) {
  for (jit::Graph* other : others) {
    const std::vector<jit::Node*> own = stepsOf(graph);
    const std::vector<jit::Node*> theirs = stepsOf(*other);
    const auto corresponds = [&](const jit::Value* a, const jit::Value* b) {
      if (isOperand(a->node()) || isOperand(b->node())) {
        return isOperand(a->node()) == isOperand(b->node()) &&
               numbersOf(a).size() == numbersOf(b).size();
      }
      const auto known = twins_.find(a->node());
      return a->offset() == b->offset() &&
             (known == twins_.end() || known->second.back() == b->node());
    };
    for (size_t i = 0; i < own.size(); ++i) {
      const jit::Node* twin = theirs[std::min(i, theirs.size() - 1)];
      if (own[i]->kind() != twin->kind() || own[i]->outputs().size() != twin->outputs().size() ||
          !std::ranges::equal(own[i]->inputs(), twin->inputs(), corresponds)) {
        const jit::Node* parting = i + 1 < own.size() ? own[i] : twin;
        throw ModelError("the traces take different steps from " + siteOf(parting).str() +
                         " on, so a size decides a branch or a loop there. Script that code.");
      }
      twins_[own[i]].push_back(twin);
    }
  }
}

std::vector<const jit::Value*> Twins::of(const jit::Node* node, size_t argument) const {
  std::vector<const jit::Value*> values{node->inputs()[argument]};
  if (const auto found = twins_.find(node); found != twins_.end()) {
    for (const jit::Node* twin : found->second) values.push_back(twin->inputs()[argument]);
  }
  return values;
}

bool Twins::differ(const jit::Node* node, size_t argument) const {
  if (!twins_.contains(node)) return false;
  const auto values = of(node, argument);
  return !std::all_of(values.begin() + 1, values.end(),
                      [&](const jit::Value* other) { return isSameConstant(values[0], other); });
}

std::vector<std::optional<double>> numbersOf(const jit::Value* value) {
  const auto numberOf = [](const c10::IValue& item) -> std::optional<double> {
    if (!item.isInt() && !item.isDouble() && !item.isBool()) return std::nullopt;
    return item.toScalar().toDouble();
  };
  std::vector<std::optional<double>> numbers;
  if (value->node()->kind() == prim::ListConstruct) {
    for (const jit::Value* item : value->node()->inputs()) {
      numbers.push_back(numberOf(jit::toIValue(item).value_or(c10::IValue())));
    }
    return numbers;
  }
  const c10::IValue constant = jit::toIValue(value).value_or(c10::IValue());
  if (!constant.isList()) return {numberOf(constant)};
  for (const c10::IValue& item : constant.toListRef()) numbers.push_back(numberOf(item));
  return numbers;
}

std::optional<at::Tensor> tensorOf(const jit::Value* value) {
  const jit::Node* node = value->node();
  if (node->kind() != prim::Constant || value->type()->kind() != c10::TypeKind::TensorType ||
      !node->hasAttribute(c10::attr::value)) {
    return std::nullopt;
  }
  const at::Tensor& tensor = node->t(c10::attr::value);
  const bool isPlain = tensor.defined() && !c10::isFloat8Type(tensor.scalar_type()) &&
                       !c10::isBarebonesUnsignedType(tensor.scalar_type()) &&
                       tensor.layout() == at::kStrided && !tensor.is_nested() &&
                       !tensor.is_quantized() && !tensor.is_complex() && !tensor.is_meta();
  return isPlain ? std::optional(tensor) : std::nullopt;
}

}  // namespace shapeprop
