#pragma once

#include "passes/analysis.h"

namespace shapeprop {

/// Rewrites the program with all that is proved for these inputs. On every input of the domain on
/// which the original runs, the result computes the same. Its asserts stay.
Program specialize(Program program, const Request& request);

/// A module whose `forward` is the program's graph. It holds a copy of the program's own module.
jit::Module toModule(const Program& program);

}  // namespace shapeprop
