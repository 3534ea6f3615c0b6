#include "export/driver/training_mode.h"

#include <ranges>
#include <regex>

#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

/// Whether the operator is told to drop elements, draw slopes, or update running statistics.
bool trains(const jit::Node* node, const c10::FunctionSchema& schema, const Findings& findings) {
  // This is how stochastic depth drops a path.
  if (node->kind() == c10::aten::bernoulli_) return true;
  const auto argument = [&](const char* name) {
    const auto position = schema.argumentIndexWithName(name);
    return position ? findings.of(node->input(*position)) : Fact::none();
  };
  const auto isOn = [&](const char* name) { return argument(name) == Fact::boolean(true); };
  const auto isZero = [&](const char* name) { return argument(name) == Fact(Real(0)); };
  if (!argument("dropout_p").isNone()) return !isZero("dropout_p");
  if (schema.argumentIndexWithName("running_mean") && argument("running_mean").isNone())
    return false;
  const bool dropsNothing = isZero("p") || isZero("dropout");
  return (isOn("train") || isOn("training") || isOn("use_input_stats")) && !dropsNothing;
}

/// A trace keeps Python's stack as the source text, innermost first: "model.py(12): forward".
/// Gives the frame that called torch's functions, unless the node is scripted or export traced it.
std::optional<std::string> tracedCaller(const jit::Node* node) {
  static const std::regex kFrame(R"(\(\d+\): \S+$)");
  const jit::SourceRange& stated = node->sourceRange();
  const auto source = stated.findSourceRangeThatGenerated().value_or(stated).source();
  std::string stack = source ? source->text_str().str() : "";
  std::ranges::replace(stack, '\\', '/');
  if (stack.find("/shapeprop/exporting/") != std::string::npos) return std::nullopt;
  for (const auto part : std::views::split(stack, '\n')) {
    std::string frame(part.begin(), part.end());
    if (!std::regex_search(frame, kFrame)) break;
    if (frame.find("/torch/nn/functional.py") == std::string::npos) return frame;
  }
  return std::nullopt;
}

}  // namespace

void refuseTrainingTrace(const Analysis& analysis, OperatorCache& operators,
                         bool cameInTrainingMode) {
  const SymbolMap::Guard guard(analysis.map);
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    if (!node->kind().is_aten()) return;
    const c10::FunctionSchema* schema = operators.find(node).schema;
    if (schema == nullptr || !trains(node, *schema, analysis.findings)) return;
    const auto caller = tracedCaller(node);
    if (caller && (cameInTrainingMode || caller->find("/torch/nn/modules/") != std::string::npos)) {
      refuseExport(node,
                   "it was traced in training mode, which a trace keeps; call eval() on the module "
                   "and trace it again, or export with training=TrainingMode.TRAINING");
    }
  });
}

}  // namespace shapeprop
