#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// In a graph that takes gradients, detaches what is computed under `no_grad`. It comes before
/// `fold`, which drops the switches.
void detachWithoutGradients(jit::Graph& graph);

/// Replaces the first `torch.autograd.grad` by the code that computes it, in reverse mode. Returns
/// whether there was one. The graph must not write to tensors. Throws `ModelError` for an operator
/// on the way that has no derivative.
bool differentiate(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
