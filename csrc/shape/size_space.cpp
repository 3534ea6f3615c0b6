#include "csrc/shape/size_space.h"

#include <algorithm>

#include "csrc/expr/parser.h"

namespace shapeprop {
namespace {

/// So wide that no range decides a condition while it is parsed.
constexpr Range kAnyInteger{-(int64_t{1} << 62), int64_t{1} << 62};

}  // namespace

SizeSpace::SizeSpace(Ranges ranges) : ranges_(std::move(ranges)) {
  for (const auto& [name, range] : ranges_) unbounded_->pool().input(name, kAnyInteger);
}

Expr SizeSpace::symbol(const std::string& name) {
  Pool& pool = unbounded_->pool();
  const auto found = pool.find(name);
  return found ? *found : pool.input(name, kAnyInteger);
}

std::optional<int64_t> SizeSpace::evaluate(const std::string& dim, const Sizes& sizes) {
  const SymbolMap::Guard guard(unbounded_);
  const auto size = unbounded_->dimOf(dim);
  return size ? shapeprop::evaluate(*size, valuationOf(sizes)) : std::nullopt;
}

std::optional<bool> SizeSpace::holds(const std::string& condition, const Sizes& sizes) {
  const SymbolMap::Guard guard(unbounded_);
  const Cond parsed = parseCond(condition, [&](const std::string& name) { return symbol(name); });
  return shapeprop::evaluate(parsed, valuationOf(sizes));
}

std::vector<std::string> SizeSpace::namesIn(const std::string& condition) {
  const SymbolMap::Guard guard(unbounded_);
  std::vector<std::string> names;
  parseCond(condition, [&](const std::string& spelled) {
    const Expr size = symbol(spelled);
    const std::string& name = size.node()->symbol.name;
    if (std::ranges::count(names, name) == 0) names.push_back(name);
    return size;
  });
  return names;
}

std::optional<Sizes> SizeSpace::nearest(const std::vector<std::string>& conditions,
                                        const Sizes& wanted) const {
  const SymbolMap::Guard guard;
  SymbolMap& map = *guard.map();
  for (const auto& [name, range] : ranges_) {
    if (range.isEmpty()) return std::nullopt;
    map.pool().input(name, range);
  }
  std::vector<Cond> parsed;
  for (const std::string& text : conditions) {
    parsed.push_back(parseCond(text, knownSymbols(map.pool())));
  }
  const auto isPossible = [&](const Cond& condition) { return map.require(condition); };
  return std::ranges::all_of(parsed, isPossible) ? sizesNear(map, wanted) : std::nullopt;
}

}  // namespace shapeprop
