#include "passes/specialize/constant_conditions.h"

#include <torch/csrc/jit/runtime/interpreter.h>

#include <ranges>

#include "passes/back_end.h"

namespace shapeprop {
namespace {

using Nodes = std::vector<jit::Node*>;

/// Whether the same operands always give the same results, which nothing changes afterwards.
bool isPure(jit::Node* node, const Analysis& analysis, OperatorCache& operators) {
  const auto onlyReads = [&](const jit::Use& use) {
    const c10::Symbol kind = use.user->kind();
    return kind == prim::ListUnpack || (kind.is_aten() && operators.find(use.user).writes.empty());
  };
  const auto stays = [&](const jit::Value* value) {
    return value->type()->containedTypes().empty() || std::ranges::all_of(value->uses(), onlyReads);
  };
  const c10::Symbol kind = node->kind();
  const bool isOperator = (kind.is_aten() || kind.is_prim()) && !operators.find(node).opaque &&
                          !node->isNondeterministic() && !analysis.backEnd->isLoweredByUser(node);
  return (isOperator || kind == prim::ListConstruct || kind == prim::ListUnpack) &&
         std::ranges::all_of(node->outputs(), stays);
}

/// Runs the nodes that `condition` comes from. Empty if they fail, which the model then does too.
std::optional<bool> evaluate(jit::Value* condition, const Nodes& constants) {
  std::unordered_set<const jit::Node*> needed{condition->node()};
  for (const jit::Node* node : std::views::reverse(constants)) {
    if (!needed.contains(node)) continue;
    for (const jit::Value* input : node->inputs()) needed.insert(input->node());
  }
  auto graph = std::make_shared<jit::Graph>();
  std::unordered_map<jit::Value*, jit::Value*> copies;
  for (jit::Node* node : constants) {
    if (!needed.contains(node)) continue;
    jit::Node* copy = graph->insertNode(
        graph->createClone(node, [&](jit::Value* input) { return copies.at(input); }));
    for (jit::Value* output : node->outputs()) copies[output] = copy->output(output->offset());
  }
  graph->registerOutput(copies.at(condition));
  try {
    const at::NoGradGuard noGradients;
    jit::Stack stack;
    jit::InterpreterState(jit::Code(graph, "condition")).run(stack);
    return stack.at(0).toBool();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

bool decideByWeights(const Analysis& analysis, OperatorCache& operators,
                     const std::set<const void*>& replaceable) {
  jit::Graph& graph = *analysis.program.graph;
  const Nodes nodes = allNodes(graph.block());
  if (std::ranges::count(nodes, prim::If, &jit::Node::kind) == 0) return false;
  Nodes constants;
  std::unordered_set<const jit::Node*> known;
  const auto isKnown = [&](const jit::Value* value) { return known.contains(value->node()); };
  const auto isReplaceable = [&](const jit::Node* node) {
    return node->output()->type()->kind() == c10::TypeKind::TensorType &&
           replaceable.contains(node->t(c10::attr::value).unsafeGetTensorImpl());
  };
  bool changed = false;
  for (jit::Node* node : nodes) {
    if (node->kind() == prim::If && isKnown(node->input()) &&
        node->input()->node()->kind() != prim::Constant) {
      if (const auto truth = evaluate(node->input(), constants)) {
        const jit::WithInsertPoint before(node);
        node->replaceInput(0, graph.insertConstant(*truth));
        changed = true;
      }
    }
    if (node->kind() == prim::Constant
            ? !isReplaceable(node)
            : std::ranges::all_of(node->inputs(), isKnown) && isPure(node, analysis, operators)) {
      constants.push_back(node);
      known.insert(node);
    }
  }
  return changed;
}

}  // namespace shapeprop
