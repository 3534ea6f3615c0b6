#pragma once

#include "csrc/shape/fact.h"

/// Sliding windows along one axis: convolution, pooling and resampling.
namespace shapeprop {

struct Window {
  Expr kernel = 1;
  Expr stride = 1;
  Expr padBefore = 0;
  Expr padAfter = 0;
  Expr dilation = 1;

  Expr extent() const { return dilation * (kernel - 1) + 1; }
};

/// The number of windows; demands at least one. In ceil mode a last partial window counts,
/// unless it starts in the padding.
Expr windowCount(Expr size, const Window& window, bool ceilMode = false);

/// The size that a transposed convolution makes. The caller demands its least value.
Expr transposedSize(Expr size, const Window& window, Expr outputPadding);

/// `floor(size * scale)`, computed in `dtype`; a fresh size where rounding could decide it.
Expr scaledSize(Expr size, const Real& scale, DType dtype);

}  // namespace shapeprop
