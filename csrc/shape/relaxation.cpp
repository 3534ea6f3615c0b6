#include "csrc/shape/relaxation.h"

#include <algorithm>
#include <format>

namespace shapeprop {
namespace {

constexpr size_t kMaxConditionsShown = 8;

Fact mapDims(const Fact& fact, const std::function<Expr(Expr)>& image) {
  if (!fact.isTensor()) {
    return mapChildren(fact, [&](const Fact& child) { return mapDims(child, image); });
  }
  TensorFact tensor = fact.tensor();
  if (tensor.shape) std::ranges::transform(*tensor.shape, tensor.shape->begin(), image);
  return tensor;
}

}  // namespace

void Relaxation::relax(std::vector<BoundInput>& inputs) {
  Pool& pool = SymbolMap::instance().pool();
  given_.clear();
  for (BoundInput& input : inputs) {
    if (!input.given) continue;
    int position = 0;
    input.fact = mapDims(input.fact, [&](Expr dim) {
      const std::string name = std::format("{}_dim{}", input.name, position++);
      if (!dim.isConstant() || pool.find(name)) return dim;
      given_[name] = dim.value();
      return pool.input(name, Pool::kDefaultRange.hull(Range::point(dim.value())));
    });
  }
}

std::string Relaxation::advice(const std::vector<BoundInput>& inputs, bool keptDomain) const {
  SymbolMap& map = SymbolMap::instance();
  const auto nearest = sizesNear(map, given_);
  if (!nearest) return {};
  std::string text;
  if (!keptDomain) {
    size_t shown = 0;
    for (const Requirement& requirement : requirementsOf(map)) {
      const bool aboutFreed = std::ranges::any_of(given_, [&](const auto& entry) {
        return requirement.condition.find(entry.first) != std::string::npos;
      });
      if (aboutFreed || shown++ >= kMaxConditionsShown) continue;
      text += "\n    " + requirement.condition;
    }
    return text.empty() ? "" : "outside the given ranges and assumptions, it needs:" + text;
  }
  for (const BoundInput& input : inputs) {
    bool changed = false;
    std::string shapes;
    for (const Fact& leaf : input.given ? flatten(input.fact) : Facts()) {
      if (!leaf.isTensor()) continue;
      std::string dims;
      for (const Expr dim : leaf.tensor().dims()) {
        const auto given = dim.isSymbol() ? given_.find(dim.node()->symbol.name) : given_.end();
        const bool freed = given != given_.end();
        changed |= freed && nearest->at(given->first) != given->second;
        dims += (dims.empty() ? "" : ",") +
                (freed ? std::to_string(nearest->at(given->first)) : dim.str());
      }
      shapes += std::format(" {}[{}]", shortName(leaf.tensor().dtype), dims);
    }
    if (changed) text += (text.empty() ? " " : ", ") + input.name + shapes;
  }
  if (text.empty()) return {};
  return std::format("the nearest sizes that {} work:{}", map.isComplete() ? "would" : "may", text);
}

}  // namespace shapeprop
