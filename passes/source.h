#pragma once

#include "csrc/shape/constraint.h"
#include "passes/jit.h"

namespace shapeprop {

/// The node's operator, submodule and source line. A line of the user's code that led to the node
/// is preferred to one inside torch.
Site siteOf(const jit::Node* node);

}  // namespace shapeprop
