#include "passes/decompose/decompose.h"

#include "passes/specialize/nodes.h"
#include "passes/specialize/script_call.h"

namespace shapeprop {
namespace {

bool isSingle(const Fact& fact) { return fact.isTensor() && fact.tensor().shape == Dims(); }

/// Empty if the script does not give all the results that are used.
Values insertDecomposition(const Rewrite& rewrite) {
  jit::Graph& graph = rewrite.graph();
  const aten::Call& call = rewrite.call;
  ScriptCall script{rewrite, Role::Decomposition};
  // torch takes a 0-d tensor for a vector of one element along dim 0.
  const bool lacksAxis = isSingle(call[0]) && (call.takes("dim") || call.takes("dimension"));
  for (size_t i = 0; lacksAxis && i < call.size(); ++i) {
    if (isSingle(call[i]))
      script.operands[i] = graph.insert(c10::aten::unsqueeze, {script.operands[i], 0});
  }
  Values results = script.insert();
  results.resize(std::min(results.size(), call.resultCount()));
  // A script may leave out a result, such as the indices of a maximum, that is not used.
  if (std::ranges::any_of(rewrite.node->outputs().slice(results.size()), &jit::Value::hasUses))
    return {};
  for (size_t i = 0; i < results.size(); ++i) {
    // TorchScript's numbers have operators of the same names as tensors.
    const bool isForTensors = results[i]->type()->kind() == c10::TypeKind::TensorType;
    if (isForTensors != (rewrite.node->output(i)->type()->kind() == c10::TypeKind::TensorType))
      return {};
    if (!rewrite.result(i).isTensor()) continue;
    const TensorFact& proved = rewrite.result(i).tensor();
    if (proved.dtype != DType::Unknown) results[i] = insertCast(graph, results[i], proved.dtype);
    if (const auto sizes = lacksAxis ? constantsOf(proved.dims()) : std::nullopt) {
      results[i] = graph.insert(c10::aten::reshape, {results[i], c10::IValue(*sizes)});
    }
  }
  return results;
}

}  // namespace

Values decomposeByScript(const Rewrite& rewrite) {
  if (scriptsFor(Role::Decomposition, rewrite.call.name(), rewrite.call.overload()).empty())
    return {};
  jit::Node* const end = rewrite.graph().insertPoint();
  const jit::Node* const before = end->prev();
  Values results = insertDecomposition(rewrite);
  // The refusals of a script that is not taken would outlive it.
  while (results.empty() && end->prev() != before) end->prev()->destroy();
  return results;
}

bool decompose(const Analysis& analysis, OperatorCache& operators) {
  const bool changed = rewriteNodes(analysis, operators, [&](const Rewrite& rewrite) {
    if (!analysis.backEnd->wantsDecomposition(rewrite.op.operands, rewrite.call, rewrite.result()))
      return Values();
    if (rewrite.node->kind() == c10::aten::einsum) return decomposeEinsum(rewrite);
    const Values values = decomposeNormalization(rewrite);
    return values.empty() ? decomposeByScript(rewrite) : values;
  });
  if (changed) replaceViewsByReshapes(analysis);
  return changed;
}

}  // namespace shapeprop
