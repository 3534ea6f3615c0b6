#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

struct Functionalized {
  bool changed = false;
  /// The model's own tensors that were written, each with the place of a write.
  std::vector<std::pair<at::Tensor, Site>> writtenState;
  std::vector<std::string> warnings;
};

/// Replaces every write to a tensor, also through views and inside branches and loops, by new
/// values. Throws `ModelError` if a write may be seen through an alias that cannot be followed.
Functionalized functionalize(const Analysis& analysis, OperatorTable& operators);

}  // namespace shapeprop
