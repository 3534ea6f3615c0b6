#pragma once

#include "passes/back_end.h"
#include "passes/findings.h"
#include "passes/model_state.h"
#include "passes/operators.h"

namespace shapeprop {

/// Walks a graph with facts in place of values, in the current `SymbolMap`.
class Interpreter {
 public:
  /// `backEnd` is null except for export.
  Interpreter(OperatorCache& operators, ModelState& state, Findings& findings, BackEnd* backEnd)
      : operators_(operators), state_(state), findings_(findings), backEnd_(backEnd) {}

  /// Throws `Contradiction` if the graph fails for every input.
  Facts run(jit::Graph& graph, const Facts& inputs);

  /// Shows each node to `observer` before it is evaluated. It may change the arguments.
  void observe(std::function<void(jit::Node*, Facts&)> observer) {
    observer_ = std::move(observer);
  }

 private:
  Facts walk(jit::Block* block, const Facts& inputs);
  void walk(jit::Node* node);
  void walkDead(jit::Node* node);
  Facts evaluate(jit::Node* node, const Facts& arguments);
  Facts evaluateOperator(jit::Node* node, const Facts& arguments);
  Facts evaluateIf(jit::Node* node, const Facts& arguments);
  Facts evaluateLoop(jit::Node* node, const Facts& arguments);
  Facts unknownResults(jit::Node* node);

  // structure.cpp: the nodes that have no schema, and those that ask about the surroundings.
  std::optional<Facts> evaluateStructure(jit::Node* node, const Facts& arguments);
  std::optional<Fact> evaluateForExport(const jit::Node* node, const Facts& arguments) const;
  void assignAttribute(const Fact& object, const std::string& name, const Fact& value);

  Fact read(const jit::Value* value) const;
  void define(const jit::Value* value, const Fact& fact);

  SymbolMap& map_ = SymbolMap::instance();
  OperatorCache& operators_;
  ModelState& state_;
  Findings& findings_;
  BackEnd* backEnd_;
  std::function<void(jit::Node*, Facts&)> observer_;

  std::vector<Fact> environment_;
  std::unordered_set<const jit::Node*> dead_;
  const jit::Node* current_ = nullptr;
  bool inDeadCode_ = false;
  /// For each open `with autocast` block, whether it may be enabled.
  std::vector<bool> autocasts_;
  /// Nodes walked inside loops. Past a budget, loops are no longer unrolled or peeled.
  int64_t loopWork_ = 0;
  int loopDepth_ = 0;
};

}  // namespace shapeprop
