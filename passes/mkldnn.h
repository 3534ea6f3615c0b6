#pragma once

#include "passes/jit.h"

namespace shapeprop {

/// Puts the ordinary operators back into a graph that `optimize_for_inference` has moved to oneDNN.
void replaceMkldnnOperators(jit::Graph& graph);

}  // namespace shapeprop
