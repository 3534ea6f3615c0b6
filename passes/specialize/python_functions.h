#pragma once

#include "passes/back_end.h"

namespace shapeprop {

/// Replaces each traced `autograd.Function` by the trace of its `forward`. One that the user lowers
/// stays, with a result for each member of a tuple.
void inlinePythonFunctions(jit::Graph& graph, BackEnd& backEnd);

}  // namespace shapeprop
