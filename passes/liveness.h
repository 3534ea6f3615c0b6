#pragma once

#include <unordered_set>

#include "passes/operators.h"

namespace shapeprop {

/// The nodes whose results nothing needs and that have no effect. The executor drops them, so
/// what they would demand of the sizes is not demanded.
std::unordered_set<const jit::Node*> deadNodes(jit::Graph& graph, OperatorCache& operators);

/// Removes those nodes, and the results of branches and loops that only they use.
void removeDeadCode(jit::Graph& graph, OperatorCache& operators);

}  // namespace shapeprop
