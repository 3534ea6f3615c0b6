// What a block computes is gone by the time that its gradient is needed, so the reverse pass
// computes it again. For a loop it first records the variables of each trip.

#include <ranges>

#include "passes/differentiate/reverse_pass.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

/// Refuses a branch or a loop that might give something else the second time.
void requireRepeatable(jit::Node* node) {
  const auto holdsOneThing = [](const jit::Value* value) {
    return value->type()->containedTypes().empty();
  };
  const bool listsChange =
      std::ranges::any_of(allNodes(node->owningGraph()->block()),
                          [](const jit::Node* each) { return changesContainer(each); });
  bool passesContainers = !std::ranges::all_of(node->outputs(), holdsOneThing);
  for (jit::Block* block : node->blocks()) {
    forEachNode(block, [&](const jit::Node* inner) {
      if (inner->isNondeterministic()) {
        refuseExport(inner,
                     "it draws random numbers in a branch or a loop through which a gradient is "
                     "taken; draw them before that");
      }
      passesContainers |= listsChange && std::ranges::any_of(inner->inputs(), mayChange);
    });
  }
  if (passesContainers) {
    refuseExport(node,
                 "a gradient is taken through it, and it works on a list or an Optional that is "
                 "open at run time; keep that in a tensor");
  }
}

/// Tells the facts and the dependence of each value of `from` for its clone.
void describeClone(jit::Node* from, jit::Node* to, const ReversePass::Context& context) {
  for (size_t i = 0; i < from->inputs().size(); ++i)
    context.findings.recordUse(to, i, context.findings.at(from, i));
  for (const jit::Value* output : from->outputs()) {
    context.findings.record(to->output(output->offset()), context.findings.of(output));
    context.dependence.copy(output, to->output(output->offset()));
  }
  for (size_t i = 0; i < from->blocks().size(); ++i) {
    jit::Node* clone = to->blocks()[i]->param_node();
    describeClone(from->blocks()[i]->param_node(), clone, context);
    for (jit::Node* inner : from->blocks()[i]->nodes())
      describeClone(inner, clone = clone->next(), context);
  }
}

/// The gradient as two values, which a block can take or yield.
Gradient spelledOut(const Gradient& gradient, jit::Value* owner) {
  jit::Graph& graph = *owner->owningGraph();
  if (gradient.value == nullptr)
    return {graph.insert(op::zeros_like, {owner}), graph.insertConstant(false)};
  return {gradient.value,
          gradient.isDefined != nullptr ? gradient.isDefined : graph.insertConstant(true)};
}

void yieldGradient(jit::Block* block, const Gradient& gradient, jit::Value* owner) {
  const jit::WithInsertPoint end(block);
  const auto [value, isDefined] = spelledOut(gradient, owner);
  block->registerOutput(value);
  block->registerOutput(isDefined);
}

/// For a branch, a loop, or the parameters of a block.
Gradient addGradientOutput(jit::Node* node) {
  return {node->addOutput()->setType(c10::TensorType::get()),
          node->addOutput()->setType(c10::BoolType::get())};
}

/// Returns the gradient as a trip finds it.
Gradient carryGradient(jit::Node* loop, const Gradient& first, jit::Value* owner) {
  const jit::WithInsertPoint before(loop);
  const auto [value, isDefined] = spelledOut(first, owner);
  loop->addInput(value);
  loop->addInput(isDefined);
  return addGradientOutput(loop->blocks()[0]->param_node());
}

/// Runs the loop again. Returns a list for each of its variables, with its value before each trip.
Values insertTapes(jit::Node* loop) {
  jit::Graph& graph = *loop->owningGraph();
  Values tapes;
  for (const jit::Value* variable : loop->outputs()) {
    tapes.push_back(
        graph.insertNode(graph.createList(c10::unshapedType(variable->type()), {}))->output());
  }
  jit::Block* body = graph.insertNode(graph.createClone(loop, std::identity()))->blocks()[0];
  const jit::WithInsertPoint end(body);
  for (size_t i = 0; i < tapes.size(); ++i)
    graph.insert(op::append, {tapes[i], body->inputs()[i + 1]});
  return tapes;
}

}  // namespace

Values ReversePass::captured() const {
  Values outer = reached_;
  std::erase_if(outer, [&](jit::Value* value) { return value->node()->owningBlock() == block_; });
  return outer;
}

ReversePass ReversePass::throughBlock(jit::Block* block, const Gradients& seeds, Copies copies) {
  const auto copyOf = [&](jit::Value* value) {
    return copies.contains(value) ? copies.at(value) : value;
  };
  for (const auto& [parameter, copy] : copies) {
    context_.findings.record(copy, context_.findings.of(parameter));
    context_.dependence.copy(parameter, copy);
  }
  std::vector<jit::Node*> clones;
  for (jit::Node* node : block->nodes()) {
    clones.push_back(graph_.insertNode(graph_.createClone(node, copyOf)));
    describeClone(node, clones.back(), context_);
    for (jit::Value* output : node->outputs())
      copies[output] = clones.back()->output(output->offset());
  }
  context_.findings.commit();
  ReversePass inner(context_, graph_.insertPoint()->owningBlock());
  const auto results = block->outputs().slice(block->outputs().size() - seeds.size());
  for (size_t i = 0; i < seeds.size(); ++i) inner.accumulate(copyOf(results[i]), seeds[i]);
  for (jit::Node* clone : std::views::reverse(clones)) inner.propagate(clone);
  return inner;
}

void ReversePass::propagateBranch(jit::Node* branch, const Gradients& seeds) {
  requireRepeatable(branch);
  jit::Node* reverse = graph_.insertNode(graph_.create(prim::If, {branch->input()}, 0));
  std::vector<ReversePass> sides;
  for (jit::Block* side : branch->blocks()) {
    const jit::WithInsertPoint inside(reverse->addBlock());
    sides.push_back(throughBlock(side, seeds, {}));
  }
  Values operands = sides[0].captured();
  std::ranges::copy_if(sides[1].captured(), std::back_inserter(operands),
                       [&](jit::Value* value) { return sides[0].of(value).value == nullptr; });
  for (jit::Value* operand : operands) {
    bool isCertain = true;
    for (size_t i = 0; i < sides.size(); ++i) {
      const Gradient own = sides[i].of(operand);
      isCertain &= own.value != nullptr && own.isDefined == nullptr;
      yieldGradient(reverse->blocks()[i], own, operand);
    }
    const Gradient merged = addGradientOutput(reverse);
    accumulate(operand, isCertain ? Gradient{merged.value} : merged);
  }
}

void ReversePass::propagateLoop(jit::Node* loop, const Gradients& seeds) {
  requireRepeatable(loop);
  jit::Block* forward = loop->blocks()[0];
  const Values tapes = insertTapes(loop);
  jit::Value* trips = graph_.insert(op::len, {tapes[0]});
  jit::Value* always = graph_.insertConstant(true);
  jit::Node* reverse = graph_.insertNode(graph_.create(prim::Loop, {trips, always}, 0));
  jit::Block* body = reverse->addBlock();
  jit::Value* done = body->addInput()->setType(c10::IntType::get());
  body->registerOutput(always);

  // The values outside whose gradients the reverse loop carries.
  Values owners;
  {
    const jit::WithInsertPoint inside(body);
    jit::Value* trip = graph_.insert(op::sub, {graph_.insert(op::sub, {trips, 1}), done});
    Copies copies{{forward->inputs()[0], trip}};
    Gradients carried(seeds.size());
    for (size_t i = 0; i < seeds.size(); ++i) {
      copies[forward->inputs()[i + 1]] = graph_.insert(op::__getitem__, {tapes[i], trip});
      if (context_.dependence.has(loop->output(i)))
        carried[i] = carryGradient(reverse, seeds[i], loop->output(i));
    }
    const ReversePass inner = throughBlock(forward, carried, copies);
    for (size_t i = 0; i < seeds.size(); ++i) {
      if (carried[i].value == nullptr) continue;
      jit::Value* variable = copies.at(forward->inputs()[i + 1]);
      yieldGradient(body, inner.of(variable), variable);
      owners.push_back(loop->input(i + 2));
    }
    for (jit::Value* operand : inner.captured()) {
      yieldGradient(body, carryGradient(reverse, {}, operand) + inner.of(operand), operand);
      owners.push_back(operand);
    }
  }
  for (jit::Value* owner : owners) accumulate(owner, addGradientOutput(reverse));
}

}  // namespace shapeprop
