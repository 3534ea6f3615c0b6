#include "csrc/expr/expr.h"

#include <algorithm>

#include "csrc/expr/operators.h"

namespace shapeprop {
namespace {

void collectSymbols(const Node& node, std::vector<Expr>& found) {
  if (node.isQuotient()) {
    collectSymbols(*node.symbol.base, found);
  } else if (node.op == Op::Symbol) {
    found.push_back(Expr::of(&node));
  } else {
    node.forEachChild([&](const Node& child) { collectSymbols(child, found); });
  }
}

}  // namespace

Expr Expr::simplified() const { return isConstant() ? *this : node_->pool->simplified(*node_); }

std::optional<int64_t> Expr::constant() const {
  const Expr latest = simplified();
  return latest.isConstant() ? std::optional(latest.value_) : std::nullopt;
}

bool Expr::isSymbol() const { return !isConstant() && node_->op == Op::Symbol; }
bool Expr::dependsOnlyOnInputs() const { return isConstant() || node_->onlyInputs; }
bool Expr::variesPerIteration() const { return !isConstant() && node_->perIteration; }
bool Expr::predates(int mark) const { return isConstant() || node_->newest < mark; }
bool Expr::hasSymbolicDivisor() const { return !isConstant() && node_->symbolicDivisor; }

std::vector<Expr> Expr::symbols() const {
  std::vector<Expr> found;
  if (!isConstant()) collectSymbols(*node_, found);
  std::ranges::sort(found, [](Expr a, Expr b) { return compare(a, b) < 0; });
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

bool Expr::mentions(Expr symbol) const {
  if (symbol.isConstant() || predates(symbol.node_->newest)) return false;
  if (*this == symbol) return true;
  if (node_->isQuotient()) return of(node_->symbol.base).mentions(symbol);
  bool found = false;
  node_->forEachChild([&](const Node& child) { found = found || of(&child).mentions(symbol); });
  return found;
}

Expr operator+(Expr a, Expr b) {
  if (a == 0 || b == 0) return (a == 0 ? b : a).simplified();
  return binary(Pool::Operation::Add, a, b, checked::add, [](Pool& pool, Expr x, Expr y) {
    return pool.make(withHalvesCombined(Polynomial::of(x).plus(Polynomial::of(y))));
  });
}

Expr operator-(Expr a, Expr b) {
  if (a == b) return 0;
  const auto subtract = [](int64_t x, int64_t y) { return checked::add(x, checked::mul(y, -1)); };
  return binary(Pool::Operation::Subtract, a, b, subtract, [](Pool& pool, Expr x, Expr y) {
    return pool.make(withHalvesCombined(Polynomial::of(x).plus(Polynomial::of(y), -1)));
  });
}

Expr operator-(Expr a) { return 0 - a; }

Expr operator*(Expr a, Expr b) {
  if (a == 1 || b == 1) return (a == 1 ? b : a).simplified();
  return binary(Pool::Operation::Multiply, a, b, checked::mul, [](Pool& pool, Expr x, Expr y) {
    return pool.make(Polynomial::of(x).times(Polynomial::of(y)));
  });
}

}  // namespace shapeprop
