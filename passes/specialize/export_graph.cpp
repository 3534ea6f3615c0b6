#include "passes/specialize/export_graph.h"

#include "passes/liveness.h"
#include "passes/specialize/boundary.h"
#include "passes/specialize/complex.h"
#include "passes/specialize/fold.h"
#include "passes/specialize/functionalize.h"
#include "passes/specialize/lift.h"
#include "passes/specialize/lists.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/pipeline.h"
#include "passes/specialize/quantized.h"
#include "passes/specialize/stateless.h"
#include "passes/specialize/substitutes.h"
#include "passes/specialize/training_mode.h"

namespace shapeprop {
namespace {

using State = ExportOptions::State;

constexpr int64_t kFirstAddingScatter = 16;

/// The rewritten graph loses asserts and operators, but what they demanded still holds.
void assumeConstraints(const Analysis& analysis, Domain& domain) {
  for (const Constraint& constraint : analysis.map->constraints()) {
    if (constraint.condition.allExprs(
            [](Expr e) { return e.dependsOnlyOnInputs() && !e.hasSymbolicDivisor(); })) {
      domain.constraints.push_back(constraint.condition.str());
    }
  }
}

WeightNames bindWeights(jit::Graph& graph, const ExportGraph::Weights& weights) {
  WeightNames names;
  for (auto weight = weights.rbegin(); weight != weights.rend(); ++weight) {
    const auto& [name, tensor] = *weight;
    const jit::WithInsertPoint top(graph.block()->param_node()->next());
    graph.inputs().back()->replaceAllUsesWith(insertTensor(graph, tensor));
    graph.eraseInput(graph.inputs().size() - 1);
    names[tensor.unsafeGetTensorImpl()] = name;
  }
  return names;
}

void addWeightNames(const Analysis& analysis, WeightNames& names) {
  for (ObjectId id = 0; id < analysis.map->heap().nextId(); ++id) {
    const ModelState::Entry* entry = analysis.state.find(id);
    if (entry == nullptr || entry->path.empty()) continue;
    const c10::IValue& value = entry->value;
    // A name that reads as a number is not a valid debug name.
    const bool numeric = entry->path.find_first_not_of("0123456789") == std::string::npos;
    names.try_emplace(value.isTensor() ? value.unsafeToTensorImpl() : value.internalToPointer(),
                      numeric ? "weight." + entry->path : entry->path);
  }
}

/// The members of `value` that become inputs of the file.
void addLeaves(const c10::IValue& value, std::vector<c10::IValue>& leaves) {
  if (value.isTensor() || value.isScalar()) leaves.push_back(value);
  for (const c10::IValue& member : membersOf(value)) addLeaves(member, leaves);
}

/// The model's own tensors, but not the constants of its code.
std::set<const void*> tensorsOf(const Program& program, const WeightNames& weights) {
  std::set<const void*> tensors;
  for (const auto& [tensor, name] : weights) tensors.insert(tensor);
  const std::function<void(const c10::IValue&)> visit = [&](const c10::IValue& value) {
    if (value.isTensor()) tensors.insert(value.unsafeToTensorImpl());
    std::ranges::for_each(membersOf(value), visit);
  };
  if (program.self) {
    for (const c10::IValue& attribute : program.self->attributes()) visit(attribute);
  }
  return tensors;
}

/// The request that rewrites may rely on.
Request forRewriting(Request request, const ExportOptions& options) {
  request.domain.promisesOnly = !options.trustDefaults;
  return request;
}

/// A call of the module runs its hooks, but its method does not.
void refuseHooks(const Program& program) {
  if (!program.self || !program.schema || program.schema->name() != "forward") return;
  const c10::ClassType& type = *program.self->type();
  if (type.getForwardHooks().empty() && type.getForwardPreHooks().empty()) return;
  throw ModelError(
      "cannot export the forward hooks of the outermost module; script a module that calls it");
}

std::string_view cureForState(const Program& program, State policy) {
  if (program.self && policy == State::Refuse) {
    return "use --lift-state (lift_state=True) to pass it in and out, or --freeze-state to start "
           "every call afresh";
  }
  return "pass that state in as an argument, and return its new value";
}

}  // namespace

std::vector<std::string> ExportGraph::settleState(Program& program, Request& request,
                                                  const ExportOptions& options) {
  const State policy = options.state;
  const Request stateless =
      forRewriting(policy == State::Lift ? withoutStateSizes(request) : request, options);
  const auto analyzeCopy = [&](const Request& asked) {
    original_ = analyze({program.graph->copy(), program.self, program.schema}, asked);
    return findSlots(*original_);
  };
  Slots slots = analyzeCopy(stateless);
  if (localizeUntouched(program, stateless, slots)) slots = analyzeCopy(stateless);

  const Slots afresh = policy == State::Freeze ? slots : slotsSetOnce(program, stateless, slots);
  if (!afresh.empty()) {
    for (const Slot& slot : afresh) frozen.push_back(slot.path);
    freeze(program, afresh);
    slots = analyzeCopy(stateless);
  }

  std::vector<std::string> results;
  const size_t count = program.graph->outputs().size();
  for (size_t i = 0; i < count; ++i) {
    results.push_back(count == 1 ? "output" : "output." + std::to_string(i));
  }
  if (policy != State::Lift) return results;
  const auto promised = request.domain.ranges;
  for (const auto& [name, first] :
       slots.empty() ? std::vector<LiftedState>() : liftState(program, request, slots)) {
    results.push_back(std::string(kNextPrefix) + name);
    addLeaves(first, firstState);
  }
  // The ranges of the state follow from the defaults, so they are defaults too.
  request.domain.defaultRanges.merge(std::exchange(request.domain.ranges, promised));
  analyzeCopy(forRewriting(request, options));
  return results;
}

ExportGraph::ExportGraph(Program program, Request request, const Weights& weights,
                         const ExportOptions& options) {
  request.forExport = true;
  refuseHooks(program);
  WeightNames names = bindWeights(*program.graph, weights);
  const size_t ownResults = program.graph->outputs().size();
  if (options.weightsMayChange) request.replaceable = tensorsOf(program, names);
  const std::vector<std::string> results = settleState(program, request, options);
  const Analysis promised = *std::move(original_);
  original_ = analyze({program.graph->copy(), program.self, program.schema}, request);
  addWeightNames(promised, names);
  request = forRewriting(request, options);
  assumeConstraints(promised, request.domain);
  jit::Graph& graph = *program.graph;
  const std::string_view cure = cureForState(program, options.state);

  Pipeline pipeline(std::move(program), request);
  OperatorTable& operators = pipeline.operators;
  pipeline.fold();
  if (!options.forTraining)
    refuseTrainingTrace(pipeline.analysis(), operators, options.cameInTrainingMode);
  removedBranches = pipeline.removedBranches;
  pipeline.foldIf(localizeCaches(pipeline.analysis()));
  while (pipeline.foldIf(dropUnreadAssignments(pipeline.analysis(), warnings))) continue;
  refuseAssignments(pipeline.analysis(), cure);
  pipeline.foldIf(replaceInPlaceReshapes(pipeline.analysis(), operators));
  pipeline.sharpenBranches();
  pipeline.foldIf(decomposeStrided(pipeline.analysis(), operators));
  const Functionalized functional = functionalize(pipeline.analysis(), operators);
  pipeline.foldIf(functional.changed);
  isQuantized = hasQuantizedLayers(graph);
  if (isQuantized) {
    pipeline.foldIf(decomposeQuantized(pipeline.analysis(), operators, options.dequantize, names));
  }
  pipeline.foldIf(decomposeTransforms(pipeline.analysis(), operators, options.lowered));
  pipeline.foldIf(decomposeComplex(pipeline.analysis(), operators));
  pipeline.settle([&] { return decompose(pipeline.analysis(), operators, options.lowered); });
  if (options.opset < kFirstAddingScatter) {
    pipeline.foldIf(rewriteNodes(pipeline.analysis(), operators, substituteAddingScatter));
  }
  refuseWrittenTensors(graph, functional.writtenState, names, cure, warnings);
  pipeline.foldIf(spellOutReversals(graph));
  refuseListOperations(pipeline.analysis(), operators);

  prepared_ = pipeline.take();
  const SymbolMap::Guard guard(prepared_->map);
  const size_t oldInputs = graph.inputs().size();
  Builder builder(*prepared_, true);
  inputs = flattenInputs(*prepared_, builder);
  fold(*prepared_, builder, operators, true);
  std::vector<std::string> pick = options.pick;
  if (!pick.empty()) pick.insert(pick.end(), results.begin() + ownResults, results.end());
  outputs = flattenOutputs(*prepared_, results, pick);
  removeDeadCode(graph, operators);
  for (size_t i = 0; i < oldInputs; ++i) {
    if (graph.inputs()[0]->hasUses()) {
      refuseExport(graph.inputs()[0]->uses().front().user,
                   "it needs the module, or a default argument, as an object at run time");
    }
    graph.eraseInput(0);
  }
  nameSeeds(walkWithDefaults(operators));
  parameters = liftWeights(*prepared_, names);
}

}  // namespace shapeprop
