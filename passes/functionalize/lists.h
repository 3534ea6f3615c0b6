#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

/// Lists that are still changed at run time. In ONNX a list of tensors is a sequence, a list of
/// numbers is a vector, and either is a value with one name.
namespace shapeprop {

/// Whether the node changes the list that is its first operand.
bool changesList(jit::Node* node, OperatorCache& operators);

/// Spells `reverse`, `extend` and `+=` on lists of tensors as loops. Returns whether it found any.
bool decomposeListWrites(jit::Graph& graph);

/// Makes each block change only lists of its own, which it takes and yields. Returns whether it
/// changed the graph. Throws `ModelError` for a change that may be seen under another name.
bool localizeListWrites(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
