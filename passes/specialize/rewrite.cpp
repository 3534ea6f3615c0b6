#include "passes/specialize/rewrite.h"

#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

class Walker {
 public:
  Walker(const Analysis& analysis, OperatorCache& operators, const Rewriter& rewriter)
      : findings_(analysis.findings),
        backEnd_(*analysis.backEnd),
        builder_(analysis),
        operators_(operators),
        rewriter_(rewriter) {}

  void walk(jit::Block* block) {
    const Builder::Scope scope(builder_);
    for (jit::Value* input : block->inputs()) builder_.offer(input, findings_.of(input));
    for (jit::Node* node : std::vector(block->nodes().begin(), block->nodes().end())) {
      for (jit::Block* inner : node->blocks()) walk(inner);
      if (node->kind() != prim::Constant && node->kind() != prim::ListConstruct) rewrite(node);
      for (jit::Value* output : node->outputs()) builder_.offer(output, findings_.of(output));
    }
  }

  /// Done last, so that every operand keeps its fact while the walk lasts.
  bool replace() {
    for (const auto& [from, to] : replacements_) from->replaceAllUsesWith(resolved(to));
    return !replacements_.empty();
  }

 private:
  jit::Value* resolved(jit::Value* value) const {
    while (replacements_.contains(value)) value = replacements_.at(value);
    return value;
  }

  void rewrite(jit::Node* node) {
    const Operator& op = operators_.find(node);
    if (op.schema == nullptr || !node->hasUses() || backEnd_.isLoweredByUser(node)) return;
    const Facts arguments = argumentsOf(node, findings_);
    const aten::Call call(op.signature, arguments, node->outputs().size());
    const InsertBefore here(node);
    try {
      const Values values = rewriter_({node, op, call, findings_, builder_});
      for (size_t i = 0; i < values.size(); ++i) replacements_[node->output(i)] = values[i];
    } catch (const Undecidable&) {  // NOLINT(bugprone-empty-catch): it is left to the table.
    }
  }

  const Findings& findings_;
  BackEnd& backEnd_;
  Builder builder_;
  OperatorCache& operators_;
  const Rewriter& rewriter_;
  std::unordered_map<jit::Value*, jit::Value*> replacements_;
};

}  // namespace

void Rewrite::refuse(const std::string& reason) const { refuseExport(node, reason); }

Values Rewrite::repeatWith(const Values& arguments) const {
  jit::Node* twin = graph().create(node->kind(), arguments, node->outputs().size());
  return graph().insertNode(twin)->outputs().vec();
}

Facts argumentsOf(const jit::Node* node, const Findings& findings) {
  Facts arguments;
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    const Fact& container = findings.at(node, i);
    arguments.push_back(container.isUnknown() ? findings.of(node->input(i)) : container);
  }
  return arguments;
}

void replaceViewsByReshapes(const Analysis& analysis) {
  jit::Graph& graph = *analysis.program.graph;
  for (jit::Node* node : allNodes(graph.block())) {
    const bool isLike = node->kind() == c10::aten::view_as;
    const bool hasSizes = node->kind() == c10::aten::view &&
                          node->input(1)->type()->kind() == c10::TypeKind::ListType;
    if ((!isLike && !hasSizes) || analysis.backEnd->isLoweredByUser(node)) continue;
    const InsertBefore here(node);
    node->output()->replaceAllUsesWith(graph.insert(
        isLike ? c10::aten::reshape_as : c10::aten::reshape, {node->input(0), node->input(1)}));
  }
}

bool rewriteNodes(const Analysis& analysis, OperatorCache& operators, const Rewriter& rewriter) {
  const SymbolMap::Guard guard(analysis.map);
  Walker walker(analysis, operators, rewriter);
  walker.walk(analysis.program.graph->block());
  return walker.replace();
}

}  // namespace shapeprop
