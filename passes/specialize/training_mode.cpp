#include "passes/specialize/training_mode.h"

#include <ranges>

#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

/// Whether the operator is told to drop elements, draw slopes, or update running statistics.
bool trains(const jit::Node* node, const c10::FunctionSchema& schema, const Findings& findings) {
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

/// Whether the tracer recorded the node in one of torch's own layers, which train only in training
/// mode. A trace keeps Python's stack as the source text, innermost first.
bool isTracedFromTorchLayer(const jit::Node* node) {
  const jit::SourceRange& stated = node->sourceRange();
  const auto source = stated.findSourceRangeThatGenerated().value_or(stated).source();
  std::string stack = source ? source->text_str().str() : "";
  std::ranges::replace(stack, '\\', '/');
  for (const auto part : std::views::split(stack, '\n')) {
    const std::string_view frame(part.begin(), part.end());
    const auto isIn = [&](const char* path) { return frame.find(path) != std::string_view::npos; };
    if (!isIn("/torch/nn/functional.py")) return isIn("/torch/nn/modules/");
  }
  return false;
}

}  // namespace

void refuseTrainingTrace(const Analysis& analysis, OperatorTable& operators) {
  const std::optional<jit::Module>& self = analysis.program.self;
  if (!self || (self->hasattr("training") && self->is_training())) return;
  const SymbolMap::Guard guard(analysis.map);
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    const c10::FunctionSchema* schema =
        node->kind().is_aten() ? operators.find(node).schema : nullptr;
    if (schema != nullptr && trains(node, *schema, analysis.findings) &&
        isTracedFromTorchLayer(node)) {
      refuseExport(node,
                   "it was traced in training mode, which a trace keeps; call eval() on the module "
                   "and trace it again, or export with training=TrainingMode.TRAINING");
    }
  });
}

}  // namespace shapeprop
