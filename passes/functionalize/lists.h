#pragma once

#include "passes/decompose/decompose.h"

namespace shapeprop {

/// Throws `ModelError` for what is still done to lists at run time, and ONNX would do otherwise.
/// There a list of tensors is a sequence, which has one name, and a list of numbers is a tensor.
void refuseListOperations(const Analysis& analysis, OperatorCache& operators);

/// Spells a slice of a list of tensors as a loop. The exporter would slice it as a tensor.
Values decomposeListSlice(const Rewrite& rewrite);

/// Rewrites the changes to lists of tensors that the exporter would lose: `+=`, and those to one
/// list at several depths of branches and loops. Returns whether it changed the graph.
bool decomposeListWrites(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
