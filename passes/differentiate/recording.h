#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

/// Autograd records an operator or not by a mode, and by a flag on each tensor. These passes put a
/// `detach` wherever it does not. They leave alone a graph that takes no gradient, and return
/// whether they changed the graph.
namespace shapeprop {

/// For `no_grad` and `.data`. It comes before `fold`, which drops both.
bool detachUnrecorded(const Analysis& analysis, OperatorCache& operators);

/// For `requires_grad_`. It comes after `fold`, which gives each tensor one name.
bool detachAtSwitches(const Analysis& analysis);

}  // namespace shapeprop
