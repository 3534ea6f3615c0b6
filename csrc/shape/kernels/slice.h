#pragma once

#include "csrc/shape/fact.h"

/// Kernels that take part of one axis.
namespace shapeprop {

struct Slice {
  /// The first index. Only meaningful if the slice is not empty.
  Expr start;
  Expr length;
};

/// Python's `[start:end:step]` on an axis of `size`, with its clamping. The step's sign must be
/// known.
Slice slice(Expr size, std::optional<Expr> start, std::optional<Expr> end, Expr step = 1);

/// Counts a negative index from the end, and demands that it is in range.
Expr wrapIndex(Expr index, Expr size);

/// Demands that every element of `indices` that is known lies from `least` up to below `size`.
void demandIndicesWithin(const TensorFact& indices, Expr least, Expr size);

/// The length of `range(start, end, step)`.
Expr rangeLength(Expr start, Expr end, Expr step);

/// The lengths of pieces of `each`, the last of which may be shorter: a list of ints.
ListFact splitEvenly(Expr size, Expr each, Expr count);

}  // namespace shapeprop
