#include "passes/specialize/promotions.h"

namespace shapeprop {
namespace {

jit::Value* converted(jit::Value* tensor, DType dtype) {
  const c10::IValue type(static_cast<at::ScalarType>(dtype));
  return tensor->owningGraph()->insert(c10::aten::to, {tensor, type, false, false});
}

}  // namespace

Values inResultType(const Rewrite& rewrite) {
  const DType result = rewrite.result().tensor().dtype;
  if (result == DType::Unknown || rewrite.call.tensor(0).dtype == result) return {};
  Values arguments = rewrite.node->inputs().vec();
  arguments[0] = converted(arguments[0], result);
  return rewrite.repeatWith(arguments);
}

Values onIntegers(const Rewrite& rewrite) {
  Values arguments = rewrite.node->inputs().vec();
  const auto isFit = [](const Fact& fact) {
    return !fact.isTensor() || fact.tensor().dtype == DType::Bool;
  };
  if (!rewrite.call[0].isTensor() || !std::ranges::all_of(rewrite.call.arguments(), isFit))
    return {};
  for (size_t i = 0; i < rewrite.call.size(); ++i) {
    if (rewrite.call[i].isTensor()) arguments[i] = converted(arguments[i], DType::Int64);
  }
  Values results = rewrite.repeatWith(arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    if (rewrite.findings.of(rewrite.node->output(i)).tensor().dtype == DType::Bool)
      results[i] = converted(results[i], DType::Bool);
  }
  return results;
}

Values onPromoted(const Rewrite& rewrite) {
  const DType result = rewrite.result().tensor().dtype;
  if (result == DType::Unknown || result == DType::Bool) return {};
  Values arguments = rewrite.node->inputs().vec();
  for (size_t i = 0; i < 2; ++i) {
    if (!rewrite.call[i].isTensor()) continue;
    const DType own = rewrite.call.tensor(i).dtype;
    const bool byNumber = isInteger(own) && isFloating(result) && !rewrite.call[1 - i].isTensor();
    if (own == DType::Bool || byNumber) arguments[i] = converted(arguments[i], result);
  }
  return rewrite.node->inputs().equals(arguments) ? Values() : rewrite.repeatWith(arguments);
}

Values onDoubleVectors(const Rewrite& rewrite) {
  const TensorFact& result = rewrite.result().tensor();
  const auto isDouble = [](const Fact& fact) {
    return fact.isTensor() && fact.tensor().dtype == DType::Float64;
  };
  const bool comparesDoubles =
      result.dtype == DType::Bool && std::ranges::any_of(rewrite.call.arguments(), isDouble);
  if ((result.dtype != DType::Float64 && !comparesDoubles) || result.shape != Dims() ||
      !rewrite.call[0].isTensor()) {
    return {};
  }
  jit::Graph& graph = rewrite.graph();
  Values arguments = rewrite.node->inputs().vec();
  arguments[0] = graph.insert(c10::aten::unsqueeze, {converted(arguments[0], DType::Float64), 0});
  return {graph.insert(c10::aten::squeeze, {rewrite.repeatWith(arguments)[0], 0})};
}

Values onFloats(const Rewrite& rewrite) {
  const DType operand = rewrite.call.tensor(0).dtype;
  return isInteger(operand) || operand == DType::Bool ? inResultType(rewrite) : Values();
}

}  // namespace shapeprop
