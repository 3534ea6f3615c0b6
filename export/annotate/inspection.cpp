#include "export/annotate/inspection.h"

#include <algorithm>
#include <format>

#include "csrc/shape/kernels/contents.h"
#include "export/annotate/claims.h"
#include "export/annotate/definitions.h"
#include "export/annotate/inputs.h"
#include "export/annotate/stated_domain.h"
#include "export/annotate/walker.h"
#include "export/proto/model_file.h"

namespace shapeprop::onnx_side {
namespace {

void narrowRanges(Domain& given, const Domain& stated) {
  for (auto& [name, range] : given.ranges) {
    const auto found = stated.ranges.find(name);
    if (found == stated.ranges.end() || found->second == Pool::kDefaultRange) continue;
    range = range.intersect(found->second);
    if (range.isEmpty()) {
      throw UsageError(std::format("the file was made for {} in {}..{} only", name,
                                   found->second.lo, found->second.hi));
    }
  }
}

/// Export makes an `int` or `bool` argument an input of rank 0, and a symbol of the same name.
std::map<ValueId, Expr> numberInputs(const Model& model, const Domain& given,
                                     const Domain& stated) {
  std::set<std::string_view> dimNames;
  for (const ValueId id : model.main().inputs) {
    const auto& declared = model[id].declared;
    if (!declared || !declared->dims) continue;
    for (const DeclaredDim& dim : *declared->dims) dimNames.insert(dim.name);
  }
  std::map<ValueId, Expr> numbers;
  for (const ValueId id : model.main().inputs) {
    const std::string name(model[id].name);
    const auto& declared = model[id].declared;
    if (!stated.ranges.contains(name) || dimNames.contains(name) || !declared ||
        !declared->containers.empty() || !declared->dims || !declared->dims->empty() ||
        (declared->dtype != DType::Int64 && declared->dtype != DType::Bool)) {
      continue;
    }
    const Domain& domain = given.ranges.contains(name) ? given : stated;
    numbers[id] = currentPool().input(name, domain.ranges.at(name));
  }
  return numbers;
}

Facts inputsOf(Model& model, const AnnotateOptions& options, const Domain& stated) {
  const std::map<ValueId, Expr> numbers = numberInputs(model, options.domain, stated);
  Facts facts = readInputs(model, options, stated);
  for (size_t i = 0; i < facts.size(); ++i) {
    const auto found = numbers.find(model.main().inputs[i]);
    if (found == numbers.end()) continue;
    const DType dtype = facts[i].tensor().dtype;
    const Expr number = found->second;
    facts[i] = scalarTensor(dtype == DType::Bool ? Fact(ge(number, 1)) : Fact(number), dtype);
  }
  return facts;
}

/// So that `u0` means here what it means in the file.
void adoptDeclaredNames(const Model& model) {
  for (const Value& value : model.values) {
    if (!value.declared || !value.declared->dims) continue;
    const std::vector<DeclaredDim>& declared = *value.declared->dims;
    const bool agrees = value.fact.isTensor() && value.fact.tensor().shape &&
                        value.fact.tensor().rank() == std::ssize(declared);
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const std::string name(declared[axis].name);
      if (name.empty() || asIdentifier(name) != name) continue;
      if (agrees) currentPool().setName(value.fact.tensor().dims()[axis].simplified(), name);
    }
  }
}

Inspection::Port portOf(const Value& value, const Fact& fact) {
  Inspection::Port port{{std::string(value.name), fact}};
  if (!value.declared) return port;
  port.containers = value.declared->containers;
  port.dtype = value.declared->dtype;
  if (!value.declared->dims) return port;
  port.dims.emplace();
  for (const DeclaredDim& dim : *value.declared->dims) {
    if (dim.size >= 0) {
      port.dims->emplace_back(dim.size);
    } else {
      port.dims->emplace_back(std::string(dim.name));
    }
  }
  return port;
}

void listNodes(const Model& model, const Graph& graph, Inspection& result) {
  for (const GraphNode& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr && attribute.graph->reach == Reach::Runs)
        listNodes(model, *attribute.graph, result);
    }
    const Site site = siteOf(model, node);
    for (const ValueId id : node.outputs) {
      if (id != kAbsent)
        result.values.push_back({std::string(model[id].name), model[id].fact, site});
    }
    if (node.function != nullptr || findRule(node) != nullptr) continue;
    auto& missing = result.missingRules;
    const auto found =
        std::ranges::find(missing, site.op, [](const auto& entry) { return entry.first.op; });
    ++(found == missing.end() ? missing.emplace_back(site, 0) : *found).second;
  }
}

}  // namespace

Inspection inspect(std::string_view bytes, AnnotateOptions options) try {
  const SymbolMap::Guard guard;
  ModelFile file(bytes);
  Model& model = file.model();
  Inspection result;
  result.map = guard.map();
  result.metadata = file.metadata();
  result.externalFiles = model.externalFiles;
  const Domain stated = readDomain(result.metadata);
  narrowRanges(options.domain, stated);
  const Facts inputs = inputsOf(model, options, stated);
  adoptDefinitions(result.metadata);
  result.foreignConstraints = requireConstraints(result.metadata);
  Walker(model, nullptr).run(inputs);
  reserveDeclaredNames(model);
  adoptOutputNames(model);
  adoptDeclaredNames(model);
  checkDeclared(model, result.falseClaims);

  const Graph& graph = model.main();
  const ValueIds required = requiredInputs(graph);
  const std::set<ValueId> isRequired(required.begin(), required.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (isRequired.contains(graph.inputs[i]))
      result.inputs.push_back(portOf(model[graph.inputs[i]], inputs[i]));
  }
  for (const ValueId id : graph.outputs)
    result.outputs.push_back(portOf(model[id], model[id].fact));
  listNodes(model, graph, result);
  result.batch = findBatch(model);
  return result;
} catch (const Undecidable& error) {
  throw ModelError(error.what());
}

}  // namespace shapeprop::onnx_side
