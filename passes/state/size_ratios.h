#pragma once

#include "passes/findings.h"

namespace shapeprop {

/// Whether `value` is `round(log2(a / b))` for two sizes, where `a` is proved to be `b` over a
/// fixed stride, but for padding. It is then the same for every `b` that is not mostly padding.
bool isLogOfStride(jit::Value* value, const Findings& findings);

}  // namespace shapeprop
