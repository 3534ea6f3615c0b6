#pragma once

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// Names each node that has an origin by its module and its operator, as in `/layer1.0/conv1/Conv`,
/// and its results after it. The main graph's inputs, outputs and weights keep their names.
void nameByOrigin(Model& model);

}  // namespace shapeprop::onnx_side
