#include "passes/state/size_ratios.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

constexpr int64_t kMaxStride = 1024;
constexpr int64_t kMaxPadding = 256;

/// An operand of the operator that made `value`, if that is of this kind.
jit::Value* operandOf(jit::Value* value, c10::Symbol kind, size_t position = 0) {
  const bool matches = value != nullptr && value->node()->kind() == kind;
  return matches ? value->node()->input(position) : nullptr;
}

/// Of an int, or of a float that is one.
std::optional<Expr> wholeNumber(jit::Value* value, const Findings& findings) {
  if (jit::Value* converted = operandOf(value, op::Float)) value = converted;
  if (value == nullptr) return std::nullopt;
  const Fact& fact = findings.of(value);
  if (fact.is(Fact::Kind::Int)) return fact.integer().simplified();
  if (!fact.is(Fact::Kind::Float)) return std::nullopt;
  const auto below = fact.real().rounded(Rounding::Floor);
  return below == fact.real().rounded(Rounding::Ceil) ? below : std::nullopt;
}

/// The analysis makes a new symbol of `int(ceil(n / 32.0) * 32.0)` if `n` may be too large for a
/// float to hold. This puts the integer arithmetic in its place.
Expr withPaddingSpelledOut(Expr size, jit::Graph& graph, const Findings& findings) {
  forEachNode(graph.block(), [&](jit::Node* node) {
    if (node->kind() != op::Int) return;
    jit::Value* quotient = operandOf(operandOf(node->input(0), op::mul), op::ceil);
    const auto padded = wholeNumber(node->output(), findings);
    const auto unpadded = wholeNumber(operandOf(quotient, op::div), findings);
    const auto step = wholeNumber(operandOf(quotient, op::div, 1), findings);
    if (padded && padded->isSymbol() && unpadded && step && step->constant() > 0 &&
        step == wholeNumber(operandOf(node->input(0), op::mul, 1), findings)) {
      size = substitute(size, *padded, ceilDiv(*unpadded, *step) * *step);
    }
  });
  return size;
}

}  // namespace

bool isLogOfStride(jit::Value* value, const Findings& findings) {
  jit::Value* ratio = operandOf(operandOf(operandOf(value, op::round), op::log2), op::tensor);
  const auto part = wholeNumber(operandOf(ratio, op::div, 0), findings);
  const auto whole = wholeNumber(operandOf(ratio, op::div, 1), findings);
  // Any two sizes that are always small would pass for padding.
  if (!part || !whole || whole->bounds().hi < 4 * kMaxPadding) return false;
  const Expr cells = withPaddingSpelledOut(*part, *value->owningGraph(), findings);
  const Expr extent = withPaddingSpelledOut(*whole, *value->owningGraph(), findings);
  for (int64_t stride = 1; stride <= kMaxStride; stride *= 2) {
    const Expr padding = cells * stride - extent;
    if (le(padding, kMaxPadding).isTrue() && ge(padding, -kMaxPadding).isTrue()) return true;
  }
  return false;
}

}  // namespace shapeprop
