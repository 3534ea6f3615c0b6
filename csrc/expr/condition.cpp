#include "csrc/expr/condition.h"

#include <algorithm>

#include "csrc/expr/operators.h"

namespace shapeprop {
namespace {

constexpr size_t kMaxExtremaToSplit = 2;

bool isLinearExtremum(const Term& term) {
  return term.linearAtom() != nullptr && term.linearAtom()->isExtremum();
}

/// `Min(a, b) + rest >= 0` as conditions on `a` and `b`, unless that leaves a disjunction, which
/// the range analysis could not use.
std::optional<Cond> splitExtremum(Pool& pool, const Polynomial& sum) {
  if (static_cast<size_t>(std::ranges::count_if(sum.terms, isLinearExtremum)) >
      kMaxExtremaToSplit) {
    return std::nullopt;
  }
  for (const Term& term : sum.terms) {
    if (!isLinearExtremum(term)) continue;
    const bool needsAll = (term.linearAtom()->op == Op::Min) == (term.coefficient > 0);
    Cond result(needsAll);
    for (const Expr operand : term.linearAtom()->operands) {
      const Cond part = Cond::nonNegative(
          pool.make(sum.without(term).plus(Polynomial::of(operand), term.coefficient)));
      result = needsAll ? result && part : result || part;
    }
    if (result.kind() != Cond::Kind::Any) return result;
  }
  return std::nullopt;
}

/// `(N + 3)//4 >= 100` -> `N >= 397`
std::optional<Cond> invertDivision(Pool& pool, const Polynomial& sum) {
  const Term& term = sum.terms.front();
  const Node* atom = term.linearAtom();
  if (sum.terms.size() != 1 || atom == nullptr || !atom->isDivisionByConstant()) {
    return std::nullopt;
  }
  const int64_t divisor = atom->operands[1].value();
  const int64_t slack = term.coefficient > 0 ? 0 : divisor - 1;
  int64_t offset = 0;
  if (__builtin_mul_overflow(sum.constant, divisor, &offset) ||
      __builtin_add_overflow(offset, slack, &offset)) {
    return std::nullopt;
  }
  return Cond::nonNegative(
      pool.make(Polynomial::of(offset).plus(Polynomial::of(atom->operands[0]), term.coefficient)));
}

/// `B*T - B*U` -> `T - U`, for a comparison with zero, where `B` is positive.
Polynomial withoutPositiveFactors(const Polynomial& sum) {
  Monomial common = sum.commonFactors();
  std::erase_if(common, [](const Node* atom) { return boundsAsStated(*atom).lo < 1; });
  if (common.empty()) return sum;
  const auto [quotient, remainder] = sum.divide(Polynomial::of(Term{1, common}));
  return remainder.isZero() ? quotient : sum;
}

}  // namespace

Cond Cond::nonNegative(Expr expr) {
  expr = expr.simplified();
  const Range range = expr.bounds();
  if (range.lo >= 0 || range.hi < 0) return Cond(range.lo >= 0);
  Pool& pool = *expr.node()->pool;
  const Polynomial stated = Polynomial::of(expr);
  Polynomial sum = withoutPositiveFactors(stated);
  if (sum.content() > 1) sum = sum.floorDivided(sum.content());
  if (sum != stated) return nonNegative(pool.make(sum));
  if (auto simpler = invertDivision(pool, sum)) return *simpler;
  if (auto simpler = splitExtremum(pool, sum)) return *simpler;
  return {Kind::NonNegative, expr};
}

Cond Cond::zero(Expr expr) {
  expr = expr.simplified();
  if (expr.isConstant()) return Cond(expr.value() == 0);
  const Range range = expr.bounds();
  if (!range.contains(0) || expr.node()->assumed.nonZero) return Cond(false);
  const Polynomial stated = Polynomial::of(expr);
  Polynomial sum = withoutPositiveFactors(stated);
  if (sum.terms.empty() || sum.constant % sum.content() != 0) return Cond(sum.isZero());
  sum = sum.floorDivided(sum.terms.front().coefficient < 0 ? -sum.content() : sum.content());
  if (sum != stated) return zero(expr.node()->pool->make(sum));

  // `Min(512, T) == T` and `H//4 == 7` say more as inequalities.
  const Node* lone = sum.terms.size() == 1 ? sum.terms.front().linearAtom() : nullptr;
  const bool oneSided = range.lo == 0 || range.hi == 0;
  if ((lone != nullptr && (lone->isDivisionByConstant() || lone->isExtremum())) ||
      (oneSided && std::ranges::any_of(sum.terms, isLinearExtremum))) {
    return nonNegative(expr) && nonNegative(-expr);
  }
  return {Kind::Zero, expr};
}

Cond eq(Expr a, Expr b) {
  if (a == b) return Cond(true);
  if (a.bounds().intersect(b.bounds()).isEmpty()) return Cond(false);
  if (a.isConstant() && b.isConstant()) return Cond(false);
  return Cond::zero(a - b);
}

Cond ge(Expr a, Expr b) {
  if (a.isConstant() && b.isConstant()) return Cond(a.value() >= b.value());
  // Tried first because `a - b` overflows for the customary "no limit" values.
  const Range left = a.bounds();
  const Range right = b.bounds();
  if (left.hasLo() && right.hasHi() && left.lo >= right.hi) return Cond(true);
  if (left.hi < right.lo) return Cond(false);
  return Cond::nonNegative(a - b);
}

Cond operator!(const Cond& condition) {
  using Kind = Cond::Kind;
  const Expr expr = condition.expr_;
  switch (condition.kind_) {
    case Kind::True:
    case Kind::False:
      return Cond(condition.isFalse());
    case Kind::NonNegative:
      return Cond::nonNegative(-1 - expr);
    case Kind::NonZero:
      return Cond::zero(expr);
    case Kind::Zero:
      if (expr.bounds().lo >= 0) return Cond::nonNegative(expr - 1);
      if (expr.bounds().hi <= 0) return Cond::nonNegative(-1 - expr);
      return {Kind::NonZero, expr};
    case Kind::All:
    case Kind::Any:
      break;
  }
  const bool all = condition.kind_ == Kind::All;
  Cond result(!all);
  for (const Cond& part : condition.parts()) result = all ? result || !part : result && !part;
  return result;
}

Cond Cond::combine(Kind kind, const Cond& a, const Cond& b) {
  const Kind absorbing = kind == Kind::All ? Kind::False : Kind::True;
  if (a.isDecided()) return a.kind_ == absorbing ? a : b;
  if (b.isDecided()) return b.kind_ == absorbing ? b : a;
  const auto partsOf = [kind](const Cond& side) {
    return side.kind_ == kind ? side.parts() : std::span(&side, 1);
  };
  std::vector<Cond> parts(partsOf(a).begin(), partsOf(a).end());
  for (const Cond& part : partsOf(b)) {
    if (std::ranges::find(parts, part) == parts.end()) parts.push_back(part);
  }
  if (parts.size() == 1) return parts.front();
  Cond result(kind, 0);
  result.parts_ = std::make_shared<const std::vector<Cond>>(std::move(parts));
  return kind == Kind::Any && result.pool()->isAssumed(result) ? Cond(true) : result;
}

Cond operator&&(const Cond& a, const Cond& b) { return Cond::combine(Cond::Kind::All, a, b); }
Cond operator||(const Cond& a, const Cond& b) { return Cond::combine(Cond::Kind::Any, a, b); }

bool Cond::operator==(const Cond& other) const {
  return kind_ == other.kind_ && expr_ == other.expr_ && std::ranges::equal(parts(), other.parts());
}

Cond Cond::map(const std::function<Expr(Expr)>& image) const {
  if (isDecided()) return *this;
  if (kind_ == Kind::NonNegative) return nonNegative(image(expr_));
  if (kind_ == Kind::Zero) return zero(image(expr_));
  if (kind_ == Kind::NonZero) return !zero(image(expr_));
  std::vector<Cond> images;
  for (const Cond& part : parts()) images.push_back(part.map(image));
  // Joining them again takes quadratic time.
  if (kind_ == Kind::All && std::ranges::equal(images, parts())) return *this;
  Cond result(kind_ == Kind::All);
  for (const Cond& part : images) result = combine(kind_, result, part);
  return result;
}

Cond Cond::simplified() const {
  return map([](Expr expr) { return expr; });
}

bool Cond::allExprs(const std::function<bool(Expr)>& test) const {
  if (parts().empty()) return isDecided() || test(expr_);
  return std::ranges::all_of(parts(), [&](const Cond& part) { return part.allExprs(test); });
}

Pool* Cond::pool() const {
  if (isDecided()) return nullptr;
  return parts().empty() ? expr_.node()->pool : parts().front().pool();
}

bool implies(const Cond& premise, const Cond& conclusion) {
  if (premise.isFalse() || premise == conclusion) return true;
  if (premise.isTrue()) return conclusion.simplified().isTrue();
  const Pool::Scope scope(*premise.pool());
  return !premise.pool()->assume(premise) || conclusion.simplified().isTrue();
}

}  // namespace shapeprop
