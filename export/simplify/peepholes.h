#pragma once

#include "export/simplify/block.h"

/// Rewrites of one node, whose inputs are already those of the new graph.
namespace shapeprop::onnx_side {

/// An earlier value that the node's first output is proved to equal.
std::optional<ValueId> passedThrough(const GraphNode& node, const Block& block);

/// Makes the node need less: a constant target shape, an earlier input, fewer operands.
void lighten(GraphNode& node, Block& block);

}  // namespace shapeprop::onnx_side
