#include "passes/functionalize/result_layouts.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;
using Names = std::set<std::string_view>;

bool isAmong(std::string_view name, const Names& names) {
  constexpr std::string_view kAten = "aten::";
  return name.starts_with(kAten) && names.contains(name.substr(kAten.size()));
}

std::optional<Dims> shapeOf(jit::Value* value, const Findings& findings) {
  const Fact& fact = findings.of(value);
  return fact.isTensor() ? fact.tensor().shape : std::nullopt;
}

/// The fact of the operand with this name, which is None if there is no such operand.
Fact operandOf(jit::Node* node, const char* name, const Findings& findings) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  const auto position = schema == nullptr ? std::nullopt : schema->argumentIndexWithName(name);
  return position ? findings.of(node->input(*position)) : Fact::none();
}

bool preservesFormat(jit::Node* node, const Findings& findings) {
  const Fact format = operandOf(node, "memory_format", findings);
  return format.isNone() || format == Fact(Expr(static_cast<int64_t>(at::MemoryFormat::Preserve)));
}

}  // namespace

bool isElementwise(std::string_view name) {
  static const Names kNames{
      "add",     "sub",  "mul",   "div",     "floor_divide", "remainder",   "neg",    "abs",
      "relu",    "sign", "clamp", "maximum", "minimum",      "eq",          "ne",     "lt",
      "le",      "gt",   "ge",    "where",   "bitwise_not",  "logical_not", "__or__", "__and__",
      "sigmoid", "tanh", "exp",   "log",     "sqrt",         "sin",         "cos",    "silu"};
  return isAmong(name, kNames);
}

bool makesCopy(jit::Node* node, const Findings& findings) {
  if (node->kind() == op::einsum) {
    const Fact& operands = findings.at(node, 1);
    return operands.hasItems() && operands.items().size() > 1;
  }
  if (node->kind() != op::to && node->kind() != op::type_as) return false;
  if (operandOf(node, "copy", findings) == Fact::boolean(true)) return true;
  const auto dtypeOf = [&](jit::Value* value) {
    return findings.of(value).isTensor() ? findings.of(value).tensor().dtype : DType::Unknown;
  };
  const DType from = dtypeOf(node->input(0));
  const DType to = dtypeOf(node->output());
  return from != DType::Unknown && to != DType::Unknown && from != to;
}

bool isMadeContiguous(jit::Value* tensor, const Findings& findings) {
  static const Names kAlways{"sum",    "mean",   "amax",         "amin", "argmax", "argmin",
                             "all",    "any",    "cumsum",       "tril", "triu",   "masked_fill",
                             "gather", "linear", "index_select", "mm",   "bmm",    "masked_select"};
  // These give channels last for such operands.
  static const Names kBelowRankFour{"cat", "stack", "roll"};
  const auto shape = shapeOf(tensor, findings);
  if (!shape) return false;
  jit::Node* maker = tensor->node();
  const c10::Symbol kind = maker->kind();
  const std::string_view name = kind.toQualString();
  const bool reduces = (kind == op::max || kind == op::min) && maker->outputs().size() == 2;
  return reduces || isAmong(name, kAlways) ||
         (shape->size() < 4 && isAmong(name, kBelowRankFour)) ||
         (shape->size() < 3 && kind == op::matmul) ||
         (shape->size() < 2 && (kind == op::index || isElementwise(name)));
}

jit::Value* layoutSourceOf(jit::Value* tensor, const Findings& findings) {
  static const Names kLikeSelf{"clone", "zeros_like", "ones_like", "full_like", "flip", "sort"};
  jit::Node* maker = tensor->node();
  const std::string_view name = maker->kind().toQualString();
  if (isAmong(name, kLikeSelf) || (maker->kind() != op::einsum && makesCopy(maker, findings)))
    return preservesFormat(maker, findings) ? maker->input(0) : nullptr;
  const auto shape = shapeOf(tensor, findings);
  if (!shape || !isElementwise(name)) return nullptr;
  // The first operand that has dims decides, unless it is broadcast.
  for (jit::Value* operand : maker->inputs()) {
    if (!operand->type()->isSubtypeOf(*c10::OptionalType::ofTensor())) continue;
    const auto own = shapeOf(operand, findings);
    if (findings.of(operand).isNone() || (own && own->empty())) continue;
    const auto isSame = [](Expr a, Expr b) { return eq(a, b).isTrue(); };
    return own && std::ranges::equal(*own, *shape, isSame) ? operand : nullptr;
  }
  return nullptr;
}

}  // namespace shapeprop
