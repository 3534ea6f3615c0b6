#include "passes/differentiate/differentiate.h"

#include <ranges>

#include "passes/decompose/decompose.h"
#include "passes/differentiate/reverse_pass.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/rewrite.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

/// The earlier values that are, in some runs, the very tensor that `value` is.
Values earlierNamesOf(jit::Value* value) {
  Values names{value};
  for (size_t at = 0; at < names.size(); ++at) {
    const auto add = [&](jit::Value* name) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    };
    jit::Node* node = names[at]->node();
    size_t position = names[at]->offset();
    if (node->kind() == prim::Param && node->owningBlock()->owningNode() != nullptr) {
      node = node->owningBlock()->owningNode();
      --position;
    }
    const size_t shift = node->kind() == prim::Loop ? 1 : 0;
    for (jit::Block* block : node->blocks()) add(block->outputs()[position + shift]);
    if (node->kind() == prim::Loop) add(node->input(position + 2));
    if (node->kind() == op::contiguous || node->kind() == prim::unchecked_cast) add(node->input(0));
  }
  return {names.begin() + 1, names.end()};
}

/// A gradient is taken by the identity of a tensor, which the graph must then decide.
void requireOneName(jit::Node* request, jit::Value* input, const Findings& findings) {
  const Values others = earlierNamesOf(input);
  if (!others.empty() &&
      Dependence(*request->owningGraph(), findings, others, input).has(request->input(0))) {
    refuseExport(request,
                 "one of its inputs may also reach the outputs under another name; .clone() that "
                 "input before its first use");
  }
}

/// Returns whether there was an operator on the way whose gradient is that of its decomposition.
bool decomposeComposites(const jit::Node* request, const Dependence& dependence,
                         const Analysis& analysis, OperatorCache& operators) {
  const bool changed = rewriteNodes(analysis, operators, [&](const Rewrite& rewrite) {
    const auto scripts = scriptsFor(Role::Derivative, rewrite.call.name(), rewrite.call.overload());
    const bool isDue = std::ranges::count(scripts, "by_its_decomposition") > 0 &&
                       rewrite.node->isBefore(request) &&
                       std::ranges::any_of(rewrite.node->outputs(),
                                           std::bind_front(&Dependence::has, &dependence));
    return isDue ? decomposeByScript(rewrite) : Values();
  });
  if (changed) replaceViewsByReshapes(analysis);
  return changed;
}

/// Inserts the gradient of each input.
Values insertGradients(jit::Node* request, const ReversePass::Context& context) {
  jit::Graph& graph = context.graph;
  const Facts arguments = argumentsOf(request, context.findings);
  const aten::Call call(context.operators.find(request).signature, arguments, 1);
  std::vector<jit::Node*> path = allNodes(graph.block());
  std::erase_if(path, [&](const jit::Node* node) { return !request->isDominatedBy(node); });

  const InsertBefore here(request);
  ReversePass reverse(context);
  const Values outputs = fixedMembersOf(request->input(0));
  const Values seeds = call.given("grad_outputs") ? fixedMembersOf(request->input(2)) : Values();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool isSeeded = !seeds.empty() && !context.findings.of(seeds.at(i)).isNone();
    reverse.accumulate(outputs[i],
                       {isSeeded ? graph.insertUncheckedCast(seeds[i], c10::TensorType::get())
                                 : graph.insert(op::ones_like, {outputs[i]})});
  }
  for (jit::Node* node : std::views::reverse(path)) reverse.propagate(node);
  if (std::ranges::any_of(reverse.reached(),
                          std::bind_front(&Dependence::isCarried, &context.dependence))) {
    refuseExport(request,
                 "it takes a gradient through earlier trips of the loop that it is in; take it "
                 "after the loop, or .detach() what the loop carries");
  }

  Values results;
  for (jit::Value* input : fixedMembersOf(request->input(1))) {
    Gradient gradient = reverse.of(input);
    if (gradient.value == nullptr && !call.flag("allow_unused"))
      refuseExport(request, "no output depends on one of its inputs; leave that input out");
    if (gradient.value != nullptr && !call.flag("create_graph"))
      gradient.value = graph.insert(op::detach, {gradient.value});
    results.push_back(
        gradient.value == nullptr ? graph.insertConstant({})
        : gradient.isDefined != nullptr && call.flag("allow_unused")
            ? insertScript(graph, "none_unless", {gradient.value, gradient.isDefined})[0]
            : gradient.orZeros());
  }
  return results;
}

}  // namespace

bool differentiate(const Analysis& analysis, OperatorCache& operators) {
  jit::Graph& graph = *analysis.program.graph;
  const std::vector<jit::Node*> nodes = allNodes(graph.block());
  const auto found = std::ranges::find(nodes, op::grad, &jit::Node::kind);
  if (found == nodes.end()) return false;
  jit::Node* request = *found;
  const SymbolMap::Guard guard(analysis.map);
  Findings findings = analysis.findings;
  const Values inputs = fixedMembersOf(request->input(1));
  for (jit::Value* input : inputs) requireOneName(request, input, findings);
  Dependence dependence(graph, findings, inputs);
  if (decomposeComposites(request, dependence, analysis, operators)) return true;
  Builder builder(analysis);
  try {
    const Values results =
        insertGradients(request, {graph, findings, dependence, builder, operators});
    const jit::WithInsertPoint before(request);
    request->output()->replaceAllUsesWith(
        insertContainer(graph, request->output()->type(), results));
  } catch (const Undecidable& error) {
    refuseExport(request, std::string(error.what()) + "; make its flags constants");
  }
  request->destroy();
  return true;
}

}  // namespace shapeprop
