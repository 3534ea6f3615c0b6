#include "csrc/shape/symbol_map.h"

#include <algorithm>
#include <map>

#include "csrc/expr/parser.h"
#include "csrc/shape/clash.h"

namespace shapeprop {
namespace {

SymbolMap*& currentMap() {
  thread_local SymbolMap* current = nullptr;
  return current;
}

bool isStatic(const Fact& fact) {
  return std::ranges::all_of(flatten(fact), [](const Fact& leaf) {
    if (!leaf.isTensor()) return leaf.isNumber() || leaf.is(Fact::Kind::Str);
    const auto& shape = leaf.tensor().shape;
    return shape && std::ranges::all_of(*shape, [](Expr dim) { return dim.isConstant(); });
  });
}

}  // namespace

SymbolMap& SymbolMap::instance() {
  if (SymbolMap* current = currentMap()) return *current;
  thread_local SymbolMap unguarded;
  return unguarded;
}

SymbolMap::Guard::Guard(std::shared_ptr<SymbolMap> map)
    : map_(std::move(map)), previous_(std::exchange(currentMap(), map_.get())) {}

SymbolMap::Guard::~Guard() { currentMap() = previous_; }

bool SymbolMap::require(const Cond& condition) {
  if (condition.isDecided()) return condition.isTrue();
  return require(Constraint{condition, site()});
}

bool SymbolMap::require(const Constraint& constraint) {
  const Cond condition = constraint.condition.simplified();
  if (condition.isDecided()) return condition.isTrue();
  if (condition.kind() == Cond::Kind::All) {
    return std::ranges::all_of(condition.parts(),
                               [&](const Cond& part) { return require({part, constraint.site}); });
  }
  constraints_.push_back({condition, constraint.site});
  return pool_->assume(condition);
}

void SymbolMap::assume(const Cond& condition) {
  if (!condition.isTrue()) assumptions_.push_back(condition);
  if (!pool_->assume(condition)) throw UsageError("no input sizes meet the assumptions");
}

std::vector<Constraint> SymbolMap::Scope::constraints() const {
  const auto own = std::span(map_.constraints_).subspan(first_);
  return {own.begin(), own.end()};
}

void SymbolMap::set(const std::string& name, Fact fact, Evidence evidence) {
  Entry& entry = values_[name];
  entry.fact = std::move(fact);
  entry.evidence = evidence;
}

void SymbolMap::setInput(const std::string& name, Fact fact) {
  values_[name] = {std::move(fact), Evidence::Proved, true};
}

const Fact* SymbolMap::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : &found->second.fact;
}

bool SymbolMap::isProved(const std::string& name) const {
  const auto found = values_.find(name);
  return found != values_.end() && found->second.evidence == Evidence::Proved;
}

std::optional<Dims> SymbolMap::shape(const std::string& name) const {
  const Fact* fact = find(name);
  if (fact == nullptr || !fact->isTensor()) return std::nullopt;
  return mapExprs(*fact, std::mem_fn(&Expr::simplified)).tensor().shape;
}

std::optional<int64_t> SymbolMap::rank(const std::string& name) const {
  const auto dims = shape(name);
  return dims ? std::optional(std::ssize(*dims)) : std::nullopt;
}

std::optional<Dims> SymbolMap::shapeValue(const std::string& name) const {
  const Fact* fact = find(name);
  if (fact == nullptr) return std::nullopt;
  std::optional<Facts> elements = fact->hasItems() ? fact->items() : Facts{*fact};
  if (fact->isTensor()) elements = fact->tensor().contents;
  if (!elements) return std::nullopt;
  Dims values;
  for (const Fact& element : *elements) {
    if (!element.is(Fact::Kind::Int)) return std::nullopt;
    values.push_back(element.integer().simplified());
  }
  return values;
}

std::optional<std::vector<int64_t>> SymbolMap::constantValue(const std::string& name) const {
  const auto values = shapeValue(name);
  if (!values || !std::ranges::all_of(*values, &Expr::isConstant)) return std::nullopt;
  std::vector<int64_t> constants;
  std::ranges::transform(*values, std::back_inserter(constants), &Expr::value);
  return constants;
}

std::optional<std::vector<std::variant<int64_t, std::string>>> SymbolMap::onnxShapeData(
    const std::string& name) const {
  const auto values = shapeValue(name);
  if (!values) return std::nullopt;
  std::vector<std::variant<int64_t, std::string>> data;
  for (const Expr value : *values) {
    if (value.isConstant()) {
      data.emplace_back(value.value());
    } else {
      data.emplace_back(dimName(value));
    }
  }
  return data;
}

bool SymbolMap::allInputsStatic() const {
  return std::ranges::all_of(values_, [](const auto& entry) {
    return !entry.second.isInput || isStatic(entry.second.fact);
  });
}

std::optional<Expr> SymbolMap::dimOf(const std::string& dimName) const {
  if (const auto symbol = pool_->find(dimName)) return symbol;
  try {
    return parseExpr(dimName, knownSymbols(*pool_));
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

void SymbolMap::rename(const std::string& from, const std::string& to) {
  if (auto entry = values_.extract(from)) values_[to] = std::move(entry.mapped());
}

std::string SymbolMap::str() const {
  std::string text;
  for (const auto& [name, entry] : std::map(values_.begin(), values_.end())) {
    text += name + ": " + entry.fact.str();
    text += entry.evidence == Evidence::Traced ? " (traced)\n" : "\n";
  }
  for (const Constraint& constraint : constraints_) {
    text += "requires " + constraint.condition.str() + "\n";
  }
  return text;
}

void demand(const Cond& condition, std::string_view failure) {
  if (!condition.isTrue()) demand(SymbolMap::instance().require(condition), failure);
}

void demand(bool condition, std::string_view failure) {
  if (!condition) throw Contradiction(std::string(failure));
}

Expr unify(Expr a, Expr b, std::string_view what) {
  if (a == b) return a;
  a = a.simplified();
  b = b.simplified();
  if (!SymbolMap::instance().require(eq(a, b))) {
    throw Clash(std::string(what) + " must match, but are " + a.str() + " and " + b.str(), a, b);
  }
  a = a.simplified();
  b = b.simplified();
  const auto cost = [](Expr expr) {
    return std::pair(!expr.dependsOnlyOnInputs(), expr.isConstant() ? 0 : expr.node()->size);
  };
  return cost(b) < cost(a) ? b : a;
}

Expr SymbolMap::define(Expr symbol, const Formula& formula) {
  if (formula && symbol.isSymbol() && !symbol.dependsOnlyOnInputs())
    formulas_.emplace(symbol, formula);
  return symbol;
}

Formula SymbolMap::formulaOf(Expr symbol) const {
  const auto found = formulas_.find(symbol);
  return found == formulas_.end() ? Formula() : found->second;
}

Expr freshInt(Range range) { return SymbolMap::instance().pool().fresh(range); }
Expr freshSize() { return freshInt(Range::atLeast(0)); }
Expr freshSize(Expr limit, int64_t least) {
  return SymbolMap::instance().pool().freshUpTo(limit, least);
}

Dims freshSizes(int64_t rank) {
  Dims dims(static_cast<size_t>(rank));
  std::ranges::generate(dims, [] { return freshSize(); });
  return dims;
}

Cond freshBool() { return ge(freshInt({0, 1}), 1); }

}  // namespace shapeprop
