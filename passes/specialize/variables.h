#pragma once

#include "passes/jit.h"

namespace shapeprop {

/// Something that a graph changes, and that a pass turns into a new value for each change.
struct Variable {
  /// Where the pass keeps its latest value.
  jit::Value** current;
  c10::TypePtr type;
};

/// Makes the variables results of an `If`, or carries them round a `Loop`. `walk` rewrites one
/// block, and finds and leaves the latest values in `current`.
void threadThrough(jit::Node* node, const std::vector<Variable>& variables,
                   const std::function<void(jit::Block*)>& walk);

}  // namespace shapeprop
