// The ways in for programs that only load the library: `torch.ops.shapeprop.*`.

#include <torch/library.h>

#include "export/annotate/annotate.h"
#include "export/driver/export.h"
#include "passes/generalize/generalize.h"
#include "passes/specialize/specialize.h"

namespace shapeprop {
namespace {

jit::Module asModule(const c10::IValue& model) {
  if (!model.isModule()) throw UsageError("shapeprop needs a ScriptModule, not " + model.tagKind());
  return model.toModule();
}

std::vector<std::string> textsOf(const c10::IValue& list) {
  return list.isNone() ? std::vector<std::string>() : list.to<std::vector<std::string>>();
}

Domain domainOf(const c10::IValue& ranges, const c10::IValue& assumptions) {
  Domain domain{{}, textsOf(assumptions)};
  if (ranges.isNone()) return domain;
  for (const auto& entry : ranges.toGenericDict()) {
    const std::vector<int64_t> ends = entry.value().toIntVector();
    if (ends.size() != 2) throw UsageError("a range is a list of two numbers");
    domain.ranges[entry.key().toStringRef()] = {ends[0], ends[1]};
  }
  return domain;
}

/// Takes (module, inputs, method, ranges, assume) off the stack.
std::pair<Program, Request> popJob(jit::Stack& stack) {
  const std::vector<c10::IValue> arguments = jit::pop(stack, 5);
  return {Program::of(asModule(arguments[0]), arguments[2].toStringRef()),
          {arguments[1].to<std::vector<std::string>>(), domainOf(arguments[3], arguments[4])}};
}

void infer(const c10::OperatorHandle& /*op*/, jit::Stack* stack) {
  const auto [program, request] = popJob(*stack);
  stack->emplace_back(analyze(program, request).report(true).json());
}

void specializeModule(const c10::OperatorHandle& /*op*/, jit::Stack* stack) {
  const auto [program, request] = popJob(*stack);
  stack->emplace_back(toModule(specialize(program, request))._ivalue());
}

void annotateModel(const c10::OperatorHandle& /*op*/, jit::Stack* stack) {
  const std::vector<c10::IValue> arguments = jit::pop(*stack, 4);
  const at::Tensor bytes = arguments[0].toTensor().contiguous();
  if (bytes.scalar_type() != at::kByte || !bytes.is_cpu()) {
    throw UsageError("annotate takes a serialized model as a uint8 tensor on the CPU");
  }
  const onnx_side::Annotated annotated =
      onnx_side::annotate({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()},
                          {textsOf(arguments[1]), domainOf(arguments[2], arguments[3])});
  for (const std::string& warning : annotated.warnings) TORCH_WARN(warning);
  at::Tensor result = bytes.new_empty({std::ssize(annotated.model)});
  std::ranges::copy(annotated.model, static_cast<char*>(result.data_ptr()));
  stack->emplace_back(std::move(result));
}

void generalizeModule(const c10::OperatorHandle& /*op*/, jit::Stack* stack) {
  Sizes traced;
  for (const auto& entry : jit::peek(*stack, 2, 6).toGenericDict()) {
    traced[entry.key().toStringRef()] = entry.value().toInt();
  }
  stack->erase(stack->end() - 4);
  const std::string method = jit::peek(*stack, 2, 5).toStringRef();
  const auto [program, request] = popJob(*stack);
  const Generalized freed = generalize(program, request, traced);
  std::vector<std::string> lines;
  for (const auto& [site, before, after, isGuess] : freed.rewrites) {
    lines.push_back(site.str() + ": " + before + " -> " + after + (isGuess ? " (a guess)" : ""));
  }
  for (const FixedSize& each : freed.fixed) {
    if (!each.isInherent) throw ModelError(each.str());
    TORCH_WARN(each.str());
  }
  for (const std::string& warning : freed.warnings) TORCH_WARN(warning);
  jit::push(*stack, moduleOf(program, method)._ivalue(), std::move(lines));
}

void exportModule(const c10::OperatorHandle& op, jit::Stack* stack) {
  const std::vector<c10::IValue> arguments = jit::pop(*stack, op.schema().arguments().size());
  const auto argument = [&](const char* name) {
    return arguments.at(op.schema().argumentIndexWithName(name).value());
  };
  ExportOptions options;
  options.method = argument("method").toStringRef();
  options.domain = domainOf(argument("ranges"), argument("assume"));
  options.opset = argument("opset").toInt();
  options.inputNames = textsOf(argument("input_names"));
  options.outputNames = textsOf(argument("output_names"));
  options.pick = textsOf(argument("pick"));
  options.state =
      ExportOptions::stateOf(argument("lift_state").toBool(), argument("freeze_state").toBool());
  options.dequantize = argument("dequantize").toBool();
  options.simplify = argument("simplify").toBool();
  options.dumpStages = argument("dump_stages").toStringRef();
  const ExportSummary summary =
      exportOnnx(asModule(argument("module")), textsOf(argument("inputs")),
                 argument("path").toStringRef(), options);
  for (const std::string& warning : summary.warnings) TORCH_WARN(warning);
  jit::push(*stack, summary.inputNames, summary.outputNames);
}

}  // namespace

TORCH_LIBRARY(shapeprop, library) {
  const std::string job =
      "(Any module, str[] inputs, str method='forward', Dict(str, int[])? ranges=None, "
      "str[]? assume=None)";
  library.def(("infer" + job + " -> str").c_str(),
              torch::CppFunction::makeFromBoxedFunction<&infer>());
  library.def(("specialize" + job + " -> Any").c_str(),
              torch::CppFunction::makeFromBoxedFunction<&specializeModule>());
  library.def(
      "annotate(Tensor model, str[]? inputs=None, Dict(str, int[])? ranges=None, "
      "str[]? assume=None) -> Tensor",
      torch::CppFunction::makeFromBoxedFunction<&annotateModel>());
  library.def(
      "generalize(Any module, str[] inputs, Dict(str, int) traced_at, str method='forward', "
      "Dict(str, int[])? ranges=None, str[]? assume=None) -> (Any, str[])",
      torch::CppFunction::makeFromBoxedFunction<&generalizeModule>());
  library.def(
      "export_onnx(Any module, str[] inputs, str path, str method='forward', "
      "Dict(str, int[])? ranges=None, str[]? assume=None, int opset=18, str[]? input_names=None, "
      "str[]? output_names=None, str[]? pick=None, bool lift_state=False, bool freeze_state=False, "
      "bool dequantize=False, bool simplify=True, str dump_stages='') -> (str[], str[])",
      torch::CppFunction::makeFromBoxedFunction<&exportModule>());
}

}  // namespace shapeprop
