#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// Computes each condition of a branch that follows from constants and weights alone, but for the
/// `replaceable` ones, and puts a constant in its place. Returns whether there was one. ONNX
/// Runtime would do the same, and often breaks the graph as it inlines the side. The graph must not
/// write to tensors.
bool decideByWeights(const Analysis& analysis, OperatorCache& operators,
                     const std::set<const void*>& replaceable);

}  // namespace shapeprop
