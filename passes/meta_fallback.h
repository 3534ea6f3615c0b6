#pragma once

#include "passes/jit.h"
#include "passes/rules/call.h"

namespace shapeprop {

/// A rule that asks a custom operator's meta or fake kernel, and so needs static arguments. Empty
/// if there is no such kernel.
aten::Rule metaRule(const c10::FunctionSchema& schema);

}  // namespace shapeprop
