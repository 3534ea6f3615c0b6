#pragma once

#include "passes/operators.h"
#include "passes/specialize/builder.h"

namespace shapeprop {

struct Folded {
  /// A loop was unrolled, so another analysis will know more.
  bool unrolled = false;
  /// The conditionals of which a side that computes tensors was removed.
  std::vector<Site> removedBranches;
};

/// Whether a call on the CPU returns its very operand.
bool returnsOperand(const aten::Call& call, const Fact& result);

/// Rewrites the analysed graph with what is proved: numbers and objects are taken from where they
/// first arise, containers are rebuilt where they are read, decided branches are inlined and short
/// loops unrolled. What that leaves unused is for `removeDeadCode`.
///
/// For export it also drops asserts, warnings and operators that return their operand.
Folded fold(const Analysis& analysis, Builder& builder, OperatorCache& operators);

}  // namespace shapeprop
