#pragma once

#include "csrc/shape/fact.h"
#include "passes/jit.h"

namespace shapeprop {

/// Why `node` fails, for a user: its site, its operands, and where clashing sizes came from.
/// `factOf` gives the fact of a value that was made before it.
std::string diagnose(const jit::Node* node, const Contradiction& error,
                     const std::function<Fact(const jit::Value*)>& factOf);

}  // namespace shapeprop
