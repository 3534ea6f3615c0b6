#pragma once

#include "csrc/shape/fact.h"

/// Arithmetic on single numbers, shared by TorchScript scalars, aten tensors and ONNX tensors.
/// Operands and results are Int, Float or Bool facts; anything else gives Unknown.
namespace shapeprop {

enum class BinaryOp : uint8_t {
  Add,
  Subtract,
  Multiply,
  TrueDivide,
  FloorDivide,
  TruncDivide,
  /// With the sign of the divisor, as Python's `%`.
  Remainder,
  /// With the sign of the dividend, as C's `%`.
  Fmod,
  Power,
  Min,
  Max,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  /// Logical on bools, bitwise on integers.
  And,
  Or,
  Xor,
};

enum class UnaryOp : uint8_t { Negate, Abs, Floor, Ceil, Trunc, Round, Sqrt, Reciprocal, Not };

bool isComparison(BinaryOp op);

/// `Int64`, `Float64` or `Bool`: the type in which TorchScript holds the number.
DType scalarType(const Fact& number);

/// Unknown if the value might not fit, or if the rounding cannot be followed.
Fact convert(const Fact& number, DType dtype);

/// The integer that a number is, if it is one.
std::optional<Expr> wholeNumber(const Fact& number);

/// Converts the operands to `dtype` and computes in it. Integer division demands a divisor
/// other than zero.
Fact compute(BinaryOp op, const Fact& a, const Fact& b, DType dtype);
Fact compute(UnaryOp op, const Fact& a, DType dtype);

/// `a if condition else b`
Fact choose(const Fact& condition, const Fact& a, const Fact& b);

/// The exact result, or else a new symbol that stands for the formula.
std::optional<Expr> toInteger(const Real& value, Rounding rounding);

}  // namespace shapeprop
