#include "passes/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "csrc/expr/abbreviations.h"
#include "csrc/shape/kernels/reshape.h"
#include "csrc/shape/merge.h"
#include "csrc/shape/requirements.h"

namespace shapeprop {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Fact::Kind;

const char* nameOf(Kind kind) {
  static constexpr std::array kNames{"unknown",  "unknown", "none",   "int",   "float",
                                     "bool",     "str",     "tensor", "list",  "tuple",
                                     "optional", "dict",    "object", "device"};
  return kNames.at(static_cast<size_t>(kind));
}

class Writer {
 public:
  /// Inputs are written as they were given, whatever the model then turns out to demand.
  Json fact(const Fact& fact, bool asGiven = false) {
    Json json{{"kind", nameOf(fact.kind())}};
    const auto each = [&](const auto& items, const auto& write) {
      Json array = Json::array();
      for (const auto& item : items) array.push_back(write(item));
      return array;
    };
    const auto child = [&](const Fact& item) { return this->fact(item, asGiven); };
    const auto size = [&](Expr dim) { return number(asGiven ? dim : dim.simplified()); };
    const auto axis = [&](Expr dim) { return asGiven ? number(dim) : readable(dim.simplified()); };
    if (fact.isTensor()) {
      const TensorFact& tensor = fact.tensor();
      json["dtype"] = tensor.dtype == DType::Unknown ? Json() : Json(torchName(tensor.dtype));
      json["shape"] = tensor.shape ? each(*tensor.shape, axis) : Json();
      const auto element = [&](const Fact& item) { return child(item).value("value", Json()); };
      if (tensor.contents) json["contents"] = each(*tensor.contents, element);
    } else if (fact.hasItems()) {
      json["items"] = each(fact.items(), child);
    } else if (fact.is(Kind::List)) {
      json["length"] = size(fact.asList().length);
      json["element"] = child(fact.asList().element);
    } else if (fact.is(Kind::Optional)) {
      json["element"] = child(fact.inner());
    } else if (fact.is(Kind::Dict) && fact.record().known) {
      json["keys"] = each(fact.record().keys, [&](const Fact& key) { return child(key)["value"]; });
      json["items"] = each(fact.record().values, child);
    } else if (fact.is(Kind::Int)) {
      json["value"] = size(fact.integer());
    } else if (fact.is(Kind::Bool)) {
      json["value"] = truth(asGiven ? fact.truth() : fact.truth().simplified());
    } else if (fact.is(Kind::Float)) {
      json["value"] = fact.real().constant() ? Json(*fact.real().constant()) : Json();
    } else if (fact.is(Kind::Str) || fact.is(Kind::Device)) {
      json["value"] = fact.text();
    }
    return json;
  }

  /// Also tells what is known of a tensor's layout and of its extreme elements, unless it is empty.
  Json output(const Fact& value) {
    Json json = fact(value);
    if (!value.isTensor()) return json;
    const TensorFact& tensor = value.tensor();
    const auto numbers = [&](const Dims& values) {
      Json array = Json::array();
      for (const Expr each : values) array.push_back(number(each.simplified()));
      return array;
    };
    if (const auto& ends = tensor.extremes)
      json["extremes"] = numbers({ends->least, ends->greatest});
    if (tensor.layout.contiguous) json["layout"]["contiguous"] = true;
    if (tensor.layout.fillsStorage) json["layout"]["fills_storage"] = true;
    if (tensor.layout.offset) json["layout"]["offset"] = number(tensor.layout.offset->simplified());
    try {
      if (const auto strides = stridesOf(tensor)) json["layout"]["strides"] = numbers(*strides);
    } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch): the strides are left out.
    }
    return json;
  }

  static Json site(const Site& site) {
    return {{"op", site.op},
            {"file", site.file.empty() ? Json() : Json(site.file)},
            {"line", site.line > 0 ? Json(site.line) : Json()},
            {"module", site.module}};
  }

  void notice(Expr expr) {
    for (const Expr symbol : expr.symbols()) {
      if (seen_.insert(symbol).second) symbols_.push_back(symbol);
    }
  }

  /// Every symbol that has been written so far.
  Json symbols() {
    Json json = Json::object();
    for (size_t i = 0; i < symbols_.size(); ++i) {  // Writing a limit may add symbols.
      const Node& node = *symbols_[i].node();
      const Range range = node.onlyInputs ? node.symbol.range : Expr::of(&node).bounds();
      Json entry = symbolEntry(node.onlyInputs, range);
      if (node.symbol.limit) entry["limit"] = number(node.symbol.limit->simplified());
      if (const Formula formula = SymbolMap::instance().formulaOf(Expr::of(&node))) {
        entry["formula"] = formula.str();
      }
      if (node.perIteration || isWildcard(Expr::of(&node))) entry["varies"] = true;
      json[Expr::of(&node).str()] = std::move(entry);
    }
    json.update(definitions_);
    return json;
  }

 private:
  Json number(Expr expr) {
    if (expr.isConstant()) return expr.value();
    notice(expr);
    return expr.str();
  }

  static Json symbolEntry(bool isInput, Range range) {
    return {{"input", isInput},
            {"min", range.hasLo() ? Json(range.lo) : Json()},
            {"max", range.hasHi() ? Json(range.hi) : Json()}};
  }

  /// A long dim gets a name, by which the pool knows it from then on.
  Json readable(Expr dim) {
    Json full = number(dim);
    if (dim.isConstant() || dim.isSymbol()) return full;
    const auto& text = full.get_ref<const std::string&>();
    if (text.size() <= kMaxReadableLength) return full;
    Pool& pool = *dim.node()->pool;
    std::string name = abbreviate(text, [&](const std::string& wanted) {
      return pool.setName(dim, wanted) || pool.find(wanted).value_or(0).str() == text;
    });
    Json& entry = definitions_[name] = symbolEntry(false, dim.bounds());
    entry["definition"] = text;
    if (dim.variesPerIteration() || std::ranges::any_of(dim.symbols(), isWildcard)) {
      entry["varies"] = true;
    }
    return name;
  }

  Json truth(const Cond& condition) {
    if (condition.isDecided()) return condition.isTrue();
    condition.allExprs([&](Expr expr) { return !number(expr).is_null(); });
    return condition.str();
  }

  Json definitions_ = Json::object();
  std::vector<Expr> symbols_;
  std::unordered_set<Expr> seen_;
};

Json with(Json object, const Json& more) {
  object.update(more);
  return object;
}

}  // namespace

std::string Report::json() const {
  const SymbolMap::Guard guard(map);
  Writer writer;
  for (const Expr symbol : map->pool().inputs()) writer.notice(symbol);
  Json json{{"format", kFormat}};
  for (const char* key :
       {"inputs", "outputs", "assumptions", "constraints", "warnings", "missing_rules"}) {
    json[key] = Json::array();
  }
  for (const auto& [name, fact, given] : inputs) {
    json["inputs"].push_back(with({{"name", name}, {"given", given}}, writer.fact(fact, true)));
  }
  for (const Fact& output : outputs) json["outputs"].push_back(writer.output(output));
  for (const Cond& assumption : map->assumptions()) json["assumptions"].push_back(assumption.str());
  for (const Constraint& constraint : map->constraints()) {
    constraint.condition.allExprs([&](Expr expr) {
      writer.notice(expr);
      return true;
    });
  }
  for (const Requirement& requirement : requirementsOf(*map)) {
    const auto& [condition, site, pins] = requirement;
    if (!pins.empty()) json["warnings"].push_back(requirement.warning());
    json["constraints"].push_back(
        with({{"condition", condition}, {"pins", pins}}, Writer::site(site)));
  }
  for (const auto& [site, count] : missingRules) {
    json["missing_rules"].push_back(with(Writer::site(site), {{"count", count}}));
  }
  json["complete"] = map->isComplete();
  if (values) {
    json["values"] = Json::array();
    for (const auto& [name, site, fact] : *values) {
      json["values"].push_back(with(with({{"name", name}}, Writer::site(site)), writer.fact(fact)));
    }
  }
  json["symbols"] = writer.symbols();
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shapeprop
