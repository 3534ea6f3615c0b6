#include "passes/analysis.h"

#include "csrc/shape/relaxation.h"
#include "passes/interpreter.h"
#include "passes/observer.h"
#include "passes/source.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

std::vector<Parameter> parametersOf(const Program& program, ModelState& state) {
  std::vector<Parameter> parameters;
  std::unordered_set<std::string> names;
  const auto inputs = program.graph->inputs();
  for (size_t i = program.firstArgument(); i < inputs.size(); ++i) {
    Parameter& parameter = parameters.emplace_back();
    parameter.name = inputs[i]->debugNameBase();
    parameter.type = sketchOf(*inputs[i]->type());
    if (program.schema) {
      const c10::Argument& argument = program.schema->arguments()[i];
      parameter.name = argument.name();
      if (argument.default_value())
        parameter.defaultValue = state.import(*argument.default_value());
    }
    // A trace may give two parameters one name.
    if (!names.insert(parameter.name).second)
      parameter.name += "_" + std::to_string(parameters.size() - 1);
  }
  return parameters;
}

/// A caller may pass one tensor, or one list, for several inputs.
void mayAliasEachOther(const Fact& fact, std::map<Fact::Kind, ObjectId>& first) {
  if (fact.id() != 0) {
    SymbolMap::instance().heap().mayBeSame(fact.id(),
                                           first.try_emplace(fact.kind(), fact.id()).first->second);
  }
  mapChildren(fact, [&](const Fact& child) {
    mayAliasEachOther(child, first);
    return child;
  });
}

Fact asPairs(const Fact& fact) {
  if (!fact.isTensor()) return mapChildren(fact, asPairs);
  const TensorFact& tensor = fact.tensor();
  if (!isComplex(tensor.dtype)) return fact;
  return TensorFact(realOf(tensor.dtype), tensor.dims() + Dims{2}, Layout::packed());
}

struct Hooks {
  std::function<void(std::vector<BoundInput>&)> adjustInputs;
  Observer observer;
};

Analysis analyzeOnce(const Program& program, const Request& request, const Hooks& hooks,
                     const Volatility& volatility, OperatorCache& operators) {
  Analysis analysis{program, nullptr, {}, {}, {}, ModelState(volatility), request.backEnd};
  Facts inputs;
  if (program.firstArgument() > 0) {
    inputs.push_back(program.self ? analysis.state.import(program.self->_ivalue()) : Fact());
  }
  analysis.inputs =
      bindInputs(parametersOf(program, analysis.state), request.inputs, request.domain);
  if (hooks.adjustInputs) hooks.adjustInputs(analysis.inputs);
  std::map<Fact::Kind, ObjectId> first;
  for (BoundInput& input : analysis.inputs) {
    if (request.takesComplexAsPairs) input.fact = asPairs(input.fact);
    input.fact = SymbolMap::instance().heap().adopt(input.fact);
    if (input.given && !request.backEnd) mayAliasEachOther(input.fact, first);
    inputs.push_back(input.fact);
  }
  try {
    Interpreter interpreter(operators, analysis.state, analysis.findings, request.backEnd.get());
    interpreter.observe(hooks.observer);
    analysis.outputs = interpreter.run(*program.graph, inputs);
  } catch (const Contradiction& error) {
    // The state that this call leaves behind may let a later one through.
    if (analysis.state.volatilityAfterWalk() != volatility) return analysis;
    throw ModelError(std::string("the model cannot run on these inputs\n  ") + error.what());
  }
  return analysis;
}

template <typename Visit>
void forEachValue(jit::Graph& graph, const Visit& visit) {
  std::ranges::for_each(graph.inputs(), visit);
  forEachNode(graph.block(), [&](jit::Node* node) {
    std::ranges::for_each(node->outputs(), visit);
    for (jit::Block* block : node->blocks()) std::ranges::for_each(block->inputs(), visit);
  });
}

Analysis analyzeWith(const Program& program, const Request& request, const Hooks& hooks) {
  OperatorCache operators;
  for (Volatility volatility{request.replaceable, {}, {}};;) {
    const SymbolMap::Guard guard;
    Analysis analysis = analyzeOnce(program, request, hooks, volatility, operators);
    analysis.map = guard.map();
    Volatility found = analysis.state.volatilityAfterWalk();
    if (found == volatility) return analysis;
    volatility = std::move(found);
  }
}

/// For inputs that the model rejects: a line that tells which it would take, if one is found.
std::string adviceFor(const Program& program, const Request& request) {
  Request unrestricted = request;
  unrestricted.domain = {};
  for (const bool keepsDomain : {true, false}) {
    Relaxation relaxation;
    try {
      const Analysis relaxed = analyzeWith(program, keepsDomain ? request : unrestricted,
                                           {std::bind_front(&Relaxation::relax, &relaxation), {}});
      const SymbolMap::Guard guard(relaxed.map);
      const std::string advice = relaxation.advice(relaxed.inputs, keepsDomain);
      if (!advice.empty()) return "\n  " + advice;
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): no advice, then.
    }
    if (request.domain.ranges.empty() && request.domain.assumptions.empty()) break;
  }
  return {};
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): callers hand their program over.
Analysis analyze(Program program, const Request& request) {
  try {
    return analyzeWith(program, request, {});
  } catch (const ModelError& error) {
    throw ModelError(error.what() + adviceFor(program, request));
  }
}

Analysis analyzeObserved(const Program& program, const Request& request, const Observer& observer) {
  return analyzeWith(program, request, {{}, observer});
}

Report Analysis::report(bool everyValue) const {
  Report report{map, inputs, flatten(Fact::tuple(outputs)), {}, {}};
  for (const jit::Node* node : findings.withoutRule()) {
    const std::string name = node->kind().toQualString();
    const auto known = std::ranges::find(report.missingRules, name,
                                         [](const MissingRule& rule) { return rule.first.op; });
    if (known == report.missingRules.end()) {
      report.missingRules.push_back({siteOf(node), 1});
    } else {
      ++known->count;
    }
  }
  if (!everyValue) return report;
  report.values.emplace();
  forEachValue(*program.graph, [&](const jit::Value* value) {
    const Fact& fact = findings.of(value);
    if (fact.is(Fact::Kind::Never)) return;
    report.values->push_back({value->debugName(), siteOf(value->node()), fact});
  });
  return report;
}

void Analysis::publish() const {
  forEachValue(*program.graph,
               [&](const jit::Value* value) { map->set(value->debugName(), findings.of(value)); });
  for (const jit::Value* input : program.graph->inputs().slice(program.firstArgument())) {
    map->setInput(input->debugName(), findings.of(input));
  }
}

void writeTypes(const Analysis& analysis) {
  const Heap& heap = analysis.map->heap();
  std::unordered_set<ObjectId> reshaped;
  for (const ObjectId id : heap.structureWrites()) {
    if (id == Heap::kEscaped || heap.cell(id).isTensor()) reshaped.insert(heap.aliasClass(id));
  }
  TensorTypes types;
  forEachValue(*analysis.program.graph, [&](jit::Value* value) {
    if (value->type()->kind() != c10::TypeKind::TensorType ||
        value->node()->kind() == prim::Constant)
      return;
    const Fact& fact = analysis.findings.of(value);
    TensorFact tensor = fact.isTensor() ? fact.tensor() : TensorFact();
    if (fact.id() == 0 ? !reshaped.empty() : reshaped.contains(heap.aliasClass(fact.id()))) {
      tensor.shape.reset();
    }
    value->setType(types.typeOf(tensor));
  });
}

Analysis propagateShapes(const std::shared_ptr<jit::Graph>& graph, const Request& request,
                         std::optional<jit::Module> self) {
  inlineCalls(*graph, self);
  Analysis analysis = analyze({graph, std::move(self), std::nullopt}, request);
  writeTypes(analysis);
  return analysis;
}

}  // namespace shapeprop
