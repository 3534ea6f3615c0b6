#pragma once

#include "passes/specialize/rewrite.h"

namespace shapeprop {

/// Turns complex constants into tensors, as a trace has them, since no fact describes such a
/// number.
void wrapComplexNumbers(jit::Graph& graph);

/// Computes each complex tensor as two real ones, since ONNX has next to no operator for it.
/// Between operators, and at the graph's edges, it has a last dim of 2, as `view_as_real` gives.
/// Returns whether it found any. Throws `ModelError` for an operator that it cannot do so.
bool decomposeComplex(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
