#pragma once

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// Makes a runtime fail on inputs whose sizes are outside the bounds that their facts have, or
/// unequal where those are equal. A file that relies on the defaults then gives no other numbers.
void guardDomain(Model& model);

}  // namespace shapeprop::onnx_side
