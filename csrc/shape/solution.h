#pragma once

#include "csrc/shape/requirements.h"

/// Exact answers to conditions on one symbol, by enumerating up to where they repeat.
namespace shapeprop {

struct Solution {
  /// Bounds and residues. Where the assumptions hold, they hold just where the constraints do.
  std::vector<Requirement> requirements;
  /// As much of them as the simplifier can use.
  Cond knowledge;
  std::optional<int64_t> onlyValue;
};

/// The constraints and assumptions mention only `symbol`, and its pool assumes nothing. Empty if
/// the values that they accept have no short description.
std::optional<Solution> solve(Expr symbol, const std::vector<Constraint>& constraints,
                              const std::vector<Cond>& assumptions);

/// Whether `a` and `b` are proved to agree wherever `given` holds. All mention only `symbol`.
bool agree(Expr symbol, const Cond& a, const Cond& b, const std::vector<Cond>& given);

}  // namespace shapeprop
