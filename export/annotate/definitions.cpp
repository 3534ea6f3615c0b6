#include "export/annotate/definitions.h"

#include <nlohmann/json.hpp>
#include <unordered_set>

#include "csrc/expr/abbreviations.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop::onnx_side {
namespace {

using nlohmann::json;

constexpr const char* kDefinitions = "shapeprop.definitions";

std::span<DeclaredDim> dimsOf(Value& value) {
  if (!value.declared || !value.declared->dims) return {};
  return *value.declared->dims;
}

/// Empty for a number, for a symbol however long its name, and for text that means nothing here.
std::optional<Expr> arithmeticOf(const std::string& text) {
  const auto meaning = SymbolMap::instance().dimOf(text);
  return meaning && !meaning->isConstant() && !meaning->isSymbol() ? meaning : std::nullopt;
}

std::set<std::string_view> longOutputDims(Model& model) {
  std::set<std::string_view> texts;
  for (const ValueId id : model.main().outputs) {
    for (const DeclaredDim& dim : dimsOf(model[id])) {
      if (dim.name.size() > kMaxReadableLength && arithmeticOf(std::string(dim.name))) {
        texts.insert(dim.name);
      }
    }
  }
  // An input's dims stay as its caller gave them.
  for (const ValueId id : model.main().inputs) {
    for (const DeclaredDim& dim : dimsOf(model[id])) texts.erase(dim.name);
  }
  return texts;
}

}  // namespace

Definitions adoptDefinitions(const Metadata& metadata) {
  if (!metadata.contains(kDefinitions)) return {};
  Definitions stated;
  try {
    json::parse(metadata.at(kDefinitions)).get_to(stated);
  } catch (const json::exception&) {
    throw UsageError("the model's shapeprop.definitions are malformed");
  }
  Definitions adopted;
  for (const auto& [name, text] : stated) {
    const auto meaning = arithmeticOf(text);
    if (meaning && SymbolMap::instance().pool().setName(*meaning, name)) adopted[name] = text;
  }
  return adopted;
}

Definitions abbreviateDims(Model& model, Definitions adopted) {
  const std::set<std::string_view> texts = longOutputDims(model);
  if (texts.empty() && adopted.empty()) return {};
  std::unordered_set<std::string_view> used;
  for (Value& value : model.values) {
    for (const DeclaredDim& dim : dimsOf(value)) used.insert(dim.name);
  }
  Definitions definitions = std::move(adopted);
  std::erase_if(definitions, [&](const auto& entry) { return !used.contains(entry.first); });
  std::unordered_map<std::string_view, std::string_view> names;
  for (const std::string_view text : texts) {
    const std::string name = abbreviate(text, [&](const std::string& wanted) {
      return definitions.contains(wanted) ? definitions.at(wanted) == text : !used.contains(wanted);
    });
    definitions[name] = text;
    names[text] = model.keep(name);
  }
  for (Value& value : model.values) {
    for (DeclaredDim& dim : dimsOf(value)) {
      if (const auto found = names.find(dim.name); found != names.end()) dim.name = found->second;
    }
  }
  return definitions;
}

void describeDefinitions(const Definitions& definitions, Metadata& metadata, const Metadata& old) {
  if (definitions.empty() && !old.contains(kDefinitions)) return;
  metadata[kDefinitions] = json(definitions).dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace shapeprop::onnx_side
