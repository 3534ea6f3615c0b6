#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

/// Rewrites of conditionals that stay open, which keep what is known on each side from being lost
/// where the sides join. Each returns whether it changed the graph.
namespace shapeprop {

/// Makes each list or dict in which a branch replaces an entry a result of that branch, so that
/// `fold` finds its members on both sides.
bool yieldChangedContainers(jit::Graph& graph);

/// Gives each operator whose flag is only known at run time a branch, with a constant flag on each
/// side, since ONNX makes attributes of flags.
bool branchOnFlags(const Analysis& analysis, OperatorCache& operators);

/// Spells out the tests of a `squeeze` of dims that may be 1, where a later operator needs the
/// rank.
bool branchOnSqueezes(const Analysis& analysis, OperatorCache& operators);

/// Where the sides of a branch yield tensors of different ranks or dtypes, or a tensor and None,
/// copies the code after it into both, up to where they agree again.
bool joinTypesLater(const Analysis& analysis);

/// Throws `ModelError` for a result of a branch or a loop that still has no one dtype.
void refuseChangingDtypes(const Analysis& analysis);

}  // namespace shapeprop
