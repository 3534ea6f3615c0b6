#pragma once

#include "export/lower/emitter.h"

namespace shapeprop::onnx_side {

/// The first opset that has `Attention`, `RMSNormalization` and `RotaryEmbedding`.
constexpr int64_t kHasTransformerOperators = 23;

/// The same value, from `RMSNormalization` or `RotaryEmbedding` if the opset has them and the nodes
/// that led to it are proved to spell one out.
Tensor fused(const Tensor& result);

}  // namespace shapeprop::onnx_side
