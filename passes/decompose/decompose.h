#pragma once

#include "passes/specialize/rewrite.h"

namespace shapeprop {

/// Rewrites the calls that the back end wants decomposed, where it knows how. Returns whether it
/// changed the graph. The graph must not write to tensors.
bool decompose(const Analysis& analysis, OperatorCache& operators);

/// sparse.cpp: rewrites products with sparse matrices as gathers and scatters.
bool decomposeSparse(const Analysis& analysis, OperatorCache& operators);

// These look at more than the node's own operands, as a script cannot.

/// einsum.cpp: gives each dim a letter, and drops those that are broadcast, where ONNX needs that.
Values decomposeEinsum(const Rewrite& rewrite);
/// normalizations.cpp: centres the operands on which a runtime's kernel would be inaccurate.
Values decomposeNormalization(const Rewrite& rewrite);

}  // namespace shapeprop
