#include "csrc/shape/scalar.h"
#include "passes/specialize/decompose.h"

namespace shapeprop {
namespace {

using c10::TypeKind;
namespace op = c10::aten;

std::optional<at::ScalarType> numberType(const jit::Value* value, const Findings& findings) {
  const TypeKind kind = value->type()->kind();
  if (kind == TypeKind::IntType) return at::kLong;
  if (kind == TypeKind::FloatType) return at::kDouble;
  if (kind == TypeKind::BoolType) return at::kBool;
  const DType held = kind == TypeKind::NumberType ? scalarType(findings.of(value)) : DType::Unknown;
  return held == DType::Unknown ? std::nullopt : std::optional(static_cast<at::ScalarType>(held));
}

jit::Value* cast(jit::Graph& graph, jit::Value* tensor, at::ScalarType type) {
  return graph.insert(op::to, {tensor, c10::IValue(type), false, false});
}

jit::Value* reshape(jit::Graph& graph, jit::Value* tensor, std::vector<int64_t> sizes) {
  return graph.insert(op::reshape, {tensor, c10::IValue(std::move(sizes))});
}

/// It has one dim, because the exporter computes on 0-d doubles in float32.
jit::Value* toTensor(jit::Graph& graph, jit::Value* number, at::ScalarType type) {
  if (const auto constant = jit::toIValue(number)) {
    return graph.insertConstant(at::full({1}, constant->toScalar(), type));
  }
  return cast(graph,
              reshape(graph, graph.insertNode(graph.createNumToTensor(number))->output(), {1}),
              type);
}

jit::Value* toNumber(jit::Graph& graph, jit::Value* tensor, at::ScalarType type) {
  const c10::Symbol kind = type == at::kLong ? op::Int : type == at::kDouble ? op::Float : op::Bool;
  return graph.insert(kind, {reshape(graph, cast(graph, tensor, type), {})});
}

bool isConversion(c10::Symbol kind) {
  return kind == op::Int || kind == op::Float || kind == op::Bool || kind == op::item ||
         kind == op::IntImplicit || kind == op::FloatImplicit || kind == op::ScalarImplicit;
}

Values convert(const Rewrite& rewrite, at::ScalarType type) {
  jit::Graph& graph = rewrite.graph();
  jit::Value* input = rewrite.node->input(0);
  if (const auto from = numberType(input, rewrite.findings)) {
    return {*from == type ? input : toNumber(graph, toTensor(graph, input, type), type)};
  }
  const TensorFact& tensor = rewrite.call.tensor(0);
  const bool isScalar = tensor.shape && tensor.rank() == 0;
  if (isScalar && static_cast<at::ScalarType>(tensor.dtype) == type) return {};
  return {toNumber(graph, input, type)};
}

/// The tensor operator that computes, or starts on, what a script operator does on floats.
std::optional<c10::Symbol> tensorTwin(c10::Symbol kind) {
  if (kind == prim::min || kind == prim::max) return kind == prim::min ? op::minimum : op::maximum;
  if (kind == prim::abs) return op::abs;
  if (kind == op::floordiv) return op::div;
  if (kind == op::remainder) return op::fmod;
  static const std::unordered_set<c10::Symbol> kSame{
      op::add,  op::sub,   op::mul,   op::div,   op::pow, op::fmod, op::neg,  op::sqrt, op::exp,
      op::log,  op::log2,  op::log10, op::log1p, op::sin, op::cos,  op::tanh, op::eq,   op::floor,
      op::ceil, op::round, op::ne,    op::lt,    op::le,  op::gt,   op::ge};
  return kSame.contains(kind) ? std::optional(kind) : std::nullopt;
}

}  // namespace

Values decomposeScalar(const Rewrite& rewrite) {
  jit::Node* node = rewrite.node;
  if (rewrite.call.name() == "aten::divmod" && rewrite.call.overload() == "int") {
    const std::vector<jit::NamedValue> operands{node->input(0), node->input(1)};
    return {rewrite.graph().insert(op::floordiv, operands),
            rewrite.graph().insert(op::remainder, operands)};
  }
  if (node->outputs().size() != 1 || node->inputs().empty()) return {};
  const auto type = numberType(node->output(), rewrite.findings);
  if (!type) return {};
  if (isConversion(node->kind())) return convert(rewrite, *type);

  const auto twin = tensorTwin(node->kind());
  bool floating = type == at::kDouble;
  for (const jit::Value* input : node->inputs()) {
    const auto inputType = numberType(input, rewrite.findings);
    if (!twin || !inputType) return {};
    floating |= inputType == at::kDouble;
  }
  if (!floating) return {};
  // In double, as TorchScript computes: float32 would round `int(n * 0.3)` differently.
  jit::Graph& graph = rewrite.graph();
  std::vector<jit::NamedValue> operands;
  for (jit::Value* input : node->inputs())
    operands.emplace_back(toTensor(graph, input, at::kDouble));
  jit::Value* result = graph.insert(*twin, operands);
  // These two round otherwise than the operators on tensors do.
  if (node->kind() == op::floordiv) result = graph.insert(op::floor, {result});
  if (node->kind() == op::remainder)
    result = graph.insert(op::fmod, {graph.insert(op::add, {result, operands[1]}), operands[1]});
  return {toNumber(graph, result, *type)};
}

}  // namespace shapeprop
