#include "csrc/expr/polynomial.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "csrc/expr/node.h"

namespace shapeprop {
namespace {

constexpr size_t kMaxProductTerms = 1024;
constexpr int kMaxDivisionSteps = 256;

template <typename T>
int threeWay(T a, T b) {
  return (a > b) - (a < b);
}

bool atomBefore(const Node* a, const Node* b) { return compare(Expr::of(a), Expr::of(b)) < 0; }

int compareMonomials(const Monomial& a, const Monomial& b) {
  if (a.size() != b.size()) return threeWay(b.size(), a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return compare(Expr::of(a[i]), Expr::of(b[i]));
  }
  return 0;
}

int compareSums(const Polynomial& a, const Polynomial& b) {
  if (a.terms.size() != b.terms.size()) return threeWay(a.terms.size(), b.terms.size());
  for (size_t i = 0; i < a.terms.size(); ++i) {
    if (const int order = compareMonomials(a.terms[i].factors, b.terms[i].factors)) return order;
    if (const int order = threeWay(a.terms[i].coefficient, b.terms[i].coefficient)) return order;
  }
  return threeWay(a.constant, b.constant);
}

int compareSymbols(const Node& a, const Node& b) {
  if (a.newest != b.newest) return threeWay(a.newest, b.newest);
  // Equal ages: quotients of one symbol.
  if (a.symbol.base == b.symbol.base) {
    return threeWay(std::pair(a.symbol.modulus, a.symbol.residue),
                    std::pair(b.symbol.modulus, b.symbol.residue));
  }
  if (!a.isQuotient() || !b.isQuotient()) return threeWay(a.isQuotient(), b.isQuotient());
  return compareSymbols(*a.symbol.base, *b.symbol.base);
}

Polynomial timesTerm(const Polynomial& polynomial, const Term& factor) {
  // The order of monomials survives multiplication, so the result needs no sorting.
  Polynomial product;
  for (const Term& term : polynomial.terms) {
    Term& made = product.terms.emplace_back();
    made.coefficient = checked::mul(term.coefficient, factor.coefficient);
    std::ranges::merge(term.factors, factor.factors, std::back_inserter(made.factors), atomBefore);
  }
  if (polynomial.constant != 0) {
    product.terms.push_back(
        {checked::mul(polynomial.constant, factor.coefficient), factor.factors});
  }
  return product;
}

std::optional<Term> divideTerms(const Term& term, const Term& divisor) {
  if (checked::mod(term.coefficient, divisor.coefficient) != 0 ||
      !std::ranges::includes(term.factors, divisor.factors, atomBefore)) {
    return std::nullopt;
  }
  Term quotient{checked::floorDiv(term.coefficient, divisor.coefficient), {}};
  std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(quotient.factors),
                              atomBefore);
  return quotient;
}

Term leadingTerm(const Polynomial& polynomial) {
  return polynomial.terms.empty() ? Term{polynomial.constant, {}} : polynomial.terms.front();
}

}  // namespace

int compare(Expr a, Expr b) {
  if (a == b) return 0;
  if (a.isConstant() && b.isConstant()) return threeWay(a.value(), b.value());
  if (a.isConstant() || b.isConstant()) return a.isConstant() ? -1 : 1;
  const Node& left = *a.node();
  const Node& right = *b.node();
  if (left.newest != right.newest) return threeWay(left.newest, right.newest);
  if (left.op != right.op) return threeWay(left.op, right.op);
  if (left.op == Op::Symbol) return compareSymbols(left, right);
  if (left.op == Op::Sum) return compareSums(left.sum, right.sum);
  for (size_t i = 0; i < std::min(left.operands.size(), right.operands.size()); ++i) {
    if (const int order = compare(left.operands[i], right.operands[i])) return order;
  }
  return threeWay(left.operands.size(), right.operands.size());
}

Polynomial Polynomial::of(Expr expr) {
  if (expr.isConstant()) return {{}, expr.value()};
  if (expr.node()->op == Op::Sum) return expr.node()->sum;
  return of(Term{1, {expr.node()}});
}

Polynomial Polynomial::of(Term term) {
  if (term.factors.empty() || term.coefficient == 0) return {{}, term.coefficient};
  return {{std::move(term)}, 0};
}

int64_t Polynomial::coefficientOf(const Monomial& monomial) const {
  const auto found = std::ranges::find(terms, monomial, &Term::factors);
  return found == terms.end() ? 0 : found->coefficient;
}

int64_t Polynomial::content() const {
  int64_t divisor = 0;
  for (const Term& term : terms) divisor = std::gcd(divisor, checked::abs(term.coefficient));
  return divisor;
}

Monomial Polynomial::commonFactors() const {
  if (terms.empty() || constant != 0) return {};
  Monomial common = terms.front().factors;
  for (const Term& term : terms) {
    Monomial shared;
    std::ranges::set_intersection(common, term.factors, std::back_inserter(shared), atomBefore);
    common = std::move(shared);
  }
  return common;
}

Polynomial Polynomial::without(const Term& term) const { return plus(of(term), -1); }

Polynomial Polynomial::floorDivided(int64_t divisor) const {
  Polynomial result{{}, checked::floorDiv(constant, divisor)};
  for (const Term& term : terms) {
    if (const int64_t coefficient = checked::floorDiv(term.coefficient, divisor)) {
      result.terms.push_back({coefficient, term.factors});
    }
  }
  return result;
}

Polynomial Polynomial::plus(const Polynomial& other, int64_t factor) const {
  Polynomial result{{}, checked::add(constant, checked::mul(other.constant, factor))};
  result.terms.reserve(terms.size() + other.terms.size());
  auto mine = terms.begin();
  for (const Term& theirs : other.terms) {
    while (mine != terms.end() && compareMonomials(mine->factors, theirs.factors) < 0) {
      result.terms.push_back(*mine++);
    }
    int64_t coefficient = checked::mul(theirs.coefficient, factor);
    if (mine != terms.end() && mine->factors == theirs.factors) {
      coefficient = checked::add(coefficient, (mine++)->coefficient);
    }
    if (coefficient != 0) result.terms.push_back({coefficient, theirs.factors});
  }
  result.terms.insert(result.terms.end(), mine, terms.end());
  return result;
}

Polynomial Polynomial::times(int64_t factor) const { return Polynomial().plus(*this, factor); }

Polynomial Polynomial::times(const Polynomial& other) const {
  if (terms.size() * other.terms.size() > kMaxProductTerms) throw Overflow();
  Polynomial product = times(other.constant);
  for (const Term& term : other.terms) product = product.plus(timesTerm(*this, term));
  return product;
}

std::pair<Polynomial, Polynomial> Polynomial::divide(const Polynomial& divisor) const {
  const Term lead = leadingTerm(divisor);
  Polynomial quotient;
  Polynomial remainder;
  Polynomial rest = *this;
  for (int step = 0; !rest.isZero() && step < kMaxDivisionSteps; ++step) {
    const Term top = leadingTerm(rest);
    if (const auto part = divideTerms(top, lead)) {
      quotient = quotient.plus(of(*part));
      rest = rest.plus(divisor.times(of(*part)), -1);
    } else {
      remainder = remainder.plus(of(top));
      rest = rest.without(top);
    }
  }
  return {quotient, remainder.plus(rest)};
}

}  // namespace shapeprop
