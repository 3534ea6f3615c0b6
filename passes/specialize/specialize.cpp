#include "passes/specialize/specialize.h"

#include "passes/liveness.h"
#include "passes/source.h"
#include "passes/specialize/boundary.h"
#include "passes/specialize/decompose.h"
#include "passes/specialize/fold.h"
#include "passes/specialize/functionalize.h"
#include "passes/specialize/stateless.h"

namespace shapeprop {
namespace {

/// Each round unrolls one level of loops, or expands one level of templates.
constexpr int kMaxRounds = 32;

/// Alternates analysis and rewriting, since each lets the other go further.
class Pipeline {
 public:
  Pipeline(Program program, Request request)
      : program_(std::move(program)), request_(std::move(request)) {}

  const Program& program() const { return program_; }

  /// The analysis of the graph as it stands.
  const Analysis& analysis() {
    if (!analysis_) {
      removeDeadCode(*program_.graph, operators);
      analysis_ = analyze(program_, request_);
    }
    return *analysis_;
  }

  bool changed(bool didChange = true) {
    if (didChange) analysis_.reset();
    return didChange;
  }

  std::vector<Site> fold() {
    std::vector<Site> removed;
    for (int round = 0; round < kMaxRounds; ++round) {
      Builder builder(analysis(), request_.forExport);
      const Folded folded = shapeprop::fold(analysis(), builder, operators, request_.forExport);
      removed.insert(removed.end(), folded.removedBranches.begin(), folded.removedBranches.end());
      changed();
      if (!folded.unrolled) break;
    }
    removeDeadCode(*program_.graph, operators);
    return removed;
  }

  Analysis take() {
    analysis();
    return *std::exchange(analysis_, std::nullopt);
  }

  OperatorTable operators;

 private:
  Program program_;
  Request request_;
  std::optional<Analysis> analysis_;
};

/// The rewritten graph loses asserts and operators, but what they demanded still holds.
void assumeConstraints(const Analysis& analysis, Domain& domain) {
  for (const Constraint& constraint : analysis.map->constraints()) {
    if (constraint.condition.allExprs(
            [](Expr e) { return e.dependsOnlyOnInputs() && !e.hasSymbolicDivisor(); })) {
      domain.assumptions.push_back(constraint.condition.str());
    }
  }
}

WeightNames bindWeights(jit::Graph& graph, const ExportGraph::Weights& weights) {
  WeightNames names;
  for (auto weight = weights.rbegin(); weight != weights.rend(); ++weight) {
    const auto& [name, tensor] = *weight;
    jit::Node* constant =
        graph.prependNode(graph.create(prim::Constant))->t_(c10::attr::value, tensor);
    graph.inputs().back()->replaceAllUsesWith(constant->output());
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

}  // namespace

Program specialize(Program program, const Request& request) {
  Pipeline pipeline(std::move(program), request);
  pipeline.fold();
  return pipeline.program();
}

jit::Module toModule(const Program& program) {
  jit::Module module("__torch__.Rewritten");
  module.register_attribute(
      "training", c10::BoolType::get(),
      program.self && program.self->hasattr("training") && program.self->is_training());
  const std::shared_ptr<jit::Graph> graph = program.graph->copy();
  jit::Value* self = graph->insertInput(0, "self")->setType(module.type());
  if (program.self) {
    module.register_module("model", program.self->deepcopy());
    const jit::WithInsertPoint top(graph->block()->nodes().front());
    graph->inputs()[1]->replaceAllUsesWith(graph->insertGetAttr(self, "model"));
    graph->eraseInput(1);
  }
  jit::Function* forward = module._ivalue()->compilation_unit()->create_function(
      c10::QualifiedName(module.type()->name().value(), "forward"), graph);
  if (program.schema) {
    std::vector<c10::Argument> arguments{c10::Argument("self", module.type())};
    const auto& given = program.schema->arguments();
    arguments.insert(arguments.end(), given.begin() + (program.self ? 1 : 0), given.end());
    forward->setSchema({"forward", "", std::move(arguments), program.schema->returns()});
  }
  module.type()->addMethod(forward);
  return module;
}

ExportGraph::ExportGraph(Program program, Request request, const Weights& weights) {
  request.forExport = true;
  jit::Graph& graph = *program.graph;
  WeightNames names = bindWeights(graph, weights);
  original_ = analyze({graph.copy(), program.self, program.schema}, request);
  addWeightNames(*original_, names);
  assumeConstraints(*original_, request.domain);

  Pipeline pipeline(std::move(program), request);
  removedBranches = pipeline.fold();
  if (pipeline.changed(localizeCaches(pipeline.analysis()))) pipeline.fold();
  while (pipeline.changed(dropUnreadAssignments(pipeline.analysis(), warnings))) pipeline.fold();
  refuseAssignments(pipeline.analysis());
  if (pipeline.changed(decomposeStrided(pipeline.analysis(), pipeline.operators))) pipeline.fold();
  const Functionalized functional = functionalize(pipeline.analysis(), pipeline.operators);
  warnings.insert(warnings.end(), functional.warnings.begin(), functional.warnings.end());
  if (pipeline.changed(functional.changed)) pipeline.fold();
  for (int round = 0; round < kMaxRounds; ++round) {
    if (!pipeline.changed(decompose(pipeline.analysis(), pipeline.operators))) break;
    pipeline.fold();
  }
  refuseWrittenTensors(graph, functional.writtenState, names, warnings);

  prepared_ = pipeline.take();
  const SymbolMap::Guard guard(prepared_->map);
  const size_t oldInputs = graph.inputs().size();
  Builder builder(*prepared_, true);
  inputs = flattenInputs(*prepared_, builder);
  fold(*prepared_, builder, pipeline.operators, true);
  outputs = flattenOutputs(*prepared_);
  removeDeadCode(graph, pipeline.operators);
  for (size_t i = 0; i < oldInputs; ++i) {
    if (graph.inputs()[0]->hasUses()) {
      throw ModelError("cannot export " + siteOf(graph.inputs()[0]->uses().front().user).str() +
                       ": it needs the module, or a default argument, as an object at run time");
    }
    graph.eraseInput(0);
  }
  nameSeeds();
  parameters = liftWeights(*prepared_, names);
}

}  // namespace shapeprop
