#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "csrc/expr/expr.h"

namespace shapeprop {

/// A sorted product of atoms: symbols, divisions, minima and maxima.
using Monomial = std::vector<const Node*>;

struct Term {
  int64_t coefficient = 0;
  Monomial factors;

  /// The atom of a term of degree one, else null.
  const Node* linearAtom() const { return factors.size() == 1 ? factors[0] : nullptr; }
  bool operator==(const Term&) const = default;
};

/// A sum of products in graded lexicographic order. Pure ring arithmetic: it uses no assumption.
struct Polynomial {
  std::vector<Term> terms;
  int64_t constant = 0;

  static Polynomial of(Expr expr);
  static Polynomial of(Term term);

  bool isZero() const { return terms.empty() && constant == 0; }
  bool operator==(const Polynomial&) const = default;

  int64_t coefficientOf(const Monomial& monomial) const;
  /// The gcd of the coefficients, leaving out the constant; 0 if there is no term.
  int64_t content() const;
  /// The atoms that divide every term and the constant.
  Monomial commonFactors() const;
  Polynomial without(const Term& term) const;
  /// Divides each coefficient, and the constant, rounding down.
  Polynomial floorDivided(int64_t divisor) const;

  /// `*this + factor * other`
  Polynomial plus(const Polynomial& other, int64_t factor = 1) const;
  Polynomial times(int64_t factor) const;
  Polynomial times(const Polynomial& other) const;
  /// Quotient and remainder, such that `*this == quotient * divisor + remainder`.
  std::pair<Polynomial, Polynomial> divide(const Polynomial& divisor) const;
};

/// The total order of expressions. It depends on structure and on the age of symbols alone.
int compare(Expr a, Expr b);

}  // namespace shapeprop
