#pragma once

#include <string_view>

#include "passes/jit.h"

namespace shapeprop {

/// Inserts the body of a function of templates.cpp at the graph's insertion point, and returns
/// its results. Its tests of ranks and flags are left for `fold` to decide.
std::vector<jit::Value*> insertTemplate(jit::Graph& graph, std::string_view name,
                                        at::ArrayRef<jit::Value*> arguments);

}  // namespace shapeprop
