#include "export/driver/ports.h"

#include "passes/specialize/nodes.h"
#include "passes/state/lift.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using Port = ExportGraph::Port;

std::string keyName(const Fact& key) { return key.is(Kind::Str) ? key.text() : key.str(); }

/// The name of a tuple's field, or else the position.
std::string partName(const c10::TypePtr& type, size_t position) {
  const auto* tuple = type->castRaw<c10::TupleType>();
  return tuple != nullptr && tuple->schema() ? tuple->schema()->arguments()[position].name()
                                             : std::to_string(position);
}

/// Null for a value that is fixed.
c10::TypePtr inputType(const Fact& fact) {
  if (fact.isTensor()) return c10::TensorType::get();
  if (fact.is(Kind::Int) && !fact.integer().isConstant()) return c10::IntType::get();
  if (fact.is(Kind::Bool) && !fact.truth().isDecided()) return c10::BoolType::get();
  if (fact.is(Kind::Float) && !fact.real().constant()) return c10::FloatType::get();
  return nullptr;
}

class InputFlattener {
 public:
  InputFlattener(jit::Graph& graph, Builder& builder) : graph_(graph), builder_(builder) {}

  jit::Value* flatten(const Fact& fact, c10::TypePtr type, const std::string& name) {
    if (const c10::TypePtr leaf = inputType(fact)) {
      ports.push_back({name, fact});
      jit::Value* input = graph_.addInput()->setType(leaf);
      builder_.offer(input, fact);
      return input;
    }
    if (!fact.hasItems() && !fact.is(Kind::Dict)) return builder_.build(fact, type);
    if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
    if (type->containedTypes().empty() || type->isUnionType()) {
      throw ModelError("cannot export the input '" + name + "', a container of type " +
                       type->repr_str());
    }
    std::vector<jit::Value*> parts;
    if (fact.is(Kind::Dict)) {
      for (size_t i = 0; i < fact.record().keys.size(); ++i) {
        const Fact& key = fact.record().keys[i];
        parts.push_back(builder_.build(key, type->containedType(0)));
        parts.push_back(
            flatten(fact.record().values[i], type->containedType(1), name + "." + keyName(key)));
      }
    }
    for (size_t i = 0; fact.hasItems() && i < fact.items().size(); ++i) {
      const c10::TypePtr part = type->containedType(fact.is(Kind::Tuple) ? i : 0);
      parts.push_back(flatten(fact.items()[i], part, name + "." + partName(type, i)));
    }
    return insertContainer(graph_, type, parts);
  }

  std::vector<Port> ports;

 private:
  jit::Graph& graph_;
  Builder& builder_;
};

struct Result {
  Port port;
  jit::Value* value;
};

/// Whether a dict still has the entries that it was constructed with.
bool holdsItsOperands(const jit::Value* dict, const RecordFact& entries) {
  const auto mayChangeIt = [](const jit::Use& use) {
    const c10::FunctionSchema* schema = use.user->maybeSchema();
    return use.user->kind() == prim::Loop || (schema != nullptr && schema->is_mutable());
  };
  return dict->node()->kind() == prim::DictConstruct && entries.known &&
         dict->node()->inputs().size() == 2 * entries.values.size() &&
         std::ranges::none_of(dict->uses(), mayChangeIt);
}

void flattenOutput(jit::Value* value, const Port& port, std::vector<Result>& results) {
  const Fact& fact = port.fact;
  jit::Graph& graph = *value->owningGraph();
  if (fact.isNone() || fact.is(Kind::Str)) return;
  const bool isDict = fact.is(Kind::Dict) && holdsItsOperands(value, fact.record());
  if (!isDict && !fact.hasItems()) {
    results.push_back({port, value});
    return;
  }
  const Facts& items = isDict ? fact.record().values : fact.items();
  std::vector<jit::Value*> parts = value->node()->inputs().vec();
  const bool isConstructed =
      isDict || value->node()->kind() == prim::TupleConstruct ||
      (value->node()->kind() == prim::ListConstruct && value->uses().size() <= 1);
  if (!isConstructed) {
    jit::Node* unpack = fact.is(Kind::Tuple) ? graph.createTupleUnpack(value)
                                             : graph.createListUnpack(value, items.size());
    parts = graph.insertNode(unpack)->outputs().vec();
  }
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string part = isDict ? keyName(fact.record().keys[i]) : partName(value->type(), i);
    flattenOutput(
        parts[isDict ? 2 * i + 1 : i],
        {port.name + "." + part, items[i], port.place + "." + (isDict ? part : std::to_string(i))},
        results);
  }
}

std::vector<Result> picked(const std::vector<Result>& results,
                           const std::vector<std::string>& pick) {
  std::vector<Result> kept;
  std::vector<std::string> names;
  for (const Result& result : results) names.push_back(result.port.name);
  for (const std::string& group : pick) {
    const size_t before = kept.size();
    std::ranges::copy_if(results, std::back_inserter(kept), [&](const Result& result) {
      return (result.port.name + ".").starts_with(group + ".");
    });
    if (kept.size() == before && !group.starts_with(kNextPrefix)) {
      throw UsageError("there is no output '" + group + "' to pick; the model returns " +
                       c10::Join(", ", names));
    }
  }
  return kept;
}

}  // namespace

std::vector<Port> flattenInputs(const Analysis& analysis, Builder& builder) {
  jit::Graph& graph = *analysis.program.graph;
  const jit::WithInsertPoint top(graph.block()->nodes().front());
  InputFlattener flattener(graph, builder);
  size_t position = analysis.program.firstArgument();
  for (const BoundInput& input : analysis.inputs) {
    jit::Value* old = graph.inputs()[position++];
    // A default has been folded in already, wherever it is read.
    if (input.given)
      old->replaceAllUsesWith(flattener.flatten(input.fact, old->type(), input.name));
  }
  return std::move(flattener.ports);
}

std::vector<Port> flattenOutputs(const Analysis& analysis, const std::vector<std::string>& names,
                                 const std::vector<std::string>& pick) {
  jit::Graph& graph = *analysis.program.graph;
  const jit::WithInsertPoint end(graph.block());
  std::vector<Result> results;
  for (size_t i = 0; i < names.size(); ++i) {
    flattenOutput(graph.outputs()[i], {names[i], analysis.outputs[i], names[i]}, results);
  }
  while (!graph.outputs().empty()) graph.eraseOutput(0);
  std::vector<Port> ports;
  for (const auto& [port, value] : pick.empty() ? results : picked(results, pick)) {
    if (port.fact.is(Kind::Dict)) {
      throw ModelError("cannot export the result '" + port.name + "', a dict whose entries " +
                       "depend on a branch or a loop; build it last, from tensors");
    }
    graph.registerOutput(value);
    ports.push_back(port);
  }
  if (ports.empty()) throw ModelError("cannot export a model that returns no tensor");
  return ports;
}

}  // namespace shapeprop
