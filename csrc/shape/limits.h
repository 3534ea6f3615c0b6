#pragma once

#include "csrc/shape/fact.h"

namespace shapeprop {

/// Throws `Contradiction` if no runtime could hold a tensor of these dims.
void demandFits(const TensorFact& tensor);

}  // namespace shapeprop
