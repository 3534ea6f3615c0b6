#pragma once

#include "export/lower/table.h"

/// Arithmetic that tensors and TorchScript's numbers share.
namespace shapeprop::onnx_side {

/// Division that rounds down, and its remainder, as torch computes them.
Tensor floorDivide(const Tensor& a, const Tensor& b);
Tensor remainder(const Tensor& a, const Tensor& b);
/// C's `fmod`.
Tensor truncatedRemainder(const Tensor& a, const Tensor& b);
Tensor truncate(const Tensor& x);

/// The dtype in which the first two arguments are compared, or combined.
DType commonType(const Operation& op);
/// Of the first two arguments, by an ONNX operator such as `Less`.
Lowering comparison(std::string_view op, bool negated = false);
/// Logical on bools, and bitwise on integers: "And", "Or" or "Xor".
Lowering bitwise(std::string_view op);

/// An ONNX operator on the first argument, or the first two, in the dtype of the result.
Lowering unary(std::string_view op);
Lowering binary(std::string_view op);

}  // namespace shapeprop::onnx_side
