#pragma once

#include "export/lower/emitter.h"

/// Lowerings are written once, for `Emitter::kOpset` and for any dtype. The legalizer adapts each
/// node as it is emitted, to the model's opset and to what ONNX and ONNX Runtime can compute in.
namespace shapeprop::onnx_side {

/// Emits the draft, or nodes that compute the same. Throws `Refusal`, which names the opset that
/// would do, if there are none.
Tensors legalize(Emitter& emit, Draft draft);

/// opsets.cpp: changes the draft to the form that it has in the model's opset, or else emits other
/// nodes in its place and returns their results.
std::optional<Tensors> adaptToOpset(Emitter& emit, Draft& draft);

}  // namespace shapeprop::onnx_side
