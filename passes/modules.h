#pragma once

#include "passes/program.h"

/// The ways from a rewritten program back to a module.
namespace shapeprop {

/// A module whose `forward` is the program's graph. It holds a copy of the program's own module,
/// if there is one.
jit::Module toModule(const Program& program);

/// A copy of the program's module, with its attributes and other methods, in which the program's
/// graph is `method`.
jit::Module moduleOf(const Program& program, const std::string& method);

}  // namespace shapeprop
