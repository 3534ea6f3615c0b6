#pragma once

#include "passes/specialize/rewrite.h"

namespace shapeprop {

/// Rewrites the calls that the back end wants decomposed, where it knows how. Returns whether it
/// changed the graph. The graph must not write to tensors.
bool decompose(const Analysis& analysis, OperatorCache& operators);

/// The results of the operator's script in passes/scripts/, or none.
Values decomposeByScript(const Rewrite& rewrite);

/// sparse.cpp: rewrites products with sparse matrices as gathers and scatters.
bool decomposeSparse(const Analysis& analysis, OperatorCache& operators);

/// nested.cpp: computes on the padded form of each nested tensor. It needs no facts, and there are
/// none of a nested tensor.
void padNestedTensors(jit::Graph& graph);

// These look at more than the node's own operands, as a script cannot.

/// einsum.cpp: gives each dim a letter, and drops those that are broadcast, where ONNX needs that.
Values decomposeEinsum(const Rewrite& rewrite);
/// A list with the gradient of each operand, before broadcasting is undone.
jit::Value* differentiateEinsum(const Rewrite& rewrite, jit::Value* gradient);
/// normalizations.cpp: centres the operands on which a runtime's kernel would be inaccurate.
Values decomposeNormalization(const Rewrite& rewrite);

}  // namespace shapeprop
