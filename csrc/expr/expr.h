#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "csrc/expr/range.h"

namespace shapeprop {

struct Node;

/// An integer: a constant, or a handle to an interned node of a `Pool`.
///
/// Every operator simplifies under what the pool assumes at that moment, so a result is only
/// valid where those assumptions hold. `==` compares structure; `eq` in condition.h reasons.
class Expr {
 public:
  Expr() = default;
  Expr(int64_t value) : value_(value) {}  // NOLINT(google-explicit-constructor)
  static Expr of(const Node* node) {
    Expr expr;
    expr.node_ = node;
    return expr;
  }

  bool isConstant() const { return node_ == nullptr; }
  /// Only meaningful if `isConstant()`.
  int64_t value() const { return value_; }
  const Node* node() const { return node_; }
  bool operator==(const Expr&) const = default;

  /// The same value, rewritten with what has been assumed since it was built.
  Expr simplified() const;
  /// The value, if what is assumed now leaves only one.
  std::optional<int64_t> constant() const;
  Range bounds() const;

  bool isSymbol() const;
  /// Whether the sizes of the inputs alone determine it.
  bool dependsOnlyOnInputs() const;
  /// Whether it may take a new value each time round some loop.
  bool variesPerIteration() const;
  /// Whether all of its symbols existed when `Pool::symbolCount()` was `mark`.
  bool predates(int mark) const;
  bool mentions(Expr symbol) const;
  /// Whether evaluating it can divide by zero.
  bool hasSymbolicDivisor() const;
  /// Its distinct symbols, oldest first.
  std::vector<Expr> symbols() const;

  /// Python integer arithmetic, as it stands: call `simplified()` first for the latest form.
  std::string str() const;

 private:
  const Node* node_ = nullptr;
  int64_t value_ = 0;
};

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);

/// Python's `//` and `%`. The caller makes sure that the divisor is not zero.
Expr floorDiv(Expr a, Expr b);
Expr mod(Expr a, Expr b);
Expr ceilDiv(Expr a, Expr b);
/// C's `/`, which rounds towards zero.
Expr truncDiv(Expr a, Expr b);

Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
Expr abs(Expr a);

/// Maps a symbol to its replacement; returns the symbol itself to keep it.
using Substitution = std::function<Expr(Expr symbol)>;

/// The replacements may belong to another pool, provided that every symbol gets one.
Expr substitute(Expr expr, const Substitution& replacement);
Expr substitute(Expr expr, Expr symbol, Expr replacement);

/// Gives a symbol's value, or nothing if it is not known.
using Valuation = std::function<std::optional<int64_t>(Expr symbol)>;

/// Plain arithmetic that uses no assumption. Empty if a symbol has no value or a step fails.
std::optional<int64_t> evaluate(Expr expr, const Valuation& valuation);

std::ostream& operator<<(std::ostream& out, Expr expr);

}  // namespace shapeprop

template <>
struct std::hash<shapeprop::Expr> {
  size_t operator()(shapeprop::Expr expr) const {
    return std::hash<const void*>()(expr.node()) ^ std::hash<int64_t>()(expr.value());
  }
};
