#pragma once

#include "csrc/shape/constraint.h"
#include "passes/jit.h"

namespace shapeprop {

/// The attribute of a node that names the operator in whose place it was put.
inline constexpr const char* kStandsFor = "stands_for";

/// The path of the submodule that made the node. It is much quicker to find than a site.
std::string modulePathOf(const jit::Node* node);

/// The node's operator, submodule and source line. A line of the user's code that led to the node
/// is preferred to one inside torch.
Site siteOf(const jit::Node* node);

}  // namespace shapeprop
