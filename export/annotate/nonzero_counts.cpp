#include "export/annotate/nonzero_counts.h"

#include <algorithm>
#include <array>

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop::onnx_side {
namespace {

constexpr std::array<std::string_view, 9> kFollowed{
    "Cast", "Expand", "Flatten", "Identity", "Not", "Reshape", "Squeeze", "Transpose", "Unsqueeze"};

/// How often broadcasting repeats each element.
std::optional<Expr> repeats(const Dims& from, const Dims& to) {
  if (from.size() > to.size()) return std::nullopt;
  const Dims padded = Dims(to.size() - from.size(), 1) + from;
  Expr times = 1;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (eq(padded[axis], to[axis]).isTrue()) continue;
    if (padded[axis].constant() != 1) return std::nullopt;
    times = times * to[axis];
  }
  return times;
}

/// A result has `offset + scale*n` elements that are not zero where the operand has `n`.
struct Link {
  Expr scale = 1;
  Expr offset = 0;
};

std::optional<Link> linkOf(const GraphNode& node, const Fact& operand, const TensorFact& result) {
  if (!operand.isTensor() || !operand.tensor().shape) return std::nullopt;
  if (node.op == "Not") return Link{-1, product(result.dims())};
  if (node.op == "Expand") {
    const auto times = repeats(operand.tensor().dims(), result.dims());
    return times ? std::optional(Link{*times}) : std::nullopt;
  }
  const DType from = operand.tensor().dtype;
  const bool keepsZeros =
      node.op != "Cast" || (isInteger(from) && result.dtype == DType::Bool) ||
      (from == DType::Bool &&
       (result.dtype == from || isInteger(result.dtype) || result.dtype == DType::Float32));
  return keepsZeros ? std::optional(Link()) : std::nullopt;
}

}  // namespace

void NonzeroCounts::note(const GraphNode& node) {
  const auto isIt = [&](std::string_view op) { return node.is(op); };
  if (node.inputs.empty() || node.inputs[0] == kAbsent || node.outputs.empty()) return;
  if (std::ranges::any_of(kFollowed, isIt)) producers_[node.outputs[0]] = &node;
}

Expr NonzeroCounts::of(ValueId value) {
  Link whole;
  while (!counts_.contains(value)) {
    const TensorFact& tensor = model_[value].fact.tensor();
    const auto found = producers_.find(value);
    const GraphNode* node = found != producers_.end() ? found->second : nullptr;
    const auto link =
        node != nullptr ? linkOf(*node, model_[node->inputs[0]].fact, tensor) : std::nullopt;
    if (link) {
      whole = {whole.scale * link->scale, whole.offset + whole.scale * link->offset};
      value = node->inputs[0];
    } else {
      counts_[value] = freshSize(product(tensor.dims()));
      counted_.push_back(value);
    }
  }
  return whole.offset + whole.scale * counts_.at(value);
}

NonzeroCounts::Scope::~Scope() {
  for (; owner_.counted_.size() > size_; owner_.counted_.pop_back()) {
    owner_.counts_.erase(owner_.counted_.back());
  }
}

}  // namespace shapeprop::onnx_side
