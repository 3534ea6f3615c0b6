#pragma once

#include "passes/specialize/decompose.h"

namespace shapeprop {

/// Rewrites norms and variances, so that they stay accurate when the mean dwarfs the spread.
Values substituteNormalization(const Rewrite& rewrite);

}  // namespace shapeprop
