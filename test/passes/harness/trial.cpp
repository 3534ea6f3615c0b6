// Runs a script with a probe after each value.

#include <torch/csrc/jit/passes/dead_code_elimination.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/custom_operator.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "passes/analysis.h"
#include "test/passes/harness/jit_support.h"
#include "test/passes/harness/witness.h"

namespace shapeprop::testing {
namespace {

/// A run is abandoned at a number, a length or a count of elements above this.
constexpr int64_t kMaxMagnitude = 2000;
constexpr int64_t kMaxProbesPerRun = 20000;

bool isLarge(const c10::IValue& value) {
  const auto large = [](int64_t number) {
    return number > kMaxMagnitude || number < -kMaxMagnitude;
  };
  if (value.isTensor()) {
    return large(value.toTensor().numel()) || std::ranges::any_of(value.toTensor().sizes(), large);
  }
  return value.isInt() ? large(value.toInt()) : value.isList() && large(value.toList().size());
}

/// A copy of a graph, in which probes hand values to callbacks as it runs.
class ProbedGraph {
 public:
  using Probe = std::function<void(const c10::IValue&)>;
  enum class End : uint8_t { Succeeded, Failed, Abandoned };

  explicit ProbedGraph(jit::Graph& original) : graph(original.copy()) {}

  /// Calls `probe` just before `node` runs, with `value` or else with None.
  void insert(jit::Node* node, jit::Value* value, Probe probe) {
    jit::Node* call = graph->create(c10::Symbol::fromQualString("shapeprop_test::probe"), 0);
    const jit::WithInsertPoint before(node);
    const bool isConstant = value != nullptr && value->node()->kind() == prim::Constant;
    call->addInput(value != nullptr ? value : graph->insertConstant({}));
    call->addInput(graph->insertConstant(std::ssize(probes_)));
    graph->insertNode(call);
    probes_.emplace_back(std::move(probe), isConstant);
  }

  End run(jit::Stack& stack) {
    if (!code_) code_.emplace(graph, "trial");
    running = this;
    budget_ = kMaxProbesPerRun;
    try {
      jit::InterpreterState(*code_).run(stack);
      return End::Succeeded;
    } catch (const std::exception& failure) {
      error = failure.what();
      return budget_ < 0 ? End::Abandoned : End::Failed;
    }
  }

  static void onProbe(jit::Stack& stack) {
    const auto& [probe, isConstant] = running->probes_[jit::pop(stack).toInt()];
    const c10::IValue value = jit::pop(stack);
    if (!isConstant && isLarge(value)) running->budget_ = 0;
    if (--running->budget_ < 0) throw std::runtime_error("abandoned");
    if (probe) probe(value);
  }

  std::shared_ptr<jit::Graph> graph;
  std::string error;

 private:
  static inline ProbedGraph* running = nullptr;
  std::vector<std::pair<Probe, bool>> probes_;
  std::optional<jit::Code> code_;
  int64_t budget_ = 0;
};

const jit::RegisterOperators kProbe({jit::Operator("shapeprop_test::probe(Any value, int id) -> ()",
                                                   ProbedGraph::onProbe,
                                                   c10::AliasAnalysisKind::CONSERVATIVE)});

/// What decides whether the model runs: torch's own inlining, less the code that its executor
/// drops. The probes only bound the run.
ProbedGraph referenceOf(jit::Function& function) {
  ProbedGraph reference(*jit::toGraphFunction(function).graph());
  jit::Inline(*reference.graph);
  // Torch does not know that `+=` returns the list, and would drop later writes to it.
  forEachNode(reference.graph->block(), [](jit::Node* node) {
    if (node->kind() == c10::aten::add_ && node->output()->type()->cast<c10::ListType>()) {
      node->output()->replaceAllUsesWith(node->input(0));
    }
  });
  jit::EliminateDeadCode(reference.graph);
  for (jit::Node* node : allNodes(reference.graph->block())) {
    if (node->kind() == prim::Loop) reference.insert(node->blocks()[0]->return_node(), nullptr, {});
    if (node->kind() == prim::Constant) continue;
    for (jit::Value* output : node->outputs()) reference.insert(node->next(), output, {});
  }
  return reference;
}

/// Runs the analysed graph, and checks each of the findings where it applies.
class Auditor {
 public:
  explicit Auditor(const Analysis& analysis)
      : analysis_(analysis), findings_(analysis.findings), probed_(*analysis.program.graph) {
    instrument(analysis.program.graph->block(), probed_.graph->block(), false);
  }

  void run(jit::Stack stack, Witness& witness) {
    witness_ = &witness;
    objects_.clear();
    storages_.clear();
    probed_.run(stack);
  }

  int64_t checks = 0;

 private:
  void instrument(jit::Block* block, jit::Block* copy, bool inLoop) {
    const std::vector<jit::Node*> copies(copy->nodes().begin(), copy->nodes().end());
    jit::Node* const first = copy->param_node()->next();
    const jit::Node* owner = block->owningNode();
    probed_.insert(first, nullptr, [=, this](const c10::IValue&) {
      witness_->expect(findings_.isEntered(block), "a block is entered after all");
      if (owner == nullptr || owner->kind() != prim::Loop) return;
      witness_->startTrip();
      ++trips_[owner];
    });
    watchOutputs(block->param_node(), copy->param_node(), first, inLoop);
    auto twin = copies.begin();
    for (jit::Node* node : block->nodes()) {
      jit::Node* const made = *twin++;
      jit::Node* const next = made->next();
      watchInputs(node, made);
      if (node->kind() == prim::Loop) watchTrips(node, made);
      for (size_t i = 0; i < node->blocks().size(); ++i) {
        instrument(node->blocks()[i], made->blocks()[i], inLoop || node->kind() == prim::Loop);
      }
      watchOutputs(node, made, next, inLoop);
    }
    watchInputs(block->return_node(), copy->return_node());
    probed_.insert(copy->return_node(), nullptr, [=, this](const c10::IValue&) {
      witness_->expect(findings_.isCompleted(block), "a block is completed after all");
    });
  }

  /// Checks the fact as it was recorded, and as later constraints simplify it.
  ProbedGraph::Probe checker(const std::string& name, const Fact& fact) {
    const Fact simplified = mapExprs(fact, std::mem_fn(&Expr::simplified));
    return [=, this, differs = !(simplified == fact)](const c10::IValue& value) {
      const Fact real = observe(value);
      witness_->check(name, fact, real);
      if (differs) witness_->check(name, simplified, real);
      ++checks;
    };
  }

  void watchOutputs(jit::Node* node, jit::Node* copy, jit::Node* next, bool inLoop) {
    for (size_t i = 0; i < node->outputs().size(); ++i) {
      // The constant that named an inlined function has no value at run time.
      if (node->output(i)->type()->kind() == c10::TypeKind::FunctionType) continue;
      const Fact& fact = findings_.of(node->output(i));
      const std::string name =
          "%" + node->output(i)->debugName() + " (" + node->kind().toQualString() + ")";
      probed_.insert(next, copy->output(i),
                     [=, this, check = checker(name, fact)](const c10::IValue& value) {
                       check(value);
                       if (fact.id() != 0) checkIdentity(name, fact.id(), value, inLoop);
                     });
    }
  }

  void watchInputs(jit::Node* node, jit::Node* copy) {
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const Fact& fact = findings_.at(node, i);
      if (fact.isUnknown()) continue;
      const std::string name =
          "%" + node->input(i)->debugName() + " (read by " + node->kind().toQualString() + ")";
      probed_.insert(copy, copy->input(i), checker(name, fact));
    }
  }

  void watchTrips(const jit::Node* loop, jit::Node* copy) {
    probed_.insert(copy, nullptr, [=, this](const c10::IValue&) { trips_[loop] = 0; });
    probed_.insert(copy->next(), nullptr, [=, this](const c10::IValue&) {
      const int64_t trips = trips_[loop];
      witness_->expect(findings_.tripsOf(loop).value_or(trips) == trips, "a trip count is wrong");
    });
  }

  /// One identity is one object, and objects that share memory are in one alias class.
  void checkIdentity(const std::string& name, ObjectId id, const c10::IValue& value, bool inLoop) {
    if (!value.isTensor() && !value.isList() && !value.isGenericDict() && !value.isObject()) return;
    if (!inLoop) {
      const c10::IValue& first = objects_.try_emplace(id, value).first->second;
      witness_->expect(first.is(value), name + " is not the object that its identity names");
    }
    const c10::IValue memory = value.isTensor() ? c10::IValue(value.toTensor().storage()) : value;
    const ObjectId other =
        storages_.try_emplace(memory.internalToPointer(), id, memory).first->second.first;
    const Heap& heap = analysis_.map->heap();
    witness_->expect(heap.aliasClass(other) == heap.aliasClass(id), name + " has an unseen alias");
  }

  const Analysis& analysis_;
  const Findings& findings_;
  ProbedGraph probed_;
  Witness* witness_ = nullptr;
  std::unordered_map<const jit::Node*, int64_t> trips_;
  // These keep the values alive, so that no address is used twice.
  std::unordered_map<ObjectId, c10::IValue> objects_;
  std::unordered_map<const void*, std::pair<ObjectId, c10::IValue>> storages_;
};

/// Resizing an `out=` tensor warns.
class Silence : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

std::string describe(const Sizes& sizes) {
  std::string text = "at";
  for (const auto& [name, value] : sizes) text += " " + name + "=" + std::to_string(value);
  return text + ": ";
}

void summarize(const Analysis& analysis, Trial& trial) {
  trial.result = analysis.outputs.at(0).str();
  for (const Requirement& requirement : requirementsOf(*analysis.map)) {
    trial.constraints += (trial.constraints.empty() ? "" : "; ") + requirement.condition;
  }
  for (const MissingRule& rule : analysis.report(false).missingRules) {
    trial.missingRules.push_back(rule.first.op);
  }
}

}  // namespace

Trial runTrial(const Script& script, const std::vector<std::string>& specs, const Domain& domain,
               int runs) {
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  const Compiled compiled = compile(script);
  const Compiled twin = compiled.module ? compile(script) : compiled;
  Trial trial;
  std::optional<Analysis> analysis;
  std::string refusal;
  try {
    analysis = analyze(twin.program(), {specs, domain});
  } catch (const ModelError& error) {
    trial.result = "fails";
    refusal = error.what();
  }
  const SymbolMap::Guard guard(analysis ? analysis->map : std::make_shared<SymbolMap>());
  std::optional<Auditor> auditor;
  if (analysis) {
    summarize(*analysis, trial);
    auditor.emplace(*analysis);
  }

  ProbedGraph reference = referenceOf(compiled.entry());
  Inputs inputs(compiled, specs, domain);
  size_t seed = 0;
  for (const Sizes& sizes : inputs.chooseSizes(runs)) {
    jit::Stack stack = inputs.make(compiled, sizes, ++seed);
    const ProbedGraph::End end = reference.run(stack);
    const std::optional<bool> accepted = analysis ? accepts(*analysis->map, sizes) : false;
    Witness witness(sizes);
    // A module runs even where it fails, so that both copies stay in one state.
    if (auditor && (end == ProbedGraph::End::Succeeded || twin.module)) {
      auditor->run(inputs.make(twin, sizes, seed), witness);
    }
    if (end != ProbedGraph::End::Succeeded) {
      const bool failed = end == ProbedGraph::End::Failed;
      ++(failed ? trial.failed : trial.abandoned);
      if (failed && accepted == true)
        trial.missedFailures.push_back(describe(sizes) + reference.error);
      continue;
    }
    ++trial.succeeded;
    witness.expect(accepted != false, "rejected, though it runs: " + trial.constraints + refusal);
    if (analysis) {
      witness.finish(analysis->map->constraints());
      // This also holds our inlining against torch's. Fresh symbols may differ from the audited
      // run, since torch may drop a write that it cannot prove to be read.
      Witness apart(sizes);
      apart.check("the result", analysis->outputs[0], observe(stack.back()));
      for (const std::string& fault : apart.faults()) witness.expect(false, fault);
    }
    for (const std::string& fault : witness.faults())
      trial.faults.push_back(describe(sizes) + fault);
  }
  trial.checks = auditor ? auditor->checks : 0;
  return trial;
}

}  // namespace shapeprop::testing
