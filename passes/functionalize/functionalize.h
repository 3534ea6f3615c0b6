#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

struct Functionalized {
  bool changed = false;
  /// The model's own tensors that were written, each with the place of a write.
  std::vector<std::pair<at::Tensor, Site>> writtenState;
  /// Says so if the storage model was needed, since that is slow.
  std::optional<std::string> warning;
};

/// strided.cpp: rewrites `as_strided`, `stride`, `is_contiguous` and `storage_offset`. It comes
/// first, because the other passes keep a tensor's elements but not its layout. Throws `ModelError`
/// where that is not proved, but leaves such an `is_contiguous` for `functionalize`. An
/// `as_strided` stays a view, of a vector.
bool decomposeStrided(const Analysis& analysis, OperatorCache& operators);

/// strided.cpp: turns those views into gathers, once nothing is written. Returns whether it found
/// any.
bool gatherStrided(const Analysis& analysis);

/// Turns `x.unsqueeze_(0)` and the like into views, after which each value keeps the shape and the
/// layout of its fact. Returns whether there were any. Throws `ModelError` if another name may see
/// it.
bool replaceInPlaceReshapes(const Analysis& analysis, OperatorCache& operators);

/// Replaces every write to a tensor, also through views and inside branches and loops, by new
/// values. It comes after `replaceInPlaceReshapes`. Aliases that cannot be followed go to the
/// storage model. Throws `ModelError` if that cannot hold them either.
Functionalized functionalize(const Analysis& analysis, OperatorCache& operators);

}  // namespace shapeprop
