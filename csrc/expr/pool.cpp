#include "csrc/expr/pool.h"

#include <algorithm>

#include "csrc/expr/parser.h"

namespace shapeprop {
namespace {

size_t mix(size_t seed, size_t value) {
  return seed ^ (value + 0x9e3779b97f4a7c15ULL + (seed << 6U) + (seed >> 2U));
}

/// Whether the ranges of an extremum's operands rule one of them out.
bool hasIdleOperand(const Node& node) {
  const auto ends = [&](Expr operand) {
    const Range range = node.op == Op::Max ? operand.bounds() : -operand.bounds();
    return std::pair(range.lo, range.hi);
  };
  const Expr best = std::ranges::max(node.operands, {}, ends);
  return std::ranges::any_of(node.operands, [&](Expr operand) {
    return operand != best && ends(operand).second <= ends(best).first;
  });
}

/// Building a long sum or extremum again takes quadratic time, and gains little if no part of it
/// has changed.
bool isLongAndUnchanged(const Node& node) {
  constexpr size_t kMaxTermsReadded = 8;
  if (node.sum.terms.size() + node.operands.size() <= kMaxTermsReadded) return false;
  bool unchanged = true;
  node.forEachChild([&](const Node& atom) {
    unchanged = unchanged && Expr::of(&atom).simplified() == Expr::of(&atom);
  });
  return unchanged && !(node.isExtremum() && hasIdleOperand(node));
}

}  // namespace

Node& Pool::newSymbol(SymbolKind kind, Range range) {
  Node& node = nodes_.emplace_back();
  node.pool = this;
  node.symbol.kind = kind;
  node.symbol.range = range;
  node.newest = symbolCount_++;
  node.hash = mix(0x51, static_cast<size_t>(node.newest));
  node.onlyInputs = kind == SymbolKind::Input;
  node.perIteration = !node.onlyInputs && loopDepth_ > 0;
  return node;
}

void Pool::bindName(const Node& symbol, const std::string& name) {
  symbol.symbol.name = name;
  names_[name] = &symbol;
  std::string identifier = asIdentifier(name);
  while (identifier != name && (names_.contains(identifier) || reserved_.contains(identifier))) {
    identifier += '_';
  }
  symbol.symbol.identifier = identifier;
  names_[identifier] = &symbol;
}

Expr Pool::input(const std::string& name, Range range) {
  const Node* holder = find(name).value_or(0).node();
  if (holder != nullptr && holder->symbol.name == name) return Expr::of(holder);
  const Node& symbol = newSymbol(SymbolKind::Input, range);
  bindName(symbol, name);
  // "a b" had borrowed the identifier "a_b", which now belongs to a symbol of its own.
  if (holder != nullptr) bindName(*holder, std::string(holder->symbol.name));
  return inputs_.emplace_back(Expr::of(&symbol));
}

Expr Pool::fresh(Range range) {
  if (range.lo >= range.hi) return range.lo;
  return Expr::of(&newSymbol(SymbolKind::Fresh, range));
}

Expr Pool::freshUpTo(Expr limit, int64_t lo) {
  limit = limit.simplified();
  const Range range{lo, limit.bounds().hi};
  if (limit.isConstant() || range.lo >= range.hi) return fresh(range);
  Node& node = newSymbol(SymbolKind::Fresh, range);
  node.symbol.limit = limit;
  return Expr::of(&node);
}

Expr Pool::wildcard(Range range) { return Expr::of(&newSymbol(SymbolKind::Wildcard, range)); }

std::optional<Expr> Pool::find(std::string_view name) const {
  const auto found = names_.find(name);
  if (found == names_.end()) return std::nullopt;
  return Expr::of(found->second);
}

bool Pool::setName(Expr symbol, const std::string& name) {
  if (symbol.isConstant() || names_.contains(name)) return false;
  // Arithmetic is found by its name, and still printed in full.
  if (!symbol.isSymbol()) return names_.emplace(name, symbol.node()).second;
  if (symbol.node()->isQuotient() || !symbol.node()->symbol.name.empty()) return false;
  bindName(*symbol.node(), name);
  return true;
}

void Pool::ensureNamed(const Node& symbol) {
  while (symbol.symbol.name.empty()) {
    const std::string name = "u" + std::to_string(nextFreshName_++);
    if (!names_.contains(name) && !reserved_.contains(name)) bindName(symbol, name);
  }
}

const Node& Pool::intern(Node node) {
  node.hash = mix(static_cast<size_t>(node.op), static_cast<size_t>(node.sum.constant));
  for (const Expr operand : node.operands) node.hash = mix(node.hash, hashOf(operand));
  for (const Term& term : node.sum.terms) {
    node.hash = mix(node.hash, static_cast<size_t>(term.coefficient));
    for (const Node* factor : term.factors) node.hash = mix(node.hash, factor->hash);
  }
  if (const auto found = interned_.find(&node); found != interned_.end()) return **found;

  node.pool = this;
  node.symbolicDivisor =
      node.op == Op::Mod || (node.op == Op::FloorDiv && !node.isDivisionByConstant());
  node.forEachChild([&](const Node& child) {
    node.size += child.size;
    node.newest = std::max(node.newest, child.newest);
    node.onlyInputs &= child.onlyInputs;
    node.perIteration |= child.perIteration;
    node.symbolicDivisor |= child.symbolicDivisor;
  });
  return **interned_.insert(&nodes_.emplace_back(std::move(node))).first;
}

Expr Pool::make(Polynomial sum) {
  if (sum.terms.empty()) return sum.constant;
  if (sum.constant == 0 && sum.terms.size() == 1 && sum.terms[0].coefficient == 1) {
    if (const Node* atom = sum.terms[0].linearAtom()) return Expr::of(atom);
  }
  Node node;
  node.op = Op::Sum;
  node.sum = std::move(sum);
  return settle(intern(std::move(node)));
}

Expr Pool::make(Op op, std::vector<Expr> operands) {
  Node node;
  node.op = op;
  node.operands = std::move(operands);
  return settle(intern(std::move(node)));
}

Expr Pool::settle(const Node& node) {
  if (node.assumed.rewrite) return node.assumed.rewrite->simplified();
  const Range range = boundsAsStated(node);
  if (range.isPoint()) return range.lo;
  if (node.size > kMaxExprSize) {
    Node& widened = newSymbol(SymbolKind::Fresh, range);
    widened.perIteration |= node.perIteration;
    return Expr::of(&widened);
  }
  node.simplifiedEpoch = epoch_;
  return node.simplified = Expr::of(&node);
}

Expr Pool::simplified(const Node& node) {
  if (node.simplifiedEpoch == epoch_) return node.simplified;
  // Entering the node as its own answer first ends any cycle of rewrites.
  node.simplifiedEpoch = epoch_;
  Expr result = node.simplified = Expr::of(&node);
  try {
    if (node.isQuotient() && !node.assumed.active) {
      result = floorDiv(Expr::of(node.symbol.base), node.symbol.modulus);
    } else if (node.op == Op::Symbol || isLongAndUnchanged(node)) {
      result = settle(node);
    } else {
      result = rebuild(node, [](Expr child) { return child.simplified(); });
    }
  } catch (const Overflow&) {       // NOLINT(bugprone-empty-catch): the old form is still true.
  } catch (const Contradiction&) {  // NOLINT(bugprone-empty-catch): it is from a dead branch.
  }
  return node.simplified = result;
}

Pool::Scope::Scope(Pool& pool)
    : pool_(pool),
      undoSize_(pool.undo_.size()),
      compoundSize_(pool.compounds_.size()),
      disjunctionSize_(pool.disjunctions_.size()) {}

Pool::Scope::~Scope() {
  if (pool_.undo_.size() > undoSize_) ++pool_.epoch_;
  for (; pool_.undo_.size() > undoSize_; pool_.undo_.pop_back()) {
    auto& [node, assumed] = pool_.undo_.back();
    node->assumed = std::move(assumed);
  }
  pool_.compounds_.resize(compoundSize_);
  pool_.disjunctions_.resize(disjunctionSize_);
}

}  // namespace shapeprop
