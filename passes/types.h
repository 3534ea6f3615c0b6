#pragma once

#include "csrc/shape/inputs.h"
#include "passes/jit.h"

/// Between TorchScript's static types and facts.
namespace shapeprop {

/// All that a type proves. Sizes and dtypes on a `TensorType` prove nothing: a trace leaves those
/// of its example there.
Fact unknownOfType(const c10::Type& type);

/// `fact` if it suits `type`, else what the type alone says, as an object that may be any other.
Fact conform(const Fact& fact, const c10::Type& type);

/// Whether a value is an instance of `type`; empty if the fact does not tell.
std::optional<bool> isInstance(const Fact& fact, const c10::Type& type);

TypeSketch sketchOf(const c10::Type& type);

inline DType dtypeOf(c10::ScalarType type) { return fromTorchCode(static_cast<int64_t>(type)); }

/// Makes the types of a graph's tensors from facts. Equal expressions get one `ShapeSymbol`.
class TensorTypes {
 public:
  c10::TensorTypePtr typeOf(const TensorFact& tensor);

 private:
  std::unordered_map<Expr, c10::ShapeSymbol> symbols_;
};

}  // namespace shapeprop
