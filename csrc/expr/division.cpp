// Floor division and modulo.

#include <algorithm>
#include <memory>
#include <numeric>

#include "csrc/expr/operators.h"

namespace shapeprop {
namespace {

Expr divideByConstant(Pool& pool, const Polynomial& dividend, int64_t divisor);

/// Divides a sum none of whose terms is a multiple of the divisor.
Expr divideRemainder(Pool& pool, const Polynomial& rest, int64_t divisor) {
  if (const Range range = boundsOf(rest).floorDiv(divisor); range.isPoint()) return range.lo;

  // (2*x + 3)//4 -> (x + 1)//2
  if (const int64_t shared = std::gcd(rest.content(), divisor); shared > 1) {
    return divideByConstant(pool, rest.floorDivided(shared), divisor / shared);
  }
  // (-x)//7 -> -((x + 6)//7)
  if (rest.terms.front().coefficient < 0) {
    return -divideByConstant(pool, Polynomial::of(divisor - 1).plus(rest, -1), divisor);
  }
  // (x//2 + y)//4 -> (x + 2*y)//8
  for (const Term& term : rest.terms) {
    const Node* atom = term.linearAtom();
    if (term.coefficient != 1 || atom == nullptr || !atom->isDivisionByConstant()) continue;
    const int64_t inner = atom->operands[1].value();
    return divideByConstant(pool, Polynomial::of(atom->operands[0]).plus(rest.without(term), inner),
                            checked::mul(inner, divisor));
  }
  const Expr numerator = pool.make(rest);
  if (numerator.isConstant()) return checked::floorDiv(numerator.value(), divisor);
  return pool.make(Op::FloorDiv, {numerator, divisor});
}

Expr divideByConstant(Pool& pool, const Polynomial& dividend, int64_t divisor) {
  if (divisor < 0) return divideByConstant(pool, dividend.times(-1), checked::abs(divisor));
  // (4*x + y + 5)//4 -> x + 1 + (y + 1)//4
  Polynomial whole{{}, checked::floorDiv(dividend.constant, divisor)};
  Polynomial rest{{}, checked::mod(dividend.constant, divisor)};
  for (const Term& term : dividend.terms) {
    if (term.coefficient % divisor == 0) {
      whole.terms.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.terms.push_back(term);
    }
  }
  return pool.make(whole) + divideRemainder(pool, rest, divisor);
}

/// The greatest term that divides both.
Polynomial commonTerm(const Polynomial& a, const Polynomial& b) {
  const int64_t coefficient = std::gcd(std::gcd(a.content(), checked::abs(a.constant)),
                                       std::gcd(b.content(), checked::abs(b.constant)));
  const Polynomial both{{{1, a.commonFactors()}, {1, b.commonFactors()}}, 0};
  return Polynomial::of(Term{coefficient, both.commonFactors()});
}

Expr divideBySymbolic(Pool& pool, Expr a, Expr b) {
  const Polynomial dividend = Polynomial::of(a);
  const Polynomial divisor = Polynomial::of(b);
  // (B*T + B)//B -> T + 1, and (B*T + i)//T -> B where 0 <= i < T
  const auto [quotient, remainder] = dividend.divide(divisor);
  if (remainder.isZero() ||
      (boundsOf(remainder).lo >= 0 && boundsOf(divisor.plus(remainder, -1)).lo >= 1)) {
    return pool.make(quotient);
  }
  // (3*B*T)//(2*B) -> (3*T)//2
  const Polynomial common = commonTerm(dividend, divisor);
  if (common != Polynomial::of(1)) {
    const auto [top, topRest] = dividend.divide(common);
    const auto [bottom, bottomRest] = divisor.divide(common);
    if (topRest.isZero() && bottomRest.isZero()) return floorDiv(pool.make(top), pool.make(bottom));
  }
  // (B*T + 3)//T -> B + 3//T
  if (!quotient.isZero() && divisor.terms.size() == 1 && divisor.constant == 0) {
    return pool.make(quotient) + floorDiv(pool.make(remainder), b);
  }
  return pool.make(Op::FloorDiv, {a, b});
}

}  // namespace

Polynomial withHalvesCombined(Polynomial sum) {
  // The divisions below subtract, and so may come back here with the same sum.
  thread_local bool isCombining = false;
  if (isCombining) return sum;
  const auto leave = [](bool* flag) { *flag = false; };
  const std::unique_ptr<bool, decltype(leave)> entered(&isCombining, leave);
  isCombining = true;
  for (size_t i = 0; sum.terms.size() > 1 && i < sum.terms.size();) {
    const Term& term = sum.terms[i++];
    const Node* half = term.linearAtom();
    if (half == nullptr || !half->isDivisionByConstant()) continue;
    const Expr dividend = half->operands[0];
    const int64_t divisor = half->operands[1].value();
    const auto sharesSymbol = [&](const Term& other) {
      return &other != &term && other.linearAtom() != nullptr &&
             other.linearAtom()->newest == half->newest;
    };
    if (divisor % 2 != 0 || std::ranges::none_of(sum.terms, sharesSymbol)) continue;
    const Polynomial whole = Polynomial::of(floorDiv(dividend, divisor / 2));
    const Polynomial otherHalf = Polynomial::of(floorDiv(dividend + divisor / 2, divisor));
    Polynomial combined = sum.without(term).plus(whole.plus(otherHalf, -1), term.coefficient);
    if (combined.terms.size() >= sum.terms.size()) continue;
    sum = std::move(combined);
    i = 0;
  }
  return sum;
}

Expr floorDiv(Expr a, Expr b) {
  if (b == 1) return a.simplified();
  return binary(Pool::Operation::FloorDiv, a, b, checked::floorDiv, [](Pool& pool, Expr x, Expr y) {
    return y.isConstant() ? divideByConstant(pool, Polynomial::of(x), y.value())
                          : divideBySymbolic(pool, x, y);
  });
}

Expr mod(Expr a, Expr b) {
  a = a.simplified();
  b = b.simplified();
  if (a.isConstant() && b.isConstant()) return checked::mod(a.value(), b.value());
  const Expr quotient = floorDiv(a, b);
  if (b.isConstant() || !quotient.hasSymbolicDivisor()) return a - b * quotient;
  return b.node()->pool->make(Op::Mod, {a, b});
}

Expr ceilDiv(Expr a, Expr b) {
  if (b.bounds().lo >= 0) return floorDiv(a - 1, b) + 1;
  return -floorDiv(-a, b);
}

Expr truncDiv(Expr a, Expr b) {
  const auto byMagnitude = [](Expr x, Expr y) {
    return floorDiv(max(x, 0), y) - floorDiv(max(-x, 0), y);
  };
  if (b.bounds().hi < 0) return byMagnitude(-a, -b);
  if (b.bounds().lo < 0) return byMagnitude(a, abs(b)) * max(-1, min(1, b));
  return byMagnitude(a, b);
}

}  // namespace shapeprop
