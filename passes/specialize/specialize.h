#pragma once

#include "passes/analysis.h"
#include "passes/modules.h"

namespace shapeprop {

/// Rewrites the program with all that is proved for these inputs. On every input of the domain on
/// which the original runs, the result computes the same. Its asserts stay.
Program specialize(Program program, const Request& request);

}  // namespace shapeprop
