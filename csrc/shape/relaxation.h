#pragma once

#include "csrc/shape/inputs.h"
#include "csrc/shape/requirements.h"

namespace shapeprop {

/// Finds the inputs nearest to some that a model rejects, by analysing it with their numbers freed.
class Relaxation {
 public:
  /// Puts a new symbol of the current map in place of each constant dim.
  void relax(std::vector<BoundInput>& inputs);

  /// What the finished analysis of the relaxed `inputs` suggests; empty if nothing. Without the
  /// user's domain, that is what the model demands of the user's own symbols.
  std::string advice(const std::vector<BoundInput>& inputs, bool keptDomain) const;

 private:
  Sizes given_;
};

}  // namespace shapeprop
