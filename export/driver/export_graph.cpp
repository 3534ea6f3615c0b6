#include "export/driver/export_graph.h"

#include "csrc/shape/defaults.h"
#include "export/driver/ports.h"
#include "export/driver/training_mode.h"
#include "passes/decompose/complex.h"
#include "passes/decompose/decompose.h"
#include "passes/decompose/quantized.h"
#include "passes/differentiate/differentiate.h"
#include "passes/differentiate/recording.h"
#include "passes/functionalize/functionalize.h"
#include "passes/functionalize/lists.h"
#include "passes/interpreter.h"
#include "passes/liveness.h"
#include "passes/specialize/constant_conditions.h"
#include "passes/specialize/fold.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/pipeline.h"
#include "passes/specialize/python_functions.h"
#include "passes/state/lift.h"
#include "passes/state/stateless.h"

namespace shapeprop {
namespace {

using State = ExportOptions::State;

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

/// As a state dict lists them, with a module's plain attributes after its parameters and buffers.
void addTensorsOf(const c10::IValue& value, std::vector<const void*>& tensors) {
  if (value.isTensor()) tensors.push_back(value.unsafeToTensorImpl());
  for (const c10::IValue& member : membersOf(value)) addTensorsOf(member, tensors);
  if (!value.isModule()) return;
  const c10::ivalue::Object& module = value.toObjectRef();
  const auto rank = [&](size_t slot) {
    const c10::ClassType& type = *module.type();
    return type.is_parameter(slot)           ? 0
           : type.is_buffer(slot)            ? 1
           : module.getSlot(slot).isModule() ? 3
                                             : 2;
  };
  std::vector<size_t> slots(module.slots().size());
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::stable_sort(slots, {}, rank);
  for (const size_t slot : slots) addTensorsOf(module.getSlot(slot), tensors);
}

/// The request that rewrites may rely on.
Request forRewriting(Request request, const ExportOptions& options) {
  request.domain.promisesOnly = !options.guardDefaults;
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
  if (localizeOverwritten(program, slots)) slots = analyzeCopy(stateless);
  if (localizeUntouched(program, stateless, slots)) slots = analyzeCopy(stateless);

  const Slots afresh = policy == State::Freeze ? slots : slotsSetOnce(program, stateless, slots);
  if (!afresh.empty()) {
    for (const Slot& slot : afresh) frozen.push_back(slot.path);
    if (policy != State::Freeze) {
      warnings.push_back(
          "the model sets '" + c10::Join("', '", frozen) +
          "' from the sizes of its first input; the export works them out on every call");
    }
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

ExportGraph::ExportGraph(Program program, std::vector<std::string> specs,
                         const ExportOptions& options, const Weights& weights, StageRunner& stages,
                         std::shared_ptr<BackEnd> backEnd) {
  refuseHooks(program);
  jit::Graph& graph = *program.graph;
  weightNames = bindWeights(graph, weights);
  for (const auto& [name, tensor] : weights) weightOrder.push_back(tensor.unsafeGetTensorImpl());
  if (program.self) addTensorsOf(program.self->_ivalue(), weightOrder);
  Request request{std::move(specs), options.domain, std::move(backEnd)};
  if (options.weightsMayChange())
    request.replaceable.insert(weightOrder.begin(), weightOrder.end());
  Names pick = Pick(options.pick).groups();
  const size_t ownResults = graph.outputs().size();

  Names results;
  const auto settle = [&] {
    results = settleState(program, request, options);
    if (!pick.empty()) pick.insert(pick.end(), results.begin() + ownResults, results.end());
    const Analysis promised = *std::move(original_);
    original_ = analyze({program.graph->copy(), program.self, program.schema}, request);
    addWeightNames(promised, weightNames);
    request = forRewriting(request, options);
    assumeConstraints(promised, request.domain);
  };
  const auto inlineFunctions = [&] {
    inlinePythonFunctions(graph, *request.backEnd);
    wrapComplexNumbers(graph);
    padNestedTensors(graph);
    decomposeObservers(graph, *request.backEnd);
  };
  stages.run({{"inline", inlineFunctions}, {"state", settle}},
             [&] { return program.graph->toString(); });

  Pipeline pipeline(program, request);
  rewrite(pipeline, options, stages);
  prepared_ = pipeline.take();
  stages.run({{"ports", [&] { flattenPorts(pipeline.operators, results, pick); }}},
             [&] { return program.graph->toString(); });
}

void ExportGraph::rewrite(Pipeline& pipeline, const ExportOptions& options, StageRunner& stages) {
  const Program& program = pipeline.program();
  const std::string_view cure = cureForState(program, options.state);
  OperatorCache& operators = pipeline.operators;
  Functionalized functional;
  stages.run(
      {{"fold",
        [&] {
          pipeline.reanalyzeIf(detachUnrecorded(pipeline.analysis(), operators));
          pipeline.fold();
          if (!options.training) {
            refuseTrainingTrace(pipeline.analysis(), operators, options.cameInTrainingMode);
          }
          removedBranches = pipeline.removedBranches;
        }},
       {"attributes",
        [&] {
          pipeline.foldIf(localizeCaches(pipeline.analysis()));
          while (pipeline.foldIf(dropUnreadAssignments(pipeline.analysis(), warnings))) continue;
          refuseAssignments(pipeline.analysis(), cure);
        }},
       {"branches",
        [&] {
          pipeline.foldIf(replaceInPlaceReshapes(pipeline.analysis(), operators));
          pipeline.sharpenBranches();
        }},
       {"functionalize",
        [&] {
          pipeline.foldIf(detachAtSwitches(pipeline.analysis()));
          pipeline.foldIf(decomposeStrided(pipeline.analysis(), operators));
          functional = functionalize(pipeline.analysis(), operators);
          if (functional.warning) warnings.push_back(*functional.warning);
          pipeline.foldIf(functional.changed);
        }},
       {"sparse", [&] { pipeline.foldIf(decomposeSparse(pipeline.analysis(), operators)); }},
       {"differentiate",
        [&] {
          while (pipeline.foldIf(differentiate(pipeline.analysis(), operators)))
            pipeline.sharpenBranches();
        }},
       {"quantized",
        [&] {
          isQuantized = hasQuantizedLayers(*program.graph);
          pipeline.foldIf(isQuantized && decomposeQuantized(pipeline.analysis(), operators,
                                                            options.dequantize, weightNames));
        }},
       {"complex",
        [&] {
          const bool changed = decomposeComplex(pipeline.analysis(), operators);
          pipeline.takeComplexAsPairs();
          pipeline.foldIf(changed);
        }},
       {"decompose",
        [&] {
          pipeline.settle([&] {
            return decompose(pipeline.analysis(), operators) ||
                   decomposeListWrites(*program.graph) ||
                   decideByWeights(pipeline.analysis(), operators, pipeline.request().replaceable);
          });
          // Fake quantization rounds in the same steps.
          const c10::Symbol quantize = c10::Symbol::fromQualString("shapeprop::quantize");
          isQuantized |=
              std::ranges::count(allNodes(program.graph->block()), quantize, &jit::Node::kind) > 0;
          refuseWrittenTensors(*program.graph, functional.writtenState, weightNames, cure,
                               warnings);
        }},
       {"lists",
        [&] { pipeline.reanalyzeIf(localizeListWrites(pipeline.analysis(), operators)); }}},
      [&] { return program.graph->toString(); });
}

void ExportGraph::flattenPorts(OperatorCache& operators, const Names& results, const Names& pick) {
  const SymbolMap::Guard guard(prepared_->map);
  const size_t oldInputs = graph()->inputs().size();
  Builder builder(*prepared_);
  inputs = flattenInputs(*prepared_, builder);
  fold(*prepared_, builder, operators);
  outputs = flattenOutputs(*prepared_, results, pick);
  removeDeadCode(*graph(), operators);
  forwardMembers(*graph());
  removeDeadCode(*graph(), operators);
  for (size_t i = 0; i < oldInputs; ++i) {
    if (graph()->inputs()[0]->hasUses()) {
      refuseExport(graph()->inputs()[0]->uses().front().user,
                   "it needs the module, or a default argument, as an object at run time");
    }
    graph()->eraseInput(0);
  }
  forEachNode(graph()->block(), [&](jit::Node* node) {
    const auto value =
        node->kind() == prim::Constant ? jit::toIValue(node->output()) : std::nullopt;
    if (value && value->isTensor()) tensorsRead.push_back(value->toTensor());
  });
}

std::pair<Names, Names> ExportGraph::namePorts(const ExportOptions& options,
                                               const Names& weights) const {
  const auto namesOf = [](const std::vector<Port>& ports) {
    Names names;
    std::ranges::transform(ports, std::back_inserter(names), &Port::name);
    return names;
  };
  Names given = nameInputs(options.inputNames, namesOf(inputs), weights);
  Names taken = given;
  taken.insert(taken.end(), weights.begin(), weights.end());
  Names results = nameOutputs(options.outputNames, namesOf(outputs), Pick(options.pick), taken);
  refuseClashes(given, results, weights);
  return {std::move(given), std::move(results)};
}

Findings ExportGraph::walk(OperatorCache& operators) {
  Facts arguments;
  std::ranges::transform(inputs, std::back_inserter(arguments), &Port::fact);
  Findings findings;
  Interpreter(operators, prepared_->state, findings, prepared_->backEnd.get())
      .run(*graph(), arguments);
  return findings;
}

std::optional<Findings> ExportGraph::walkWithDefaults(const Findings& promised,
                                                      OperatorCache& operators) {
  const auto isExact = [&](const jit::Value* value) {
    const Fact& fact = promised.of(value);
    return !fact.isTensor() ||
           (fact.tensor().shape &&
            std::ranges::all_of(*fact.tensor().shape, &Expr::dependsOnlyOnInputs));
  };
  const auto hasExactResults = [&](jit::Node* node) {
    return std::ranges::all_of(node->outputs(), isExact);
  };
  if (prepared_->map->droppedDefaults().ranges.empty() ||
      std::ranges::all_of(allNodes(graph()->block()), hasExactResults)) {
    return std::nullopt;
  }
  const AssumedDefaults defaults;
  return walk(operators);
}

}  // namespace shapeprop
