#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// Finds the lists, dicts and objects in which an open loop replaces members at fixed places, and
/// makes those members variables of the loop, which are read before it and stored after it. For
/// objects it does the same with branches. Whether there were any.
bool promoteMembers(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
