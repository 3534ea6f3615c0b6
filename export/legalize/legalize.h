#pragma once

#include <algorithm>

#include "export/lower/emitter.h"

/// Lowerings are written once, for `Emitter::kOpset` and for any dtype. The legalizer adapts each
/// node as it is emitted, to the model's opset and to what ONNX and ONNX Runtime can compute in.
namespace shapeprop::onnx_side {

/// Emits the draft, or nodes that compute the same. Throws `Refusal`, which names the opset that
/// would do, if there are none.
Tensors legalize(Emitter& emit, Draft draft);

using Substitute = std::optional<Tensors>;

struct Adapter {
  std::string_view ops;
  /// It applies below this opset.
  int64_t until;
  /// Changes the draft to the form that it has in the model's opset, or else emits other nodes in
  /// its place and returns their results.
  Substitute (*adapt)(Emitter&, Draft&);
};

/// Enters its adapters when it is constructed.
struct Adapters {
  Adapters(std::initializer_list<Adapter> entries);
};

/// Throws `Refusal`.
[[noreturn]] void needs(int64_t opset, const Draft& draft);

/// kernels.cpp: for a node that ONNX Runtime lacks or gets wrong, changes its operands or emits
/// other nodes in its place.
std::optional<Tensors> avoidFaultyKernel(Emitter& emit, Draft& draft);

/// float64.cpp: the same for a function that it lacks in float64. Absent for any other node.
Tensor spellOutInFloat64(const Draft& draft);

/// faulty_fusions.cpp: changes the operands of a node that ONNX Runtime would fuse wrongly.
void avoidFaultyFusion(Draft& draft);

/// einsum.cpp: the same by matrix products, for an opset that has no `Einsum`.
Tensor multiplyOut(std::string_view equation, const Tensors& operands);

template <typename Value>
Value settingOf(const Draft& draft, std::string_view name, Value otherwise) {
  const auto found = std::ranges::find(draft.settings, name, &Setting::name);
  return found == draft.settings.end() ? otherwise : std::get<Value>(found->data);
}

inline Tensor operandOf(const Draft& draft, size_t position) {
  return position < draft.inputs.size() ? draft.inputs[position] : Tensor();
}

}  // namespace shapeprop::onnx_side
