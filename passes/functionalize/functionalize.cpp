#include "passes/functionalize/functionalize.h"

#include <ranges>

#include "passes/functionalize/alias_analysis.h"
#include "passes/functionalize/layouts.h"
#include "passes/functionalize/storage_model.h"
#include "passes/source.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/rewrite.h"
#include "passes/specialize/variables.h"

namespace shapeprop {
namespace {

using Form = Operator::Form;

/// The graph's writes. A use of a write's result becomes a use of its target.
std::vector<jit::Node*> findWrites(jit::Graph& graph, OperatorCache& operators) {
  std::vector<jit::Node*> writes;
  forEachNode(graph.block(), [&](jit::Node* node) {
    const Operator& op = operators.find(node);
    // A custom operator that writes has a lowering of its own, or none at all.
    if (op.operands != aten::Operands::Tensors || op.writes.empty() || !node->kind().is_aten())
      return;
    writes.push_back(node);
    for (size_t i = 0; i < std::min(node->outputs().size(), op.writes.size()); ++i) {
      node->output(i)->replaceAllUsesWith(node->input(op.writes[i]));
    }
  });
  return writes;
}

/// The calls of `is_contiguous` that no fact could answer.
std::vector<jit::Node*> findLayoutQueries(const Analysis& analysis) {
  std::vector<jit::Node*> queries = allNodes(analysis.program.graph->block());
  std::erase_if(queries, [&](jit::Node* node) {
    return node->kind() != c10::aten::is_contiguous || analysis.backEnd->isLoweredByUser(node);
  });
  return queries;
}

std::string seenUnderOtherName(jit::Node* reader) {
  return "it writes in place to a tensor that " + siteOf(reader).str() +
         " may then read under another name; .clone() it before writing";
}

/// The out-of-place twin of a write, inserted with the same operands.
jit::Node* insertTwin(jit::Node* node, const Operator& op) {
  jit::Graph& graph = *node->owningGraph();
  const std::string& name = op.schema->name();
  const auto kind =
      c10::Symbol::fromQualString(op.form == Form::Out      ? name
                                  : name == "aten::normal_" ? "aten::normal_functional"
                                                            : functionalName(name));
  if (name == "aten::fill_diagonal_")
    return insertScript(graph, "fill_diagonal", node->inputs())[0]->node();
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
  Functionalizer(const Analysis& analysis, OperatorCache& operators,
                 const std::vector<jit::Node*>& writes, const std::vector<jit::Node*>& queries)
      : graph_(*analysis.program.graph),
        operators_(operators),
        aliases_(analysis, operators),
        writes_(writes.begin(), writes.end()) {
    std::vector<Target> targets;
    for (jit::Node* write : writes) {
      for (const size_t position : operators_.find(write).writes) {
        jit::Value* tensor = write->input(position);
        targets.push_back({write, position, aliases_.reachOf(aliases_.rootOf(tensor), write)});
        for (const auto& crossing : targets.back().reach.crossings)
          whenView_[crossing.node] = nullptr;
      }
    }
    if (!whenView_.empty()) buildViewConditions(analysis);

    std::optional<StoragePlan> plan;
    const auto fallBack = [&](jit::Node* node, jit::Value* tensor, const std::string& reason) {
      if (!plan) plan.emplace(analysis, operators);
      if (!plan->include(tensor)) refuseExport(node, reason);
      if (result.warning) return;
      result.warning = siteOf(node).str() +
                       ": the file follows the memory of this tensor at run time, which is slow, "
                       "because " +
                       reason;
    };
    for (const Target& target : targets) {
      if (const auto reason = obstacleTo(target)) fallBack(target.write, target.tensor(), *reason);
    }
    for (jit::Node* query : queries) fallBack(query, query->input(0), kUnknownLayout);
    if (plan) {
      for (Target& target : targets) {
        if (plan->classOf(target.tensor())) target.reach = {};
      }
      modelStorage(graph_, *plan, operators);
    }
    for (const Target& target : targets) addTarget(target.write, target.tensor());
    for (const Target& target : targets) {
      for (const auto& crossing : std::views::reverse(target.reach.crossings))
        passOn(target.write, crossing);
    }
    forEachNode(graph_.block(), [&](jit::Node* node) {
      if (node->kind() == c10::aten::grad) refuseWrittenViews(node);
    });
  }

  void walk(jit::Block* block) {
    for (jit::Node* node : std::vector(block->nodes().begin(), block->nodes().end())) {
      // A view is made again wherever it is read.
      if (aliases_.makesViews(node) && written_.contains(aliases_.rootOf(node->output(0)))) {
        refreshInputs(node, 1);
        continue;
      }
      if (writes_.contains(node)) {
        replaceWrite(node);
        continue;
      }
      refreshInputs(node);
      threadThrough(node, writtenInside(node), std::bind_front(&Functionalizer::walk, this));
    }
    refreshInputs(block->return_node());
  }

  Functionalized result{true, {}, {}};

 private:
  struct Target {
    jit::Node* write;
    size_t position;
    AliasAnalysis::Reach reach;

    jit::Value* tensor() const { return write->input(position); }
  };

  void buildViewConditions(const Analysis& analysis) {
    rewriteNodes(analysis, operators_, [&](const Rewrite& rewrite) {
      if (whenView_.contains(rewrite.node)) {
        whenView_[rewrite.node] =
            rewrite.builder.build(givesView(rewrite.node, rewrite.findings), c10::BoolType::get());
      }
      return Values();
    });
  }

  /// Why the write cannot be followed through the views that are known, with the cure.
  std::optional<std::string> obstacleTo(const Target& target) const {
    // `agrees`: places of the tensor that are one in memory get one value.
    const auto overlaps = [&](jit::Value* tensor, bool agrees) {
      jit::Value* parent = aliases_.parentOf(tensor);
      return aliases_.mayOverlap(agrees && parent != nullptr ? parent : tensor);
    };
    const char* const overlap =
        "it writes in place through a view whose elements may share memory, as after expand or "
        "unfold; .clone() that view before writing";
    const c10::Symbol kind = target.write->kind();
    if (overlaps(target.tensor(), kind == c10::aten::fill_ || kind == c10::aten::zero_))
      return overlap;
    if (target.reach.hazard != nullptr) return seenUnderOtherName(target.reach.hazard);
    for (const AliasAnalysis::Crossing& crossing : target.reach.crossings) {
      if (whenView_.at(crossing.node) == nullptr) {
        return "it writes in place, and the layout does not tell whether " +
               siteOf(crossing.node).str() + " gives a view or a copy; .clone() its result";
      }
      if (overlaps(crossing.to, viewsOnlyDense(crossing.node->kind()))) return overlap;
    }
    return std::nullopt;
  }

  void addTarget(jit::Node* write, jit::Value* target) {
    jit::Value* root = aliases_.rootOf(target);
    written_.insert(root);
    if (root->node()->kind() == prim::Constant) {
      result.writtenState.emplace_back(root->node()->t(c10::attr::value), siteOf(write));
    }
  }

  /// Follows `write` with a copy to the other side of a `reshape` or the like, for the sizes at
  /// which that gives a view.
  void passOn(jit::Node* write, const AliasAnalysis::Crossing& crossing) {
    addTarget(write, crossing.to);
    jit::Node* branch =
        graph_.create(prim::If, {whenView_.at(crossing.node)}, 0)->insertAfter(write);
    const jit::WithInsertPoint inside(branch->addBlock());
    branch->addBlock();
    jit::Value* values = graph_.insert(
        c10::aten::reshape, {crossing.from, graph_.insert(c10::aten::size, {crossing.to})});
    writes_.insert(graph_.insert(c10::aten::copy_, {crossing.to, values})->node());
    forEachNode(branch->blocks()[0], [&](jit::Node* node) { node->copyMetadata(write); });
    branch->copyMetadata(write);
  }

  /// A gradient is taken by the identity of a tensor, which a view that is made again has lost.
  void refuseWrittenViews(jit::Node* request) const {
    for (jit::Value* input : request->input(1)->node()->inputs()) {
      if (aliases_.parentOf(input) == nullptr || !written_.contains(aliases_.rootOf(input)))
        continue;
      refuseExport(request,
                   "one of its inputs is a view of a tensor that is written in place; .clone() "
                   "that view");
    }
  }

  /// `value` as it is after the writes so far.
  jit::Value* latest(jit::Value* value) {
    if (jit::Value* parent = aliases_.parentOf(value))
      return AliasAnalysis::replay(value, latest(parent));
    const auto found = current_.find(value);
    return found == current_.end() ? value : found->second;
  }

  void refreshInputs(jit::Node* node, size_t first = 0) {
    const InsertBefore here(node);
    for (size_t i = first; i < node->inputs().size(); ++i) {
      if (written_.contains(aliases_.rootOf(node->input(i))))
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
        for (jit::Value* parent = nullptr; (parent = aliases_.parentOf(view)) != nullptr;
             view = parent) {
          values = aliases_.writeBack(view, latest(parent), values);
        }
        current_[view] = values;
      }
    }
    node->destroy();
  }

  /// The tensors made outside `node` and written inside it, in the order of the writes.
  std::vector<Variable> writtenInside(jit::Node* node) {
    std::vector<jit::Value*> roots;
    for (jit::Block* block : node->blocks()) {
      forEachNode(block, [&](jit::Node* inner) {
        if (!writes_.contains(inner)) return;
        for (const size_t position : operators_.find(inner).writes) {
          jit::Value* root = aliases_.rootOf(inner->input(position));
          const bool outside =
              root->node()->findCommonAncestorBlockWith(node) == root->node()->owningBlock();
          if (outside && std::ranges::find(roots, root) == roots.end()) roots.push_back(root);
        }
      });
    }
    std::vector<Variable> variables;
    for (jit::Value* root : roots) {
      variables.push_back(
          {&current_.try_emplace(root, root).first->second, c10::TensorType::get()});
    }
    return variables;
  }

  jit::Graph& graph_;
  OperatorCache& operators_;
  AliasAnalysis aliases_;
  std::unordered_set<jit::Node*> writes_;
  std::unordered_set<jit::Value*> written_;
  std::unordered_map<jit::Value*, jit::Value*> current_;
  /// For the nodes that a write crosses: whether they give a view, or null if that is not known.
  std::unordered_map<jit::Node*, jit::Value*> whenView_;
};

}  // namespace

bool replaceInPlaceReshapes(const Analysis& analysis, OperatorCache& operators) {
  const SymbolMap::Guard guard(analysis.map);
  jit::Graph& graph = *analysis.program.graph;
  const auto reshapes = [&](jit::Node* node) {
    return operators.find(node).form == Form::ReshapesInPlace;
  };
  if (std::ranges::none_of(allNodes(graph.block()), reshapes)) return false;
  std::vector<jit::Node*> writes = findWrites(graph, operators);
  std::erase_if(writes, std::not_fn(reshapes));
  const AliasAnalysis aliases(analysis, operators);
  for (jit::Node* write : writes) {
    if (jit::Node* reader = aliases.otherReaderOf(write))
      refuseExport(write, seenUnderOtherName(reader));
    const jit::Node* maker = write->input(0)->node();
    if (maker->owningBlock() != write->owningBlock() || maker->kind() == prim::Constant ||
        operators.find(write).schema->name().find("size") != std::string::npos) {
      refuseExport(write, "it changes a tensor's shape in place; assign a reshaped tensor instead");
    }
  }
  for (jit::Node* write : writes) {
    {
      const InsertBefore here(write);
      jit::Node* view = insertTwin(write, operators.find(write));
      write->input(0)->replaceAllUsesAfterNodeWith(write, view->output());
    }
    write->destroy();
  }
  return true;
}

Functionalized functionalize(const Analysis& analysis, OperatorCache& operators) {
  const SymbolMap::Guard guard(analysis.map);
  jit::Graph& graph = *analysis.program.graph;
  const std::vector<jit::Node*> writes = findWrites(graph, operators);
  const std::vector<jit::Node*> queries = findLayoutQueries(analysis);
  if (writes.empty() && queries.empty()) {
    const bool changed = gatherStrided(analysis);
    if (changed) replaceViewsByReshapes(analysis);
    return {changed, {}, {}};
  }
  Functionalizer functionalizer(analysis, operators, writes, queries);
  functionalizer.walk(graph.block());
  gatherStrided(analysis);
  replaceViewsByReshapes(analysis);
  return std::move(functionalizer.result);
}

}  // namespace shapeprop
