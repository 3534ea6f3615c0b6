#pragma once

#include "passes/specialize/decompose.h"
#include "passes/specialize/templates.h"

namespace shapeprop {

/// Functions in TorchScript that stand for aten operators, and take their arguments.
class Substitutes {
 public:
  struct Entry {
    /// Space-separated, each with its overload if it has one: "median.dim".
    std::string_view operators;
    /// By default, the operator's own name.
    const char* function = nullptr;
    bool (*applies)(const aten::Call&) = nullptr;
  };

  Substitutes(const char* source, std::initializer_list<Entry> entries);

  /// Nothing if none applies.
  Values operator()(const Rewrite& rewrite);

 private:
  Templates templates_;
  std::unordered_map<std::string, Entry> entries_;
};

inline bool hasAxes(const aten::Call& call) { return call.tensor(0).rank() > 0; }

/// Whether an LSTM narrows its hidden state, which ONNX's does not.
inline bool projects(const aten::Call& call) {
  const int64_t cells = call.constant("num_layers") * (call.flag("bidirectional") ? 2 : 1);
  return std::ssize(call["params"].items()) != cells * (call.flag("has_biases") ? 4 : 2);
}

// Each family has a file, and stands in for lowerings that are missing or compute something else.

/// empties.cpp: operators that would go wrong on a tensor that may be empty.
Values substituteForEmpty(const Rewrite& rewrite);
/// equivalents.cpp: arithmetic, reductions and views.
Values substituteEquivalent(const Rewrite& rewrite);
/// ranges.cpp: evenly spaced values, and windows.
Values substituteRange(const Rewrite& rewrite);
/// layers.cpp: the operators of `torch.nn.functional`.
Values substituteLayer(const Rewrite& rewrite);
/// nearest.cpp: resizing to the nearest neighbour, unless `Resize` is sure to pick the same ones.
Values substituteNearest(const Rewrite& rewrite);
/// orderings.cpp: sorting, searching and scans.
Values substituteOrdering(const Rewrite& rewrite);
/// placements.cpp: operators that put elements at computed positions.
Values substitutePlacement(const Rewrite& rewrite);
/// placements.cpp: for the opsets in which only one of the values for a position would count.
Values substituteAddingScatter(const Rewrite& rewrite);
/// packed.cpp: packed sequences, and the recurrent layers that take them.
Values substitutePacked(const Rewrite& rewrite);
/// transforms.cpp: Fourier transforms over several axes. It comes before complex tensors are split.
Values substituteTransform(const Rewrite& rewrite);

}  // namespace shapeprop
