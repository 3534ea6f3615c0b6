#include "passes/differentiate/recording.h"

#include <ranges>

#include "passes/differentiate/dependence.h"
#include "passes/specialize/fold.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/rewrite.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

/// The nodes after `node` read `value` without its history.
jit::Value* detachAfter(jit::Node* node, jit::Value* value, bool onlyIfCopied = false) {
  jit::Graph& graph = *node->owningGraph();
  const jit::use_list uses = value->uses();
  const InsertBefore here(node->next());
  jit::Value* detached = onlyIfCopied
                             ? insertScript(graph, "detach_if_copied", {value, node->input(0)})[0]
                         : isTensorValue(value) ? graph.insert(op::detach, {value})
                                                : insertScript(graph, "detach_all", {value})[0];
  for (const jit::Use& use : uses) {
    if (use.user->isDominatedBy(node)) use.user->replaceInput(use.offset, detached);
  }
  return detached;
}

void detachResults(jit::Node* node, const Operator& found, const Findings& findings,
                   const std::unordered_set<jit::Node*>& unrecorded) {
  if (found.operands != aten::Operands::Tensors) return;
  const Facts arguments = argumentsOf(node, findings);
  for (jit::Value* output : node->outputs()) {
    if (!isTensorValue(output) && !output->type()->isSubtypeOf(*c10::ListType::ofTensors()))
      continue;
    // The very operand keeps its history.
    if (found.schema != nullptr &&
        returnsOperand({found.signature, arguments, 1}, findings.of(output))) {
      continue;
    }
    if (!found.writes.empty()) {
      refuseExport(node,
                   "it writes in place under no_grad, in a model that takes gradients; assign a "
                   "new tensor instead");
    }
    const auto isRecorded = [&](const jit::Use& use) { return !unrecorded.contains(use.user); };
    detachAfter(node, output,
                node->kind() == op::contiguous && std::ranges::any_of(output->uses(), isRecorded));
  }
}

bool takesData(const jit::Node* node) {
  return std::string_view(node->kind().toUnqualString()) == "data";
}

bool isSwitch(const jit::Node* node) { return node->kind() == op::requires_grad_; }

/// The weights that need a gradient, and the tensors for which the caller must have asked for one.
Values recordedFromTheStart(const std::vector<jit::Node*>& nodes) {
  const auto isSwitched = [](const jit::Value* value) {
    return std::ranges::any_of(value->uses(), isSwitch, &jit::Use::user);
  };
  Values recorded;
  for (jit::Node* node : nodes) {
    if (node->kind() == prim::Constant && isTensorValue(node->output()) &&
        node->t(c10::attr::value).requires_grad()) {
      recorded.push_back(node->output());
    }
    if (node->kind() == op::grad && node->input(1)->node()->kind() == prim::ListConstruct) {
      std::ranges::remove_copy_if(node->input(1)->node()->inputs(), std::back_inserter(recorded),
                                  isSwitched);
    }
  }
  return recorded;
}

bool isInLoop(const jit::Node* node) {
  const jit::Node* owner = node->owningBlock()->owningNode();
  return owner != nullptr && (owner->kind() == prim::Loop || isInLoop(owner));
}

/// Returns the tensor as it is after the switch.
jit::Value* applySwitch(jit::Node* node, const Analysis& analysis, const Values& recorded) {
  jit::Value* tensor = node->input(0);
  const Fact& flag = analysis.findings.of(node->input(1));
  jit::use_list earlier = tensor->uses();
  std::erase_if(earlier, [&](const jit::Use& use) {
    return !use.user->isBefore(node) || !passesGradient(use.user, use.offset);
  });
  if (flag == Fact::boolean(true) &&
      (earlier.empty() ||
       Dependence(*node->owningGraph(), analysis.findings, recorded).has(tensor))) {
    return tensor;
  }
  const auto renames = [](const jit::Use& use) {
    const c10::Symbol kind = use.user->kind();
    return kind == prim::ListConstruct ? mayChange(use.user->output())
                                       : !kind.is_aten() || changesContainer(use.user);
  };
  const bool isCertain = flag.is(Fact::Kind::Bool) && flag.truth().isDecided() &&
                         (node->owningBlock() == tensor->node()->owningBlock());
  if (!isCertain || std::ranges::any_of(earlier, renames)) {
    refuseExport(node,
                 "it may change which operators autograd records; write "
                 "`x = x.detach().requires_grad_()` before the first use of `x`");
  }
  return detachAfter(node, tensor);
}

}  // namespace

bool detachUnrecorded(const Analysis& analysis, OperatorCache& operators) {
  static const c10::Symbol kSetMode = c10::Symbol::aten("set_grad_enabled");
  jit::Graph& graph = *analysis.program.graph;
  if (!takesGradients(graph)) return false;
  const SymbolMap::Guard guard(analysis.map);
  std::vector<bool> modes{true};
  std::vector<jit::Node*> unrecorded;
  for (jit::Node* node : allNodes(graph.block())) {
    if (node->kind() == kSetMode) {
      // A `with` block ends by setting the mode that it found.
      if (const auto mode = jit::constant_as<bool>(node->input())) {
        modes.push_back(*mode);
      } else if (modes.size() > 1) {
        modes.pop_back();
      } else {
        refuseExport(node, "it switches gradients by a flag; use `with torch.no_grad()`");
      }
    }
    if (takesData(node) || (!modes.back() && node->kind().is_aten())) unrecorded.push_back(node);
  }
  const std::unordered_set lookup(unrecorded.begin(), unrecorded.end());
  // From the last, so that each still has the operands that were analysed.
  for (jit::Node* node : std::views::reverse(unrecorded)) {
    if (takesData(node)) {
      detachAfter(node, node->output());
    } else {
      detachResults(node, operators.find(node), analysis.findings, lookup);
    }
  }
  return !unrecorded.empty();
}

bool detachAtSwitches(const Analysis& analysis) {
  const std::vector<jit::Node*> nodes = allNodes(analysis.program.graph->block());
  if (std::ranges::none_of(nodes, isSwitch)) return false;
  const SymbolMap::Guard guard(analysis.map);
  Values recorded = recordedFromTheStart(nodes);
  auto requestsAhead = std::ranges::count(nodes, op::grad, &jit::Node::kind);
  for (jit::Node* node : nodes) {
    if (node->kind() == op::grad) --requestsAhead;
    if (!isSwitch(node)) continue;
    node->output()->replaceAllUsesWith(node->input(0));
    if (requestsAhead > 0 || isInLoop(node)) {
      jit::Value* tensor = applySwitch(node, analysis, recorded);
      if (analysis.findings.of(node->input(1)) == Fact::boolean(true)) recorded.push_back(tensor);
    }
    node->destroy();
  }
  return true;
}

}  // namespace shapeprop
