#pragma once

#include "passes/jit.h"
#include "passes/rules/call.h"

namespace shapeprop {

/// What the passes ask of the back end that a graph is on its way to.
class BackEnd {
 public:
  virtual ~BackEnd() = default;

  /// Whether it would rather have other operators in the place of this call.
  virtual bool wantsDecomposition(aten::Operands operands, const aten::Call& call,
                                  const Fact& result) const = 0;
  /// Whether the user gave the node a lowering. No pass may then replace it.
  virtual bool isLoweredByUser(jit::Node* node) = 0;
  /// What that lowering shows of the results. Empty if it cannot be run on these arguments.
  virtual std::optional<Facts> resultsOf(jit::Node* node, const Facts& arguments) = 0;
};

}  // namespace shapeprop
