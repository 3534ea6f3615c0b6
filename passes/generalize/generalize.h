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
  /// The constraints allow another reading too.
  bool isGuess = false;
};

/// An input size that keeps its traced value. The new graph raises an error at any other.
struct FixedSize {
  std::string name;
  int64_t size = 0;
  std::string reason;
  /// A weight allows no other size. Else the trace does not tell what other sizes would change.
  bool isInherent = false;

  /// With the cure, if there is one.
  std::string str() const;
};

struct Generalized {
  /// Of the new graph. It proves that only the `fixed` sizes are pinned.
  Analysis analysis;
  std::vector<FreedLiteral> rewrites;
  std::vector<FixedSize> fixed;
  /// Numbers that stay though they could be sizes, and gaps in the proof.
  std::vector<std::string> warnings;
};

/// The same model, traced at other sizes.
struct OtherTrace {
  Program program;
  Sizes sizes;
};

/// Rewrites, in `program`'s graph, the sizes that a trace at the `traced` sizes left as literals.
/// This recovers intent and is no proof of it, but the results at the traced sizes stay the same.
/// Throws `ModelError` if no reading agrees with the `others`.
Generalized generalize(const Program& program, const Request& request, const Sizes& traced,
                       const std::vector<OtherTrace>& others = {});

}  // namespace shapeprop
