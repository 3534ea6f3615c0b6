#pragma once

#include "passes/analysis.h"

namespace shapeprop {

/// Sees each node before it is evaluated, and may change its arguments to ask "what if".
using Observer = std::function<void(jit::Node*, Facts& arguments)>;

/// As `analyze`. The graph may be walked more than once, each time in a new `SymbolMap`.
Analysis analyzeObserved(const Program& program, const Request& request, const Observer& observer);

}  // namespace shapeprop
