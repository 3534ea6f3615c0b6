#pragma once

#include "passes/jit.h"
#include "passes/rules/call.h"

/// Rules that ask PyTorch's own kernels.
namespace shapeprop {

/// A rule that asks a custom operator's meta or fake kernel, and so needs static arguments. Empty
/// if there is no such kernel.
aten::Rule metaRule(const c10::FunctionSchema& schema);

/// Whether the operator is a function of numbers and strings alone, whose cost is that of reading
/// them.
bool runsOnConstants(const jit::Operator& op);

/// A rule that runs such an operator if its arguments are constants, and else asks `otherwise`,
/// which may be empty.
aten::Rule constantRule(const jit::Operator& op, aten::Rule otherwise);

}  // namespace shapeprop
