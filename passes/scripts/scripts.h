#pragma once

#include <string_view>

#include "passes/jit.h"

/// The functions of the Python files in this folder. They are TorchScript, share one namespace, and
/// are each compiled when first needed. Their tests of ranks and flags are left for `fold`.
namespace shapeprop {

using Values = std::vector<jit::Value*>;

/// What a function does for the operators that its decorator names.
enum class Role : uint8_t {
  /// `@decomposes`: it computes the operator from others.
  Decomposition,
  /// `@decomposes_complex`: the same where an operand or the result is complex.
  ComplexDecomposition,
  /// `@differentiates`: from the result's gradient, the result and the operands, it gives the
  /// gradients of the first operands.
  Derivative,
};

/// The functions for this overload, else those for the name, in the order of their definitions.
std::vector<std::string> scriptsFor(Role role, const std::string& name,
                                    const std::string& overload);
/// "aten::max.dim", for each operator that has such a function.
std::vector<std::string> operatorsWithScripts(Role role);
std::vector<std::string> scriptNames();

const c10::FunctionSchema& schemaOfScript(const std::string& name);

/// Inserts the body of a function at the graph's insertion point, and returns its results.
Values insertScript(jit::Graph& graph, const std::string& name,
                    at::ArrayRef<jit::Value*> arguments);

}  // namespace shapeprop
