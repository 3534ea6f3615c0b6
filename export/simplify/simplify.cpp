// One pass in order, which rebuilds each graph. What it leaves unused is removed afterwards.

#include "export/simplify/simplify.h"

#include <algorithm>

#include "csrc/shape/interruption.h"
#include "csrc/shape/kernels/contents.h"
#include "export/simplify/peepholes.h"
#include "export/simplify/sizes.h"

namespace shapeprop::onnx_side {
namespace {

/// Before it, ONNX had no integer constants, comparisons or selection.
constexpr int64_t kOldestSimplifiedOpset = 9;

/// The side of an `If` that runs whenever the node does.
Graph* soleSide(const Model& model, const GraphNode& node, bool onlyIfOtherFails) {
  const Attribute* whenTrue = node.is("If") ? node.find("then_branch") : nullptr;
  const Attribute* whenFalse = node.find("else_branch");
  if (whenTrue == nullptr || whenFalse == nullptr || node.inputs.empty()) return nullptr;
  // A later node may have decided the condition.
  const Fact& condition = node.inputs[0] == kAbsent ? Fact() : model[node.inputs[0]].fact;
  const Fact truth = condition.isTensor() ? soleElement(condition.tensor()) : Fact();
  for (const bool taken : {true, false}) {
    Graph* side = (taken ? whenTrue : whenFalse)->graph;
    const Graph* other = (taken ? whenFalse : whenTrue)->graph;
    if (side == nullptr || other == nullptr || side->reach != Reach::Runs) continue;
    const bool decided = other->reach == Reach::Never ||
                         (truth.is(Fact::Kind::Bool) && truth.truth().simplified() == Cond(taken));
    if (other->reach == Reach::Fails || (decided && !onlyIfOtherFails)) return side;
  }
  return nullptr;
}

/// The graph that is being rebuilt.
struct Scope {
  Scope(Model& model, Graph& graph, const Scope* outer)
      : graph(graph),
        block(model, outer != nullptr ? &outer->block : nullptr),
        sizes(block, outer != nullptr ? &outer->sizes : nullptr) {}

  Graph& graph;
  Block block;
  SizeBuilder sizes;
};

class Rewriter {
 public:
  /// Unless `thorough`, it only inlines broken branches.
  Rewriter(Model& model, bool thorough)
      : model_(model), thorough_(thorough), hasDataUse_(model.values.size()) {
    forEachNode(model.main(), [&](const GraphNode& node) {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent && !node.is("Shape")) hasDataUse_[static_cast<size_t>(input)] = true;
      }
    });
  }

  void rewrite(Graph& graph, const Scope* outer) {
    Scope scope(model_, graph, outer);
    for (const ValueId input : graph.inputs) {
      scope.sizes.offerDims(input);
      scope.sizes.offerElement(input);
    }
    rewriteNodes(graph, scope);
    bindOutputs(scope);
    graph.nodes = scope.block.takeNodes();
  }

 private:
  ValueId resolved(ValueId id) const {
    const auto found = replacements_.find(id);
    return found == replacements_.end() ? id : found->second;
  }

  void replace(ValueId id, ValueId replacement) {
    if (id != kAbsent && id != replacement) replacements_[id] = replacement;
  }

  void rewriteNodes(Graph& graph, Scope& scope) {
    for (const Initializer& initializer : graph.initializers) {
      const TensorFact& tensor = scope.block.tensor(initializer.value);
      if (!thorough_ || initializer.isDefault || !isConstant(tensor)) continue;
      scope.block.noteContents(initializer.value);
      replace(initializer.value, scope.block.holderOf(tensor).value());
    }
    for (GraphNode& node : graph.nodes) rewriteNode(std::move(node), scope);
  }

  void rewriteNode(GraphNode node, Scope& scope) {
    checkInterrupt();
    if (Graph* side = soleSide(model_, node, !thorough_)) return splice(*side, node, scope);
    const bool readsDims = node.is("Shape") && !node.inputs.empty() && node.inputs[0] != kAbsent;
    const bool readsUsedTensor = readsDims && hasDataUse_[static_cast<size_t>(node.inputs[0])];
    for (ValueId& input : node.inputs) input = resolved(input);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) rewrite(*attribute.graph, &scope);
    }
    if (!thorough_) return scope.block.keep(std::move(node));

    // One Shape is cheaper than the arithmetic, unless it alone keeps the tensor alive.
    if (readsUsedTensor) scope.sizes.offerDims(node.inputs[0]);
    if (readsDims) scope.sizes.offerDimsReluctantly(node.inputs[0]);
    lighten(node, scope.block);
    const ValueIds outputs = node.outputs;
    const auto same = passedThrough(node, scope.block);
    const ValueIds kept = scope.block.share(std::move(node));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == kAbsent) continue;
      replace(outputs[i], cheapest(outputs[i], i == 0 && same ? *same : resolved(kept[i]), scope));
    }
  }

  /// The best way to get `value`, given that `fallback` is one.
  ValueId cheapest(ValueId value, ValueId fallback, Scope& scope) {
    const TensorFact& tensor = scope.block.tensor(value);
    if (!tensor.contents) return fallback;
    if (const auto holder = scope.block.holderOf(tensor)) return *holder;
    const GraphNode* producer = scope.block.producer(fallback);
    if (isConstant(tensor) && (producer == nullptr || !producer->is("Constant"))) {
      return scope.block.constant(tensor);
    }
    const ValueId best =
        isConstant(tensor) ? fallback : scope.sizes.build(tensor).value_or(fallback);
    scope.block.noteContents(best);
    scope.sizes.offerElement(best);
    return best;
  }

  void splice(Graph& side, const GraphNode& node, Scope& scope) {
    std::ranges::copy(side.initializers, std::back_inserter(scope.graph.initializers));
    rewriteNodes(side, scope);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      replace(node.outputs[i], resolved(side.outputs.at(i)));
    }
  }

  /// An output keeps its name, and has a node of its own in its graph.
  void bindOutputs(Scope& scope) {
    Graph& graph = scope.graph;
    std::unordered_map<ValueId, ValueId> bound;
    std::set<ValueId> taken;
    for (const ValueId output : graph.outputs) {
      if (resolved(output) == output) taken.insert(bound[output] = output);
    }
    for (ValueId& output : graph.outputs) {
      if (!bound.contains(output)) {
        ValueId value = resolved(output);
        if (!scope.block.computes(value) || taken.contains(value)) {
          value = scope.block.copy(value, model_[output].fact);
        }
        if (output >= graph.firstValue) {
          std::swap(model_[value], model_[output]);
          // It may still be computed, as one of several results.
          model_[output].fact = model_[value].fact;
        }
        taken.insert(bound[output] = value);
      }
      output = bound[output];
    }
  }

  Model& model_;
  bool thorough_;
  /// By original value: whether a node reads more of it than its shape.
  std::vector<bool> hasDataUse_;
  std::unordered_map<ValueId, ValueId> replacements_;
};

}  // namespace

void simplify(Model& model) {
  if (model.hasHiddenReads || model.opset < kOldestSimplifiedOpset) return;
  Rewriter(model, true).rewrite(model.main(), nullptr);
  removeDeadCode(model);
  makeNamesUnique(model);
  model.rewritten = true;
}

int inlineBrokenBranches(Model& model) {
  int count = 0;
  forEachNode(model.main(), [&](const GraphNode& node) {
    if (soleSide(model, node, true) != nullptr) ++count;
  });
  if (count == 0 || model.hasHiddenReads) return 0;
  Rewriter(model, false).rewrite(model.main(), nullptr);
  makeNamesUnique(model);
  model.rewritten = true;
  return count;
}

}  // namespace shapeprop::onnx_side
