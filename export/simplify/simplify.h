#pragma once

#include "export/ir/graph.h"

/// Rewrites of a model whose facts are known. Each keeps the names of the main graph's inputs and
/// outputs, and what it computes for every input in the domain on which it runs.
namespace shapeprop::onnx_side {

/// Folds and shares size arithmetic, inlines decided branches, and drops what does nothing.
void simplify(Model& model);

/// Only inlines each `If` of which one side cannot run, and returns how many. A runtime would
/// refuse to load that side once it knows the shapes.
int inlineBrokenBranches(Model& model);

/// Takes what both sides of an `If` end with out of it, so that it branches only on what differs.
/// It needs dtypes and ranks, and leaves new values without facts.
void mergeBranchTails(Model& model);

// The last steps of the first two.

void removeDeadCode(Model& model);
/// Values from different scopes, and new ones, may have met under one name.
void makeNamesUnique(Model& model);

}  // namespace shapeprop::onnx_side
