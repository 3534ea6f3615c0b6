#include "export/rules/call.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "csrc/shape/kernels/contents.h"
#include "export/annotate/annotate.h"

namespace shapeprop::onnx_side {
namespace {

/// Written only while the library loads.
std::unordered_map<std::string_view, Rule>& registry() {
  static std::unordered_map<std::string_view, Rule> rules;
  return rules;
}

}  // namespace

const Fact& Call::operator[](size_t input) const {
  if (!given(input)) throw Contradiction(std::format("input {} is missing", input));
  return model_[node_.inputs[input]].fact;
}

Facts Call::inputs(size_t first) const {
  Facts facts;
  for (size_t input = first; input < size(); ++input) facts.push_back((*this)[input]);
  return facts;
}

const TensorFact& Call::tensor(size_t input) const {
  static const TensorFact unknown;
  const Fact& fact = (*this)[input];
  return fact.isTensor() ? fact.tensor() : unknown;
}

Dims Call::dims(size_t input, size_t rank) const {
  const auto& shape = tensor(input).shape;
  if (!shape) return freshSizes(static_cast<int64_t>(rank));
  if (shape->size() != rank) {
    throw Contradiction(
        std::format("input {} must have rank {}, but is {}", input, rank, describe(*shape)));
  }
  return *shape;
}

Dims Call::integers(size_t input) const { return integersOf(tensor(input)); }

Expr Call::integer(size_t input) const {
  const Fact element = convert(soleElement(tensor(input)), DType::Int64);
  return element.is(Fact::Kind::Int) ? element.integer() : freshInt();
}

std::optional<Dims> Call::integers(std::string_view name, size_t input) const {
  if (const Attribute* found = node_.find(name)) {
    return Dims(found->integers.begin(), found->integers.end());
  }
  return given(input) ? std::optional(integers(input)) : std::nullopt;
}

const Attribute& Call::attribute(std::string_view name) const {
  const Attribute* found = node_.find(name);
  if (found == nullptr) throw Contradiction(std::format("the attribute '{}' is missing", name));
  return *found;
}

int64_t Call::number(std::string_view name, int64_t fallback) const {
  const Attribute* found = node_.find(name);
  return found != nullptr ? found->integer : fallback;
}

bool Call::flag(std::string_view name, bool fallback) const {
  return number(name, fallback ? 1 : 0) != 0;
}

std::string_view Call::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? attribute(name).text : fallback;
}

Axes Call::numbers(std::string_view name) const {
  const auto values = attribute(name).integers;
  return {values.begin(), values.end()};
}

Axes Call::numbers(std::string_view name, size_t count, int64_t fallback) const {
  Axes values = has(name) ? numbers(name) : Axes();
  if (values.empty()) values.assign(count, fallback);
  if (values.size() != count) {
    throw Contradiction(std::format("the attribute '{}' must hold {} numbers", name, count));
  }
  return values;
}

DType Call::dtype(std::string_view name, DType fallback) const {
  const int64_t code = number(name, 0);
  return code == 0 ? fallback : fromOnnxCode(code);
}

Graph& Call::graph(std::string_view name) const {
  Graph* found = attribute(name).graph;
  if (found == nullptr) throw Contradiction(std::format("the attribute '{}' is no graph", name));
  return *found;
}

Fact Call::like(size_t input) const {
  const TensorFact& source = tensor(input);
  if ((*this)[input].isTensor() && !source.contents && !source.extremes) return (*this)[input];
  return TensorFact(source.dtype, source.shape);
}

Rules::Rules(std::initializer_list<RuleEntry> entries) {
  for (const auto& [names, rule] : entries) {
    for (const auto name : std::views::split(names, ' ')) {
      registry()[std::string_view(name.begin(), name.end())] = rule;
    }
  }
}

Rule findRule(const GraphNode& node) {
  // An operator of one input and no attribute has meant the same since the first opset.
  const bool isPlain = node.inputs.size() == 1 && node.attributes.empty() && node.op != "Concat";
  if (node.domain.empty() && node.opset < kOldestOpset && !isPlain) return nullptr;
  const auto found = node.domain.empty()
                         ? registry().find(node.op)
                         : registry().find(std::format("{}::{}", node.domain, node.op));
  return found == registry().end() ? nullptr : found->second;
}

std::vector<std::string> operatorsWithRules() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : registry()) {
    if (name.find("::") == std::string_view::npos) names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

Dims asSizes(Dims values) {
  for (const Expr value : values) demand(ge(value, 0), "a size is negative");
  return values;
}

}  // namespace shapeprop::onnx_side
