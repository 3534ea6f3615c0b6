#pragma once

#include "csrc/shape/fact.h"

namespace shapeprop::aten {

/// The settings of a convolution. Each list has a value for every spatial dim.
struct Convolution {
  Dims weight;
  Dims stride;
  /// Empty for the padding that keeps the size.
  Dims padding;
  Dims dilation;
  /// Empty unless the convolution is transposed.
  Dims outputPadding;
  Expr groups = 1;

  bool isTransposed() const { return !outputPadding.empty(); }
  Expr outputChannels() const { return isTransposed() ? weight[1] * groups : weight[0]; }

  /// The shape of the result. `input` has a batch dim.
  Dims apply(const Dims& input) const;
};

}  // namespace shapeprop::aten
