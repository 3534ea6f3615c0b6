#pragma once

#include "passes/rules/call.h"

namespace shapeprop::aten {

/// Python's `==` on two script values.
Cond areEqual(const Fact& a, const Fact& b);

}  // namespace shapeprop::aten
