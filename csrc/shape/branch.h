#pragma once

#include "csrc/shape/constraint.h"
#include "csrc/shape/heap.h"

namespace shapeprop {

/// What walking one block under an assumption gave. Nothing of it is left in the `SymbolMap`.
struct Outcome {
  /// Empty if the block fails for every input that reaches it.
  std::optional<Facts> results;
  std::vector<Constraint> constraints;
  Heap::Writes writes;
  /// Why and where it fails, if it does.
  std::string failure;
  Site failureSite;

  /// The assumption and the constraints: all that holds once the block has run.
  Cond knowledge;
};

Outcome walkAssuming(const Cond& assumption, const std::function<Facts()>& block);

/// Each of `objects` as the block left it. One that it did not write may hold others that it did.
Heap::Writes statesAfter(const Outcome& outcome, Heap::Writes objects);

/// The results of a conditional. A decided one walks one side only. If a side always fails, the
/// other side's condition becomes a constraint.
Facts walkBranches(const Cond& condition, const std::function<Facts()>& whenTrue,
                   const std::function<Facts()>& whenFalse);

/// Bounds of `expr` where `knowledge` holds.
Range boundsUnder(const Cond& knowledge, Expr expr);

}  // namespace shapeprop
