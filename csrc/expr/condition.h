#pragma once

#include <memory>
#include <span>

#include "csrc/expr/expr.h"

namespace shapeprop {

/// A statement about integers, in negation normal form.
///
/// Like an `Expr` it is decided as it is built, under the pool's assumptions: `ge(n, 1).isTrue()`
/// asks for a proof. Neither `isTrue()` nor `isFalse()` means that it is open.
class Cond {
 public:
  enum class Kind : uint8_t { True, False, Zero, NonZero, NonNegative, All, Any };

  explicit Cond(bool value = true) : kind_(value ? Kind::True : Kind::False) {}

  static Cond zero(Expr expr);
  static Cond nonNegative(Expr expr);

  Kind kind() const { return kind_; }
  /// What is compared with zero.
  Expr expr() const { return expr_; }
  /// The operands of `All` and `Any`.
  std::span<const Cond> parts() const { return parts_ ? *parts_ : std::span<const Cond>(); }

  bool isTrue() const { return kind_ == Kind::True; }
  bool isFalse() const { return kind_ == Kind::False; }
  bool isDecided() const { return isTrue() || isFalse(); }
  bool operator==(const Cond& other) const;

  /// Decided again, with what has been assumed since it was built.
  Cond simplified() const;
  Cond map(const std::function<Expr(Expr)>& image) const;
  /// Whether `test` holds for each expression in it.
  bool allExprs(const std::function<bool(Expr)>& test) const;
  /// The pool of its expressions; null if it is decided.
  class Pool* pool() const;

  /// A Python condition.
  std::string str() const;

  friend Cond operator!(const Cond& condition);
  friend Cond operator&&(const Cond& a, const Cond& b);
  friend Cond operator||(const Cond& a, const Cond& b);

 private:
  Cond(Kind kind, Expr expr) : kind_(kind), expr_(expr) {}
  static Cond combine(Kind kind, const Cond& a, const Cond& b);

  Kind kind_;
  Expr expr_;
  std::shared_ptr<const std::vector<Cond>> parts_;
};

Cond eq(Expr a, Expr b);
Cond ge(Expr a, Expr b);
inline Cond ne(Expr a, Expr b) { return !eq(a, b); }
inline Cond le(Expr a, Expr b) { return ge(b, a); }
inline Cond lt(Expr a, Expr b) { return !ge(a, b); }
inline Cond gt(Expr a, Expr b) { return lt(b, a); }

/// Whether `conclusion` is proved once `premise` is assumed.
bool implies(const Cond& premise, const Cond& conclusion);

/// 1 where the condition holds and 0 elsewhere.
Expr indicator(const Cond& condition);

/// `a if condition else b`, in the simplest exact form that is found.
Expr select(const Cond& condition, Expr a, Expr b);

/// Empty if the symbols without a value leave it open.
std::optional<bool> evaluate(const Cond& condition, const Valuation& valuation);

std::ostream& operator<<(std::ostream& out, const Cond& condition);

}  // namespace shapeprop
