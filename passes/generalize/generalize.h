#pragma once

#include "csrc/shape/requirements.h"
#include "passes/analysis.h"
#include "passes/modules.h"

namespace shapeprop {

/// One argument whose literals became expressions of the input sizes.
struct FreedLiteral {
  Site site;
  /// "[5,11,64]" and "[B,T,64]"
  std::string before;
  std::string after;
};

struct Generalized {
  /// Of the new graph. It proves that no size is pinned any longer.
  Analysis analysis;
  std::vector<FreedLiteral> rewrites;
  /// Numbers that stay though they could be sizes, and gaps in the proof.
  std::vector<std::string> warnings;
};

/// Rewrites, in `program`'s graph, the sizes that a trace at the `traced` sizes left as literals.
/// This recovers intent and is no proof of it, but the results at the traced sizes stay the same.
/// Throws `ModelError` where two equally simple readings fit, or none does.
Generalized generalize(const Program& program, const Request& request, const Sizes& traced);

}  // namespace shapeprop
