#pragma once

#include "csrc/shape/requirements.h"

namespace shapeprop::onnx_side {

/// A spread of input sizes that meet the constraints of the current `SymbolMap`: small and large,
/// equal and distinct, odd and even. A fault is reported only if one of them shows it.
class Witnesses {
 public:
  /// The first for which `test` holds, or null. The map's constraints must not change between
  /// calls.
  const Sizes* find(const std::function<bool(const Valuation&)>& test);

 private:
  std::optional<std::vector<Sizes>> samples_;
};

/// Whether both have a value, and not the same.
bool differAt(Expr a, Expr b, const Valuation& valuation);

/// "B=2, T=7"
std::string describeSizes(const Sizes& sizes);

}  // namespace shapeprop::onnx_side
