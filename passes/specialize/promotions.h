#pragma once

#include "passes/specialize/decompose.h"

/// Conversions that torch makes by itself, and ONNX does not.
namespace shapeprop {

/// Repeats the operator with its first operand in the type of its result.
Values inResultType(const Rewrite& rewrite);
/// ONNX's functions of real numbers take no integers.
Values onFloats(const Rewrite& rewrite);
/// ONNX neither adds nor orders bools.
Values onIntegers(const Rewrite& rewrite);
/// The exporter computes on 0-d doubles in float32.
Values onDoubleVectors(const Rewrite& rewrite);
/// For arithmetic on bools, or on integers and a float: the exporter drops `* 1` and `+ 0`, and the
/// change of type with them.
Values onPromoted(const Rewrite& rewrite);

}  // namespace shapeprop
