#pragma once

#include "passes/analysis.h"

/// How torch's CPU kernels lay out a new tensor, where its fact does not say.
namespace shapeprop {

/// Whether the operator, named as "aten::add", computes each element from those at its place. In
/// place, it raises for a target that was expanded.
bool isElementwise(std::string_view name);

/// Whether an operator that may return an alias of its operand certainly does not here.
bool makesCopy(jit::Node* node, const Findings& findings);

/// Whether the tensor is new, and contiguous whatever the layout of the operands.
bool isMadeContiguous(jit::Value* tensor, const Findings& findings);

/// If the tensor is new, has no gaps, and has its dims in memory in the same order as an operand of
/// its shape: that operand. This holds only if no element of the operand is repeated. Else null.
jit::Value* layoutSourceOf(jit::Value* tensor, const Findings& findings);

}  // namespace shapeprop
