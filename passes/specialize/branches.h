#pragma once

#include "passes/analysis.h"

/// Rewrites of conditionals that stay open, which keep what is known on each side from being lost
/// where the sides join. Each returns whether it changed the graph.
namespace shapeprop {

/// Makes each list or dict in which a branch replaces an entry a result of that branch, so that
/// `fold` finds its members on both sides.
bool yieldChangedContainers(jit::Graph& graph);

/// Where the sides of a branch yield tensors of different ranks, copies the code after it into
/// both, up to where the ranks agree again.
bool joinRanksLater(const Analysis& analysis);

}  // namespace shapeprop
