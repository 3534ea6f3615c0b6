#include "export/annotate/stated_domain.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "csrc/expr/parser.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop::onnx_side {
namespace {

using nlohmann::json;
using Ends = std::map<std::string, std::pair<int64_t, int64_t>>;

constexpr const char* kRanges = "shapeprop.ranges";
constexpr const char* kAssumptions = "shapeprop.assumptions";
constexpr const char* kConstraints = "shapeprop.constraints";

std::string dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::vector<std::string> readConstraints(const Metadata& metadata) try {
  if (!metadata.contains(kConstraints)) return {};
  return json::parse(metadata.at(kConstraints)).get<std::vector<std::string>>();
} catch (const json::exception&) {
  throw UsageError("the model's shapeprop.constraints are malformed");
}

}  // namespace

Domain readDomain(const Metadata& metadata) {
  Domain domain;
  try {
    if (metadata.contains(kRanges)) {
      for (const auto& [name, ends] : json::parse(metadata.at(kRanges)).get<Ends>()) {
        domain.ranges[name] = {std::max(ends.first, Range().lo), ends.second};
      }
    }
    if (metadata.contains(kAssumptions)) {
      json::parse(metadata.at(kAssumptions)).get_to(domain.assumptions);
    }
  } catch (const json::exception&) {
    throw UsageError("the model's shapeprop.ranges or shapeprop.assumptions are malformed");
  }
  return domain;
}

std::vector<std::string> requireConstraints(const Metadata& metadata) {
  std::vector<std::string> foreign;
  for (const std::string& text : readConstraints(metadata)) {
    Cond condition;
    try {
      condition = parseCond(text, knownSymbols(currentPool()));
    } catch (const UsageError&) {
      foreign.push_back(text);
      continue;
    }
    if (!SymbolMap::instance().require({condition, {"the exported model", "", 0, ""}})) {
      throw ModelError("the model needs " + text + ", which no such input meets");
    }
  }
  return foreign;
}

Metadata describeDomain(Domain stated, const Domain& given) {
  const Defaults& defaults = SymbolMap::instance().droppedDefaults();
  for (const auto& [size, range] : defaults.ranges) stated.ranges[size.node()->symbol.name] = range;
  for (const auto& [axis, meaning] : defaults.labels) stated.ranges.erase(axis.node()->symbol.name);
  for (const std::string& text : given.assumptions) {
    if (std::ranges::count(stated.assumptions, text) == 0) stated.assumptions.push_back(text);
  }
  Ends ends;
  for (const auto& [name, range] : stated.ranges) ends[name] = {range.lo, range.hi};
  return {{kRanges, dump(ends)}, {kAssumptions, dump(stated.assumptions)}};
}

}  // namespace shapeprop::onnx_side
