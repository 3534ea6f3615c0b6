#pragma once

#include "passes/decompose/decompose.h"
#include "passes/scripts/scripts.h"

namespace shapeprop {

/// Computes each complex tensor as two real ones, since ONNX has next to no operator for it. A
/// complex result gets a last dim of 2, as `view_as_real` gives. Returns whether it found any.
/// Throws `ModelError` for one that it cannot split, such as an input.
bool decomposeComplex(const Analysis& analysis, OperatorCache& operators);

/// Each has the name of an operator, and takes two tensors for each of its complex operands.
Templates& complexTemplates();

}  // namespace shapeprop
