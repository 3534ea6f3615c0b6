#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

/// Scalar replacement of aggregates: a container of fixed form that passes through a branch or a
/// loop becomes a variable for each member. Each returns whether it changed the graph.
namespace shapeprop {

bool splitTuples(jit::Graph& graph);

/// For a list of one length that a loop carries, and that nothing changes once it is filled.
bool splitCarriedList(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
