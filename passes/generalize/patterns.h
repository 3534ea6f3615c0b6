#pragma once

#include "passes/jit.h"

namespace shapeprop {

/// A way to compute a tensor constant at any size.
struct Pattern {
  /// "a band", for the list of rewrites.
  std::string name;
  /// Takes the tensor's dims as a list, and then `tables`.
  std::shared_ptr<jit::Graph> graph;
  std::vector<at::Tensor> tables;
};

/// A pattern that gives each of `tensors`, which are one constant in each trace, from its dims.
/// Only the axes that are `growing` change with the inputs.
std::optional<Pattern> patternOf(const std::vector<at::Tensor>& tensors,
                                 const std::vector<bool>& growing);

}  // namespace shapeprop
