// The ways in for programs that only load the library: `torch.ops.shapeprop.*`.

#include <torch/library.h>

#include "passes/analysis.h"

namespace shapeprop {
namespace {

Program programOf(const c10::IValue& model, const std::string& method) {
  if (!model.isModule()) throw UsageError("shapeprop needs a ScriptModule, not " + model.tagKind());
  return Program::of(model.toModule(), method);
}

Domain domainOf(const c10::IValue& ranges, const c10::IValue& assumptions) {
  Domain domain{{},
                assumptions.isNone() ? std::vector<std::string>()
                                     : assumptions.to<std::vector<std::string>>()};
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
  return {programOf(arguments[0], arguments[2].toStringRef()),
          {arguments[1].to<std::vector<std::string>>(), domainOf(arguments[3], arguments[4])}};
}

void infer(const c10::OperatorHandle& /*op*/, jit::Stack* stack) {
  const auto [program, request] = popJob(*stack);
  stack->emplace_back(analyze(program, request).report(true).json());
}

}  // namespace

TORCH_LIBRARY(shapeprop, library) {
  const std::string job =
      "(Any module, str[] inputs, str method='forward', Dict(str, int[])? ranges=None, "
      "str[]? assume=None)";
  library.def(("infer" + job + " -> str").c_str(),
              torch::CppFunction::makeFromBoxedFunction<&infer>());
}

}  // namespace shapeprop
