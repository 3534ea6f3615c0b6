// Carries the facts of an `ExportGraph` through the exporter's conversion.

#include "passes/source.h"
#include "passes/specialize/boundary.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

/// The exporter gives these values another form than aten's, and repairs the graph afterwards.
bool changesFormInOnnx(jit::Node* node, const TensorFact& tensor) {
  const auto isPacked = [](jit::Value* input) {
    return input->node()->kind() == c10::aten::_pack_padded_sequence;
  };
  return isQuantized(tensor.dtype) || isComplex(tensor.dtype) ||
         node->kind() == c10::aten::_pack_padded_sequence ||
         std::ranges::any_of(node->inputs(), isPacked);
}

}  // namespace

std::vector<c10::IValue> ExportGraph::prepareForStock() {
  const SymbolMap::Guard guard(prepared_->map);
  OperatorTable operators;
  nameSeeds(walkWithDefaults(prepared_->findings, operators));
  return liftWeights(*prepared_, weightNames);
}

void ExportGraph::nameSeeds(const std::optional<Findings>& withDefaults) {
  TensorTypes types;
  const auto describe = [&](jit::Value* value, const Fact& fact) {
    if (value->type()->kind() != c10::TypeKind::TensorType ||
        value->node()->kind() == prim::Constant)
      return;
    const bool known = fact.isTensor() && !changesFormInOnnx(value->node(), fact.tensor());
    value->setType(known ? types.typeOf(fact.tensor()) : c10::TensorType::get());
    if (!known) return;
    value->setDebugName("proved_" + std::to_string(seeds_.size()));
    seeds_[value->debugName()] = {fact, withDefaults ? withDefaults->of(value) : Fact(),
                                  value->node()->kind()};
  };
  for (size_t i = 0; i < inputs.size(); ++i) describe(graph()->inputs()[i], inputs[i].fact);
  // The exporter only gives readable names to the values of nodes that have a scope.
  const auto root = c10::make_intrusive<jit::Scope>()->push(c10::Symbol::scope("Function::"));
  forEachNode(graph()->block(), [&](jit::Node* node) {
    if (node->scope()->isBlank()) node->setScope(root);
    for (jit::Value* output : node->outputs()) describe(output, prepared_->findings.of(output));
    for (jit::Block* block : node->blocks()) {
      for (jit::Value* input : block->inputs()) describe(input, prepared_->findings.of(input));
    }
  });
}

bool ExportGraph::mayBeEmpty(const jit::Value* value) const {
  const auto seed = seeds_.find(value->debugNameBase());
  if (seed == seeds_.end() || !seed->second.fact.tensor().shape) return true;
  return std::ranges::any_of(seed->second.fact.tensor().dims(),
                             [](Expr dim) { return dim.bounds().lo < 1; });
}

void ExportGraph::findSeeds(const std::shared_ptr<jit::Graph>& converted) {
  converted_ = converted;
  forEachNode(converted->block(), [&](jit::Node* node) {
    for (const jit::Value* output : node->outputs()) {
      const auto seed = seeds_.find(output->debugNameBase());
      if (seed != seeds_.end()) found_.emplace_back(output, seed->second);
    }
  });
}

void ExportGraph::publishSeeds() {
  for (const auto& [value, seed] : found_) {
    prepared().map->set(value->debugName(), seed.fact);
    if (seed.withDefaults.isTensor()) seedsWithDefaults[value->debugName()] = seed.withDefaults;
  }
}

Site ExportGraph::siteOfConverted(const std::string& name) const {
  for (jit::Node* node : allNodes(converted_->block())) {
    const auto isNamed = [&](const jit::Value* output) { return output->debugName() == name; };
    if (std::ranges::none_of(node->outputs(), isNamed)) continue;
    Site site = siteOf(node);
    // The operator that this node helps to lower ends in the next value that has a seed.
    const auto isLater = [&](const auto& entry) { return !entry.first->node()->isBefore(node); };
    const auto next = std::ranges::find_if(found_, isLater);
    if (next != found_.end() && next->first->node()->sourceRange() == node->sourceRange()) {
      site.op = next->second.op.toQualString();
    }
    return site;
  }
  return {name, {}, 0, {}};
}

}  // namespace shapeprop
