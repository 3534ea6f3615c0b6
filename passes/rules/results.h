#pragma once

#include "passes/rules/types.h"

/// Builds a rule from its parts: a dtype, a shape and a layout. They are found apart, so a shape
/// that is undecidable does not cost the dtype.
namespace shapeprop::aten {

/// What is certain about where a result's elements lie.
enum class Memory : uint8_t {
  Unknown,
  /// A new dense tensor, which has default strides if all the operands do.
  LikeOperands,
  /// The same, from a kernel that may have reserved more storage than the result needs.
  LikeOperandsInBuffer,
  /// A new tensor with default strides.
  Packed,
};

Layout layoutOf(Memory memory, const Call& call);

using ShapeRule = Dims (*)(const Call&);
using Shapes = std::vector<Dims>;
using ShapesRule = Shapes (*)(const Call&);

/// One tensor.
Rule returns(TypeRule type, ShapeRule shape, Memory memory = Memory::Unknown);
/// A tensor of each type, all of one shape.
Rule returnsAlike(std::vector<TypeRule> types, ShapeRule shape);
/// A tensor of each type, each with a shape of its own. Those past the last shape have none.
Rule returnsEach(std::vector<TypeRule> types, ShapesRule shapes);
/// A tensor of self's shape, from an operator that demands nothing of it.
Rule likeSelf(TypeRule type, Memory memory = Memory::Unknown);
/// For a rule that builds its tensor itself: `type` is what remains if that is undecidable.
Rule typed(TypeRule type, TensorFact (*rule)(const Call&));

inline Dims selfShape(const Call& call) { return call.dims(0); }
inline Dims scalarShape(const Call& /*call*/) { return {}; }

}  // namespace shapeprop::aten
