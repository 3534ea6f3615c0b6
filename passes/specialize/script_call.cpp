#include "passes/specialize/script_call.h"

#include "csrc/shape/scalar.h"
#include "passes/rules/types.h"
#include "passes/source.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;
using c10::TypeKind;
using Kind = Fact::Kind;

bool isAboutStorage(const std::string& name) {
  static const std::set<std::string_view> kNames{
      "layout",       "device",        "pin_memory",   "memory_format", "generator",
      "cudnn_enable", "cudnn_enabled", "non_blocking", "requires_grad", "implicit"};
  return kNames.contains(name);
}

/// A number meets the operator's first tensor as it would in arithmetic.
jit::Value* asTensor(const Rewrite& rewrite, jit::Value* number, const Fact& fact) {
  const auto arguments = rewrite.call.arguments();
  const auto partner = std::ranges::find_if(arguments, &Fact::isTensor);
  const DType dtype = realOf(partner == arguments.end() ? scalarType(fact)
                                                        : aten::resultType(Facts{*partner, fact}));
  if (dtype == DType::Unknown) return nullptr;
  jit::Graph& graph = rewrite.graph();
  return insertCast(graph, graph.insertNode(graph.createNumToTensor(number))->output(), dtype);
}

/// Null if the value cannot stand for one of this type.
jit::Value* convert(const ScriptCall& call, jit::Value* value, const Fact& fact,
                    const c10::TypePtr& type) {
  jit::Graph& graph = call.rewrite.graph();
  const TypeKind kind = type->kind();
  if (kind == TypeKind::TupleType && call.partsOf) {
    return graph.insertNode(graph.createTuple(call.partsOf(value)))->output();
  }
  const auto isComplexTensor = [](const Fact& each) {
    return each.isTensor() && isComplex(each.tensor().dtype);
  };
  if (call.partsOf &&
      (isComplexTensor(fact) || std::ranges::any_of(membersOf(fact), isComplexTensor)))
    return nullptr;
  if (value->type()->isSubtypeOf(*type)) return value;
  if (kind == TypeKind::OptionalType) {
    return fact.isNone() ? graph.insertConstant({})
                         : convert(call, value, fact, type->containedType(0));
  }
  if (value->type()->kind() == TypeKind::OptionalType && !fact.isNone() &&
      !fact.is(Kind::Optional)) {
    return convert(call, graph.insertUncheckedCast(value, value->type()->containedType(0)), fact,
                   type);
  }
  if (kind == TypeKind::TensorType)
    return fact.isNumber() ? asTensor(call.rewrite, value, fact) : nullptr;
  if (kind == TypeKind::ListType) {
    if (fact.is(Kind::Int) && type->containedType(0)->kind() == TypeKind::IntType)
      return insertList(graph, {value});
    // A list of tensors may stand for one of optional tensors, since no script changes it.
    return fact.is(Kind::List) &&
                   value->type()->containedType(0)->isSubtypeOf(*type->containedType(0))
               ? value
               : nullptr;
  }
  const bool isSingle = fact.isTensor() && fact.tensor().shape == Dims();
  if (!isSingle && !fact.isNumber()) return nullptr;
  if (kind == TypeKind::FloatType) return graph.insert(op::Float, {value});
  const bool isWhole = isSingle ? isInteger(fact.tensor().dtype) : !fact.is(Kind::Float);
  if (kind == TypeKind::IntType) return isWhole ? graph.insert(op::Int, {value}) : nullptr;
  if (kind != TypeKind::NumberType) return nullptr;
  return graph.insert(isSingle && !isWhole ? op::Float : op::Int, {value});
}

std::optional<Values> bind(const ScriptCall& call, const c10::FunctionSchema& script) {
  const Rewrite& rewrite = call.rewrite;
  const std::vector<c10::Argument>& parameters = script.arguments();
  Values bound = call.leading;
  if (bound.size() > parameters.size()) return std::nullopt;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const std::string& name = rewrite.op.schema->arguments().at(i).name();
    if (isAboutStorage(name)) continue;
    if (bound.size() >= parameters.size()) {
      if (call.role == Role::Derivative || name == "dtype" || rewrite.call[i].isNone()) continue;
      return std::nullopt;
    }
    bound.push_back(
        convert(call, call.operands[i], rewrite.call[i], parameters[bound.size()].type()));
    if (bound.back() == nullptr) return std::nullopt;
  }
  while (bound.size() < parameters.size()) {
    const auto& otherwise = parameters[bound.size()].default_value();
    if (!otherwise) return std::nullopt;
    bound.push_back(rewrite.graph().insertConstant(*otherwise));
  }
  return bound;
}

}  // namespace

Values insertScriptFor(jit::Node* node, const std::string& name,
                       at::ArrayRef<jit::Value*> arguments) {
  static const c10::Symbol kRefuse = c10::Symbol::fromQualString("shapeprop::refuse");
  jit::Graph& graph = *node->owningGraph();
  jit::Node* const end = graph.insertPoint();
  jit::Node* const before = end->prev();
  Values results = insertScript(graph, name, arguments);
  const auto mark = [&](jit::Node* made) {
    if (made->kind() == kRefuse)
      made->s_(c10::Symbol::attr(kStandsFor), node->kind().toQualString());
  };
  for (jit::Node* made = before->next(); made != end; made = made->next()) {
    mark(made);
    for (jit::Block* block : made->blocks()) forEachNode(block, mark);
  }
  return results;
}

Values ScriptCall::insert() const {
  for (const std::string& name : scriptsFor(role, rewrite.call.name(), rewrite.call.overload())) {
    if (const auto arguments = bind(*this, schemaOfScript(name)))
      return insertScriptFor(rewrite.node, name, *arguments);
  }
  return {};
}

}  // namespace shapeprop
