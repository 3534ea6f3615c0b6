#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

struct Functionalized {
  bool changed = false;
  /// The model's own tensors that were written, each with the place of a write.
  std::vector<std::pair<at::Tensor, Site>> writtenState;
};

/// strided.cpp: rewrites `as_strided`, `stride`, `is_contiguous` and `storage_offset`. It comes
/// first, because the other passes keep a tensor's elements but not its layout. Throws `ModelError`
/// where that is not proved.
bool decomposeStrided(const Analysis& analysis, OperatorCache& operators);

/// Turns `x.unsqueeze_(0)` and the like into views, after which each value keeps the shape and the
/// layout of its fact. Returns whether there were any. Throws `ModelError` if another name may see
/// it.
bool replaceInPlaceReshapes(const Analysis& analysis, OperatorCache& operators);

/// Replaces every write to a tensor, also through views and inside branches and loops, by new
/// values. It comes after `replaceInPlaceReshapes`. Throws `ModelError` if a write may be seen
/// through an alias that cannot be followed.
Functionalized functionalize(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
