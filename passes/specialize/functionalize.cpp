#include "passes/specialize/functionalize.h"

#include "passes/source.h"
#include "passes/specialize/builder.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/views.h"

namespace shapeprop {
namespace {

using Form = Operator::Form;

/// The out-of-place twin of a write, inserted with the same operands.
jit::Node* insertTwin(jit::Node* node, const Operator& op) {
  jit::Graph& graph = *node->owningGraph();
  const std::string& name = op.schema->name();
  const auto kind = c10::Symbol::fromQualString(op.form == Form::Out ? name : functionalName(name));
  jit::Node* twin = graph.insertNode(
      graph.create(kind, node->inputs().slice(0, op.signature.arguments.size()), op.writes.size()));
  if (op.form == Form::Functional || twin->maybeOperator() == nullptr) {
    refuseExport(node,
                 "it writes in place, and has no out-of-place form; assign a new tensor instead");
  }
  return twin;
}

class Functionalizer {
 public:
  Functionalizer(const Analysis& analysis, OperatorTable& operators, std::vector<jit::Node*> writes)
      : graph_(*analysis.program.graph),
        operators_(operators),
        views_(analysis, operators),
        writes_(writes.begin(), writes.end()) {
    for (jit::Node* write : writes) check(write);
    for (jit::Node* write : writes) {
      if (operators_.find(write).form == Form::ReshapesInPlace) turnIntoView(write);
    }
  }

  void walk(jit::Block* block) {
    for (jit::Node* node : std::vector(block->nodes().begin(), block->nodes().end())) {
      // A view is made again wherever it is read.
      if (views_.makesViews(node) && written_.contains(views_.rootOf(node->output(0)))) continue;
      if (writes_.contains(node)) {
        replaceWrite(node);
        continue;
      }
      refreshInputs(node);
      if (node->kind() == prim::If) walkIf(node);
      if (node->kind() == prim::Loop) walkLoop(node);
    }
    refreshInputs(block->return_node());
  }

  Functionalized result{true, {}, {}};

 private:
  void check(jit::Node* write) {
    const Operator& op = operators_.find(write);
    for (const size_t position : op.writes) {
      jit::Value* root = views_.rootOf(write->input(position));
      if (op.form != Form::ReshapesInPlace) written_.insert(root);
      if (root->node()->kind() == prim::Constant) {
        result.writtenState.emplace_back(root->node()->t(c10::attr::value), siteOf(write));
      }
      const auto hazard = views_.findHazard(root, write);
      if (!hazard) continue;
      const std::string seen = "it writes in place to a tensor that " +
                               siteOf(hazard->reader).str() +
                               " may then read under another name; .clone() it before writing";
      if (!hazard->throughCopy) refuseExport(write, seen);
      result.warnings.push_back(siteOf(write).str() + ": " + seen +
                                ". The export takes the two for copies.");
    }
  }

  /// After `x.unsqueeze_(0)`, `x` means a view of what it meant before.
  void turnIntoView(jit::Node* write) {
    jit::Value* target = write->input(0);
    const Operator& op = operators_.find(write);
    if (target->node()->owningBlock() != write->owningBlock() ||
        op.schema->name().find("size") != std::string::npos) {
      refuseExport(write, "it changes a tensor's shape in place; assign a reshaped tensor instead");
    }
    jit::Node* view = [&] {
      const InsertBefore here(write);
      return insertTwin(write, op);
    }();
    target->replaceAllUsesAfterNodeWith(write, view->output());
    views_.addView(view);
    writes_.erase(write);
    write->destroy();
  }

  /// `value` as it is after the writes so far.
  jit::Value* latest(jit::Value* value) {
    if (jit::Value* parent = views_.parentOf(value)) return Views::replay(value, latest(parent));
    const auto found = current_.find(value);
    return found == current_.end() ? value : found->second;
  }

  void refreshInputs(jit::Node* node) {
    const InsertBefore here(node);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (written_.contains(views_.rootOf(node->input(i))))
        node->replaceInput(i, latest(node->input(i)));
    }
  }

  void replaceWrite(jit::Node* node) {
    const Operator& op = operators_.find(node);
    std::vector<jit::Value*> targets;
    for (const size_t position : op.writes) targets.push_back(node->input(position));
    refreshInputs(node);
    {
      const InsertBefore here(node);
      jit::Node* twin = insertTwin(node, op);
      for (size_t i = 0; i < targets.size(); ++i) {
        // Dropped again wherever the two types are proved equal.
        jit::Value* values =
            graph_.insert(c10::aten::type_as, {twin->output(i), node->input(op.writes[i])});
        jit::Value* view = targets[i];
        for (jit::Value* parent = nullptr; (parent = views_.parentOf(view)) != nullptr;
             view = parent) {
          values = Views::writeBack(view, latest(parent), values);
        }
        current_[view] = values;
      }
    }
    node->destroy();
  }

  /// The tensors made outside `node` and written inside it, in the order of the writes.
  std::vector<jit::Value*> writtenInside(jit::Node* node) {
    std::vector<jit::Value*> roots;
    for (jit::Block* block : node->blocks()) {
      forEachNode(block, [&](jit::Node* inner) {
        if (!writes_.contains(inner)) return;
        for (const size_t position : operators_.find(inner).writes) {
          jit::Value* root = views_.rootOf(inner->input(position));
          const bool outside =
              root->node()->findCommonAncestorBlockWith(node) == root->node()->owningBlock();
          if (outside && std::ranges::find(roots, root) == roots.end()) roots.push_back(root);
        }
      });
    }
    return roots;
  }

  void walkIf(jit::Node* node) {
    const std::vector<jit::Value*> roots = writtenInside(node);
    std::vector<jit::Value*> before;
    for (jit::Value* root : roots) before.push_back(latest(root));
    for (jit::Block* block : node->blocks()) {
      for (size_t i = 0; i < roots.size(); ++i) current_[roots[i]] = before[i];
      walk(block);
      for (jit::Value* root : roots) block->registerOutput(latest(root));
    }
    for (jit::Value* root : roots) current_[root] = node->addOutput();
  }

  void walkLoop(jit::Node* node) {
    const std::vector<jit::Value*> roots = writtenInside(node);
    jit::Block* body = node->blocks()[0];
    for (jit::Value* root : roots) {
      node->addInput(latest(root));
      current_[root] = body->addInput();
    }
    walk(body);
    for (jit::Value* root : roots) {
      body->registerOutput(latest(root));
      current_[root] = node->addOutput();
    }
  }

  jit::Graph& graph_;
  OperatorTable& operators_;
  Views views_;
  std::unordered_set<jit::Node*> writes_;
  std::unordered_set<jit::Value*> written_;
  std::unordered_map<jit::Value*, jit::Value*> current_;
};

}  // namespace

Functionalized functionalize(const Analysis& analysis, OperatorTable& operators) {
  const SymbolMap::Guard guard(analysis.map);
  std::vector<jit::Node*> writes;
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    const Operator& op = operators.find(node);
    // A custom operator that writes has a lowering of its own, or none at all.
    if (op.operands != aten::Operands::Tensors || op.writes.empty() || !node->kind().is_aten())
      return;
    writes.push_back(node);
    for (size_t i = 0; i < std::min(node->outputs().size(), op.writes.size()); ++i) {
      node->output(i)->replaceAllUsesWith(node->input(op.writes[i]));
    }
  });
  if (writes.empty()) return {};
  Functionalizer functionalizer(analysis, operators, std::move(writes));
  functionalizer.walk(analysis.program.graph->block());
  return std::move(functionalizer.result);
}

}  // namespace shapeprop
