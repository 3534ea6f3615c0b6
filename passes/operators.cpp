#include "passes/operators.h"

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "passes/aliasing.h"
#include "passes/fallbacks.h"

namespace shapeprop {
namespace {

using aten::Operands;
using c10::TypeKind;
using Form = Operator::Form;

bool isTensorType(const c10::Argument& argument) {
  return argument.type()->kind() == TypeKind::TensorType;
}

Operands operandsOf(const jit::Operator& op) {
  const c10::FunctionSchema& schema = op.schema();
  if (op.isC10Op()) return Operands::Tensors;
  const auto& arguments = schema.arguments();
  const bool returnsTensor = std::ranges::any_of(schema.returns(), isTensorType);
  // `list.index(tensor)` and `dict[tensor]` are operators of the container.
  if (!arguments.empty() &&
      (arguments[0].type()->kind() == TypeKind::DictType ||
       (arguments[0].type()->kind() == TypeKind::ListType && !returnsTensor))) {
    return Operands::Script;
  }
  return returnsTensor || std::ranges::any_of(arguments, isTensorType) ? Operands::Tensors
                                                                       : Operands::Script;
}

bool writes(const c10::AliasInfo* info) {
  return info != nullptr &&
         (info->isWrite() || std::ranges::any_of(info->containedTypes(), &c10::AliasInfo::isWrite));
}

std::vector<size_t> aliasedArguments(const c10::FunctionSchema& schema,
                                     const c10::Argument& result) {
  const bool unannotated = aliasesUnannotated(schema.name());
  const c10::AliasInfo* returned = result.alias_info();
  std::vector<size_t> positions;
  if (returned == nullptr && !unannotated) return positions;
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    const c10::AliasInfo* given = schema.arguments()[i].alias_info();
    const auto shared = [&](c10::Symbol set) { return returned->beforeSets().contains(set); };
    const bool annotated =
        given != nullptr && returned != nullptr &&
        (result.type()->kind() == TypeKind::ListType || returned->isWildcardBefore() ||
         std::ranges::any_of(given->beforeSets(), shared));
    if (annotated || (unannotated && (i == 0 || schema.name() == "aten::einsum" ||
                                      schema.name() == "aten::histogramdd")))
      positions.push_back(i);
  }
  return positions;
}

Operator describe(const jit::Operator& found) {
  const c10::FunctionSchema& schema = found.schema();
  Operator op;
  op.schema = &schema;
  op.operands = operandsOf(found);
  op.signature = {schema.name(), schema.overload_name(), {}};
  op.opaque = found.aliasAnalysisKind() == c10::AliasAnalysisKind::CONSERVATIVE &&
              !schema.name().starts_with("aten::") && !schema.name().starts_with("quantized::");
  op.newViews = makesNewView(schema.name());
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    if (writes(argument.alias_info())) op.writes.push_back(i);
    if (argument.is_out()) {
      op.form = Form::Out;
    } else {
      op.signature.arguments.push_back(argument.name());
    }
  }
  for (const auto& result : schema.returns())
    op.aliases.push_back(aliasedArguments(schema, result));

  op.rule = aten::findRule(op.operands, schema.name(), schema.overload_name());
  if (op.operands == Operands::Tensors && op.form != Form::Out && !op.writes.empty() &&
      op.writes.front() == 0 && schema.name().ends_with('_') &&
      isTensorType(schema.arguments()[0])) {
    op.form = changesShapeInPlace(schema.name()) ? Form::ReshapesInPlace : Form::InPlace;
    if (!op.rule) {
      op.signature.name = functionalName(schema.name());
      op.rule = aten::findRule(op.operands, op.signature.name, schema.overload_name());
    }
  }
  if (!op.rule && found.isC10Op()) {
    op.rule = metaRule(schema);
    op.onlyFallsBack = true;
  } else if (runsOnConstants(found)) {
    op.onlyFallsBack = !op.rule;
    op.rule = constantRule(found, std::move(op.rule));
  }
  return op;
}

std::optional<int64_t> unpackedLength(const jit::Node* node) {
  const jit::Node* next = node->next();
  const bool unpacked = next->kind() == prim::ListUnpack && next->input()->node() == node &&
                        node->outputs().size() == 1 && node->output()->uses().size() == 1;
  return unpacked ? std::optional<int64_t>(next->outputs().size()) : std::nullopt;
}

/// Appends what decides whether a schema's argument matches. False for a type that is too rich.
bool appendTypeKey(const c10::Type& type, std::string& key) {
  key += static_cast<char>(type.kind());
  switch (type.kind()) {
    case TypeKind::ListType:
    case TypeKind::OptionalType:
      return appendTypeKey(*type.containedType(0), key);
    case TypeKind::TensorType:
    case TypeKind::IntType:
    case TypeKind::FloatType:
    case TypeKind::BoolType:
    case TypeKind::NumberType:
    case TypeKind::StringType:
    case TypeKind::NoneType:
    case TypeKind::DeviceObjType:
      return true;
    default:
      return false;
  }
}

template <typename Visit>
void forEachTensor(const Fact& fact, const Visit& visit) {
  if (fact.isTensor() || fact.isUnknown()) {
    visit(fact);
    return;
  }
  mapChildren(fact, [&](const Fact& child) {
    forEachTensor(child, visit);
    return child;
  });
}

Fact withoutIdentities(const Fact& fact) {
  return (fact.isTensor() ? fact : mapChildren(fact, withoutIdentities)).withId(0);
}

void linkAliases(const Operator& op, const Fact& result, const Fact& argument) {
  forEachTensor(result, [&](const Fact& made) {
    forEachTensor(argument, [&](const Fact& given) {
      if (made.isUnknown() || given.isUnknown()) {
        currentHeap().escape(made.isUnknown() ? given : made);
      } else if (op.newViews) {
        currentHeap().mayShareStorage(made.id(), given.id());
      } else {
        currentHeap().mayBeSame(made.id(), given.id());
      }
    });
  });
}

/// Stores `computed` in the tensor `target`, as an in-place or `out=` form does.
void writeInto(const Fact& target, const Fact& computed, Form form) {
  if (!target.isTensor()) {
    currentHeap().clobber(target);
    return;
  }
  const TensorFact& before = target.tensor();
  TensorFact after =
      computed.isTensor() ? converted(computed.tensor(), before.dtype) : TensorFact();
  after.dtype = before.dtype;
  if (form == Form::InPlace && before.shape && after.shape) {
    unifyShapes(*before.shape, *after.shape, "the sizes of a tensor and of its in-place result");
  } else if (form == Form::InPlace) {
    after = {};
  }
  if (form == Form::ReshapesInPlace && computed.isTensor()) after.layout = computed.tensor().layout;
  if (form == Form::ReshapesInPlace ||
      (form == Form::Out && (!after.shape || after.shape != before.shape))) {
    currentHeap().writeStructure(target.id(), after);
  }
  if (form != Form::ReshapesInPlace) currentHeap().writeContents(target.id(), after);
}

void applyTensorEffects(const Operator& op, const Facts& arguments, Facts& results) {
  for (size_t i = 0; i < results.size() && i < op.aliases.size() && op.writes.empty(); ++i) {
    for (const size_t position : op.aliases[i]) linkAliases(op, results[i], arguments[position]);
  }
  for (const size_t position : op.writes) {
    size_t result = 0;
    while (result < std::min(results.size(), op.aliases.size()) &&
           op.aliases[result] != std::vector{position}) {
      ++result;
    }
    const bool returned = result < results.size() && arguments[position].isTensor();
    const bool primary = position == 0 || op.form == Form::Out;
    const Form form = primary && op.form != Form::Functional ? op.form : Form::InPlace;
    forEachTensor(arguments[position], [&](const Fact& target) {
      writeInto(target, returned && primary ? results[result] : Fact(), form);
    });
    if (returned) results[result] = currentHeap().current(arguments[position]);
  }
  // `set_` makes its operand a view of another tensor.
  if (op.form == Form::ReshapesInPlace && arguments.size() > 1 && arguments[1].isTensor()) {
    currentHeap().mayShareStorage(arguments[0].id(), arguments[1].id());
  }
}

}  // namespace

std::string functionalName(const std::string& name) {
  if (name.starts_with("aten::__i")) return "aten::__" + name.substr(std::strlen("aten::__i"));
  return name.substr(0, name.size() - 1);
}

const Operator& OperatorCache::find(const jit::Node* node) {
  const auto kind = static_cast<c10::unique_t>(node->kind());
  key_.assign(reinterpret_cast<const char*>(&kind), sizeof kind);
  const bool keyed = std::ranges::all_of(
      node->inputs(), [&](const jit::Value* input) { return appendTypeKey(*input->type(), key_); });
  if (keyed) {
    if (const auto known = byTypes_.find(key_); known != byTypes_.end()) return *known->second;
  }
  const jit::Operator* found = node->maybeOperator();
  const auto [entry, isNew] = bySchema_.try_emplace(found != nullptr ? &found->schema() : nullptr);
  if (isNew && found != nullptr) entry->second = describe(*found);
  if (keyed) byTypes_[key_] = &entry->second;
  return entry->second;
}

std::optional<Facts> applyRule(const Operator& op, const Facts& arguments, const jit::Node* node) {
  if (!op.rule) return std::nullopt;
  const size_t resultCount = node->outputs().size();
  const size_t count = op.form == Form::Out ? op.signature.arguments.size() : arguments.size();
  try {
    Fact result = op.rule(aten::Call(op.signature, std::span(arguments).first(count), resultCount,
                                     unpackedLength(node)));
    // A tensor rule may pass an argument's fact on, but the result is an object of its own.
    if (op.operands == Operands::Tensors) result = withoutIdentities(result);
    if (resultCount <= 1) return Facts(resultCount, result);
    if (result.items().size() == resultCount) return result.items();
  } catch (const Undecidable&) {  // NOLINT(bugprone-empty-catch): the results stay unknown.
  }
  return std::nullopt;
}

void applyEffects(const Operator& op, const Facts& arguments, Facts& results, bool ruleRan) {
  if (op.operands == Operands::Tensors) applyTensorEffects(op, arguments, results);
  // A script rule updates the heap itself.
  if (ruleRan || (op.operands == Operands::Tensors && !op.opaque)) return;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (op.opaque || std::ranges::find(op.writes, i) != op.writes.end()) {
      currentHeap().clobber(arguments[i]);
    } else if (!op.writes.empty() || std::ranges::any_of(results, std::not_fn(&Fact::isNumber))) {
      currentHeap().escape(arguments[i]);
    }
  }
  for (const Fact& result : results) currentHeap().escape(result);
}

}  // namespace shapeprop
