#include "export/lower/provenance.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "csrc/shape/defaults.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/scalar.h"

namespace shapeprop::onnx_side {
namespace {

bool isLearnedLayer(std::string_view op) {
  static const std::set<std::string_view> kNames{"Conv", "ConvTranspose", "MatMul", "Gemm",
                                                 "LSTM", "GRU",           "Einsum", "Attention"};
  return kNames.contains(op) || op.ends_with("Normalization");
}

}  // namespace

std::optional<double> numberIn(const Tensor& x) {
  const Fact number = convert(soleElement(x.fact()), DType::Float64);
  return number.is(Fact::Kind::Float) ? number.real().constant() : std::nullopt;
}

bool carriesRawValues(const Tensor& x) {
  Emitter& emit = x.emitter();
  const Model& model = emit.model();
  std::vector<ValueId> pending{x.id()};
  std::unordered_set<ValueId> seen{kAbsent};
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second || !model[id].fact.isTensor()) continue;
    const Tensor value(emit, id);
    if (!isFloating(value.dtype())) continue;
    const GraphNode* node = emit.producer(value);
    if (std::ranges::count(model.main().inputs, id) > 0 || (node != nullptr && node->is("Log")) ||
        !std::isfinite(numberIn(value).value_or(0))) {
      return true;
    }
    if (node != nullptr && !isLearnedLayer(node->op))
      std::ranges::copy(node->inputs, std::back_inserter(pending));
  }
  return false;
}

bool mayBeZero(Expr size) {
  if (ge(size, 1).isTrue()) return false;
  const AssumedDefaults defaults;
  return !ge(size, 1).isTrue();
}

}  // namespace shapeprop::onnx_side
