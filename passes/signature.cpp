#include "passes/signature.h"

#include <format>

#include "csrc/shape/example.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using Names = std::vector<std::string>;

std::string quotedText(const std::string& text) {
  std::string result = "'";
  for (const char each : text) {
    if (each == '\\' || each == '\'') result += '\\';
    result += each;
  }
  return result + "'";
}

std::string floatText(double value) {
  const std::string text = std::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// `dim` gives what stands for each dim of a tensor, in order.
std::string spell(const Fact& fact, const std::function<std::string(Expr)>& dim) {
  Names parts;
  if (fact.isTensor()) {
    std::ranges::transform(fact.tensor().dims(), std::back_inserter(parts), dim);
    return std::format("{}[{}]", shortName(fact.tensor().dtype), c10::Join(",", parts));
  }
  if (fact.is(Kind::Dict)) {
    for (size_t i = 0; i < fact.record().keys.size(); ++i)
      parts.push_back(spell(fact.record().keys[i], dim) + ":" +
                      spell(fact.record().values[i], dim));
    return "{" + c10::Join(",", parts) + "}";
  }
  if (fact.hasItems()) {
    for (const Fact& item : fact.items()) parts.push_back(spell(item, dim));
    const std::string items = c10::Join(",", parts);
    return fact.is(Kind::Tuple) ? "(" + items + ")" : "[" + items + "]";
  }
  if (fact.is(Kind::Str) || fact.is(Kind::Device)) return quotedText(fact.text());
  if (fact.is(Kind::Int)) return fact.integer().isConstant() ? fact.str() : "int";
  if (fact.is(Kind::Bool))
    return !fact.truth().isDecided() ? "bool" : fact.truth().isTrue() ? "True" : "False";
  if (!fact.is(Kind::Float)) return "None";
  const auto value = fact.real().constant();
  return value ? floatText(*value) : "float";
}

Names spellInputs(const Analysis& analysis, const std::function<std::string(Expr)>& dim) {
  const SymbolMap::Guard guard(analysis.map);
  Names specs;
  bool needsName = false;
  for (const auto& [name, fact, given] : analysis.inputs) {
    if (given) specs.push_back((needsName ? name + ":" : "") + spell(fact, dim));
    needsName |= !given;
  }
  return specs;
}

}  // namespace

Names signatureOf(const Program& program, const Names& example) {
  const Analysis atExample = analyze(program, {example, {}});
  Sizes sizes;
  Names dims;
  spellInputs(atExample, [&](Expr size) {
    if (!size.isConstant())
      throw UsageError("a dim of an example is a number, not '" + size.str() + "'");
    dims.push_back(size == 0 ? "0" : std::format("S{}", sizes.size()));
    if (size != 0) sizes[dims.back()] = size.value();
    return dims.back();
  });
  const auto specs = [&] {
    auto next = dims.begin();
    return spellInputs(atExample, [&](Expr) { return *next++; });
  };
  // Each tie makes the analysis more exact, which may show further ties.
  while (true) {
    const auto ties = tiedSizes(*analyze(program, {specs(), {}}).map, sizes);
    if (ties.empty()) break;
    for (std::string& dim : dims) {
      if (ties.contains(dim)) dim = ties.at(dim);
    }
  }
  std::map<std::string, size_t> numbers;
  for (std::string& dim : dims) {
    if (sizes.contains(dim))
      dim = std::format("S{}", numbers.try_emplace(dim, numbers.size()).first->second);
  }
  return specs();
}

std::string specOf(const c10::IValue& value) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    return std::format("{}[{}]", shortName(dtypeOf(tensor.scalar_type())),
                       c10::Join(",", tensor.sizes()));
  }
  if (value.isString()) return quotedText(value.toStringRef());
  if (value.isBool()) return value.toBool() ? "True" : "False";
  if (value.isInt()) return std::to_string(value.toInt());
  if (value.isDouble()) return floatText(value.toDouble());
  if (value.isNone()) return "None";
  Names parts;
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict())
      parts.push_back(specOf(entry.key()) + ":" + specOf(entry.value()));
    return "{" + c10::Join(",", parts) + "}";
  }
  if (!value.isList() && !value.isTuple())
    throw UsageError("no spec describes a " + value.tagKind());
  std::ranges::transform(
      value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef(),
      std::back_inserter(parts), specOf);
  return "[" + c10::Join(",", parts) + "]";
}

}  // namespace shapeprop
