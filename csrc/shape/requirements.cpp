#include "csrc/shape/requirements.h"

#include <algorithm>

#include "csrc/expr/parser.h"

namespace shapeprop {
namespace {

constexpr int64_t kMaxDistance = 1 << 14;
constexpr int64_t kMaxTrials = 200000;

class Search {
 public:
  Search(SymbolMap& map, const Sizes& wanted, std::vector<Expr> order)
      : map_(map), wanted_(wanted), order_(std::move(order)) {}

  bool assignFrom(size_t position) {
    if (position == order_.size()) return accepts(map_, sizes) != false;
    const Expr symbol = order_[position];
    const std::string& name = symbol.node()->symbol.name;
    const Range range = symbol.bounds();
    if (range.isEmpty()) return false;
    const int64_t target =
        std::clamp(wanted_.contains(name) ? wanted_.at(name) : 2, range.lo, range.hi);
    for (int64_t distance = 0; distance <= kMaxDistance && trials_ < kMaxTrials; ++distance) {
      if (!range.contains(target + distance) && !range.contains(target - distance)) break;
      for (const int64_t value : {target + distance, target - distance}) {
        if (range.contains(value) && tryValue(position, value)) return true;
        if (distance == 0) break;
      }
    }
    sizes.erase(name);
    return false;
  }

  Sizes sizes;

 private:
  bool tryValue(size_t position, int64_t value) {
    ++trials_;
    const Expr symbol = order_[position];
    sizes[symbol.node()->symbol.name] = value;
    const Pool::Scope scope(map_.pool());
    return accepts(map_, sizes) != false && map_.pool().assume(eq(symbol, value)) &&
           assignFrom(position + 1);
  }

  SymbolMap& map_;
  const Sizes& wanted_;
  std::vector<Expr> order_;
  int64_t trials_ = 0;
};

}  // namespace

Valuation valuationOf(const Sizes& sizes) {
  return [&sizes](Expr symbol) -> std::optional<int64_t> {
    const SymbolInfo& info = symbol.node()->symbol;
    const auto found = sizes.find(info.name);
    if (info.kind != SymbolKind::Input || found == sizes.end()) return std::nullopt;
    return found->second;
  };
}

Valuation valuationOf(const SymbolMap& map, const Sizes& sizes) {
  return [&map, inputs = valuationOf(sizes)](Expr symbol) -> std::optional<int64_t> {
    const auto computed = map.formulaOf(symbol).evaluate(inputs);
    return computed ? static_cast<int64_t>(*computed) : inputs(symbol);
  };
}

std::optional<bool> accepts(SymbolMap& map, const Sizes& sizes) {
  const NameResolver resolve = knownSymbols(map.pool());
  Sizes byName;
  std::vector<std::pair<Expr, int64_t>> defined;
  bool inRange = true;
  for (const auto& [name, value] : sizes) {
    const Expr named = resolve(name);
    if (!named.isSymbol()) {
      defined.emplace_back(named, value);
      continue;
    }
    const SymbolInfo& symbol = named.node()->symbol;
    if (symbol.kind != SymbolKind::Input) throw UsageError("'" + name + "' is not an input size");
    inRange &= symbol.range.contains(value);
    byName[symbol.name] = value;
  }
  const Valuation valuation = valuationOf(map, byName);
  bool open = !map.isComplete();
  const auto fails = [&](const Cond& condition) {
    const auto holds = evaluate(condition, valuation);
    open |= !holds;
    return holds == false;
  };
  if (!inRange || std::ranges::any_of(map.assumptions(), fails) ||
      std::ranges::any_of(map.constraints(), fails, &Constraint::condition)) {
    return false;
  }
  for (const auto& [dim, value] : defined) {
    const auto found = evaluate(dim, valuation);
    if (found && *found != value) return false;
    open |= !found;
  }
  return open ? std::nullopt : std::optional(true);
}

std::optional<Sizes> sizesNear(SymbolMap& map, const Sizes& wanted) {
  std::vector<Expr> order = map.pool().inputs();
  if (Search search(map, wanted, order); search.assignFrom(0)) return search.sizes;
  // A size with few valid values, such as a sample rate, may decide what the others must be.
  std::ranges::stable_partition(order, [&](Expr symbol) {
    return std::ranges::any_of(map.constraints(), [&](const Constraint& each) {
      return each.condition.allExprs(
          [&](Expr expr) { return expr.symbols() == std::vector{symbol}; });
    });
  });
  if (order == map.pool().inputs()) return std::nullopt;
  Search search(map, wanted, order);
  return search.assignFrom(0) ? std::optional(search.sizes) : std::nullopt;
}

std::string Requirement::warning() const {
  std::string names;
  for (const std::string& name : pins) names += (names.empty() ? "" : " and ") + name;
  return names + " cannot vary freely: " + site.str() + (site.module.empty() ? "" : ",") +
         " demands " + condition +
         ". If a trace baked that size in, generalize may free it: export takes generalize=True, "
         "and its command --generalize.";
}

}  // namespace shapeprop
