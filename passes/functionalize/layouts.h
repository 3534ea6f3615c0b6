#pragma once

#include "passes/analysis.h"

/// What the layout of a tensor decides. Where the layout is not known, a condition holds fresh
/// symbols, so that it can be neither decided nor built. No tensor may be reshaped in place.
namespace shapeprop {

inline constexpr const char* kUnknownLayout =
    "the layout of its operand does not follow from contiguous inputs; call .contiguous() on it, "
    "or .clone(memory_format=torch.contiguous_format)";

/// Whether the operator gives a view if the layout allows, and else a copy.
bool viewsOrCopies(c10::Symbol kind);

/// Whether its result has the elements of its operand, in the same order.
bool keepsOrder(c10::Symbol kind);

/// Whether it gives a view only of a tensor that has no gap and repeats no element.
bool viewsOnlyDense(c10::Symbol kind);

/// When a node that `viewsOrCopies` gives a view. It says nothing of an empty tensor.
Cond givesView(jit::Node* node, const Findings& findings);

/// When the tensor, unless it is empty, is contiguous in the `memory_format` with this code.
Cond isContiguous(jit::Value* tensor, const Fact& format, const Findings& findings);

/// Whether the node makes a view in which one element of its operand may occur twice.
bool mayRepeatElements(jit::Node* node, const Findings& findings);

}  // namespace shapeprop
