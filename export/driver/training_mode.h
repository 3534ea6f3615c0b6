#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// A trace keeps the mode that it was made in, whatever `eval()` says later. Throws `ModelError`
/// for one that was made in training mode. If the model did not come in that mode, only torch's own
/// layers show it: other code may drop elements at inference on purpose.
void refuseTrainingTrace(const Analysis& analysis, OperatorCache& operators,
                         bool cameInTrainingMode);

}  // namespace shapeprop
