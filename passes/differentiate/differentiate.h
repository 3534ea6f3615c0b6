#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// Takes a step towards replacing the first `torch.autograd.grad` by the code that computes it, in
/// reverse mode. Returns whether there was one. The graph must not write to tensors. Throws
/// `ModelError` for an operator on the way that has no derivative.
bool differentiate(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
