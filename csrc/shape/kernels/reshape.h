#pragma once

#include "csrc/shape/fact.h"

namespace shapeprop {

enum class ZeroMeans : uint8_t {
  Zero,
  /// The input's dim at that position, as in ONNX `Reshape` without `allowzero`.
  CopyDim,
};

/// Solves a -1, also one that is only possible, and demands equal numbers of elements. `from` is
/// empty if the input's rank is unknown.
Dims reshape(const std::optional<Dims>& from, Dims target, ZeroMeans zero = ZeroMeans::Zero);

/// Merges the axes from `first` to `last`, inclusive.
Dims flatten(const Dims& dims, int64_t first, int64_t last);

/// The strides of a new tensor.
Dims defaultStrides(const Dims& dims);

/// The strides that the layout proves. They are true of every tensor that is not empty.
std::optional<Dims> stridesOf(const TensorFact& tensor);

}  // namespace shapeprop
