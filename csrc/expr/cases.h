#pragma once

#include "csrc/expr/condition.h"

namespace shapeprop {

/// The same condition with the arithmetic of `select` and `indicator` spelled as `and` and `or`,
/// if that is easier to read.
Cond byCases(const Cond& condition);

}  // namespace shapeprop
