#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// A trace keeps the mode that it was made in, whatever `eval()` says later. Throws `ModelError` if
/// a module that is exported for inference has such a trace of a layer in training mode.
void refuseTrainingTrace(const Analysis& analysis, OperatorTable& operators);

}  // namespace shapeprop
