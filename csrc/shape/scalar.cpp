#include "csrc/shape/scalar.h"

#include <cmath>

#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using Step = Formula::Step;
using enum BinaryOp;

constexpr int64_t kMaxExponent = 62;

Range rangeOf(DType dtype) {
  const int bits = bitWidth(dtype);
  if (bits == 64) return isUnsigned(dtype) ? Range::atLeast(0) : Range();
  const int64_t count = int64_t{1} << bits;
  return isUnsigned(dtype) ? Range{0, count - 1} : Range{-count / 2, count / 2 - 1};
}

Cond compare(BinaryOp op, Expr a, Expr b) {
  if (op == Equal || op == NotEqual) return op == Equal ? eq(a, b) : ne(a, b);
  if (op == Less || op == LessEqual) return op == Less ? lt(a, b) : le(a, b);
  return op == Greater ? gt(a, b) : ge(a, b);
}

Fact power(Expr base, std::optional<int64_t> exponent) {
  if (!exponent || *exponent < 0 || *exponent > kMaxExponent) return {};
  Expr result = 1;
  for (int64_t i = 0; i < *exponent; ++i) result = result * base;
  return result;
}

Fact bitwise(BinaryOp op, Expr a, Expr b) {
  const auto x = a.constant();
  const auto y = b.constant();
  if (!x || !y) return {};
  return Expr(op == And ? *x & *y : op == Or ? *x | *y : *x ^ *y);
}

Fact computeIntegers(BinaryOp op, Expr a, Expr b) {
  if (op == FloorDivide || op == TruncDivide || op == Remainder || op == Fmod) {
    demand(ne(b, 0), "integer division by zero");
  }
  switch (op) {
    case Add:
      return a + b;
    case Subtract:
      return a - b;
    case Multiply:
      return a * b;
    case TrueDivide:
      return {};
    case FloorDivide:
      return floorDiv(a, b);
    case TruncDivide:
      return truncDiv(a, b);
    case Remainder:
      return mod(a, b);
    case Fmod:
      return a.bounds().lo >= 0 && b.bounds().lo >= 0 ? mod(a, b) : a - b * truncDiv(a, b);
    case Power:
      return power(a, b.constant());
    case Min:
      return min(a, b);
    case Max:
      return max(a, b);
    case And:
    case Or:
    case Xor:
      return bitwise(op, a, b);
    default:
      return compare(op, a, b);
  }
}

Real roundReal(const Real& value, Rounding rounding, DType dtype) {
  const auto integer = value.rounded(rounding);
  return integer ? Real::of(*integer, dtype) : Real(value.formula().whole(rounding));
}

Real roundHalfToEven(const Real& value, DType dtype) {
  const auto up = Real::add(value, Real(0.5), DType::Float64).rounded(Rounding::Floor);
  const auto down = Real::add(value, Real(-0.5), DType::Float64).rounded(Rounding::Ceil);
  // They differ only at a tie, and this is then the even one.
  if (up && down) return Real::of(floorDiv(*up, 2) + floorDiv(*down + 1, 2), dtype);
  return Real(Formula::apply(Step::Round, dtype, value.formula()));
}

/// The integer that `value` is, if it is one.
std::optional<Expr> asWhole(const Real& value) {
  const auto floor = value.rounded(Rounding::Floor);
  return floor == value.rounded(Rounding::Ceil) ? floor : std::nullopt;
}

Fact computeReals(BinaryOp op, const Real& a, const Real& b, DType dtype) {
  if (op == Add || op == Subtract) return Real::add(a, op == Add ? b : -b, dtype);
  if (op == Multiply) return Real::multiply(a, b, dtype);
  if (op == TrueDivide) return Real::divide(a, b, dtype);
  if (op == TruncDivide) return roundReal(Real::divide(a, b, dtype), Rounding::Trunc, dtype);
  if (isComparison(op)) {
    const auto sign = Real::difference(a, b);
    return sign ? Fact(compare(op, *sign, 0)) : Fact();
  }
  const auto x = a.constant();
  const auto y = b.constant();
  // Libraries differ in the last bit of a float's power, so only doubles are followed.
  if (op == Power && x && y && dtype == DType::Float64) return Real(std::pow(*x, *y));
  if ((op == Min || op == Max) && x && y && !std::isnan(*x) && !std::isnan(*y)) {
    return Real(op == Min ? std::min(*x, *y) : std::max(*x, *y));
  }
  const auto wholeA = asWhole(a);
  const auto wholeB = asWhole(b);
  const bool divides = op == FloorDivide || op == Remainder || op == Fmod;
  if ((op == Min || op == Max) && (!wholeA || !wholeB)) {
    return Real(Formula::apply(op == Min ? Step::Min : Step::Max, dtype, a.formula(), b.formula()));
  }
  if (!wholeA || !wholeB || !(op == Min || op == Max || (divides && ne(*wholeB, 0).isTrue()))) {
    return Real();
  }
  // Whole numbers past the type's precision divide inexactly.
  const int64_t limit = int64_t{1} << (dtype == DType::Float64 ? 53 : 24);
  if (divides && !Range{-limit, limit}.contains(wholeA->bounds())) return Real();
  return Real::of(computeIntegers(op, *wholeA, *wholeB).integer(), dtype);
}

Fact computeBools(BinaryOp op, const Cond& a, const Cond& b) {
  if (op == And || op == Multiply || op == Min) return a && b;
  if (op == Or || op == Add || op == Max) return a || b;
  if (op == Xor || op == NotEqual) return (a && !b) || (!a && b);
  if (op == Equal) return (a && b) || (!a && !b);
  return isComparison(op) ? Fact(compare(op, indicator(a), indicator(b))) : Fact();
}

Fact computeUnary(UnaryOp op, const Real& value, DType dtype) {
  const auto constant = value.constant();
  switch (op) {
    case UnaryOp::Negate:
      return -value;
    case UnaryOp::Abs:
      return constant ? Real(std::abs(*constant)) : Real();
    case UnaryOp::Floor:
      return roundReal(value, Rounding::Floor, dtype);
    case UnaryOp::Ceil:
      return roundReal(value, Rounding::Ceil, dtype);
    case UnaryOp::Trunc:
      return roundReal(value, Rounding::Trunc, dtype);
    case UnaryOp::Round:
      if (constant) return Real(std::nearbyint(*constant));
      return asWhole(value) ? value : roundHalfToEven(value, dtype);
    case UnaryOp::Sqrt:
      return constant ? Real(std::sqrt(*constant)).convertedTo(dtype)
                      : Real(Formula::apply(Step::Sqrt, dtype, value.formula()));
    case UnaryOp::Reciprocal:
      return Real::divide(Real(1), value, dtype);
    case UnaryOp::Not:
      break;
  }
  return {};
}

}  // namespace

bool isComparison(BinaryOp op) { return op >= Equal && op <= GreaterEqual; }

DType scalarType(const Fact& number) {
  if (number.is(Kind::Int)) return DType::Int64;
  if (number.is(Kind::Float)) return DType::Float64;
  return number.is(Kind::Bool) ? DType::Bool : DType::Unknown;
}

std::optional<Expr> toInteger(const Real& value, Rounding rounding) {
  if (const auto exact = value.rounded(rounding)) return exact;
  const Formula formula = value.constant() ? Formula() : value.formula().whole(rounding);
  if (!formula) return std::nullopt;
  return SymbolMap::instance().define(freshInt(formula.bounds()), formula);
}

Fact convert(const Fact& number, DType dtype) {
  if (number.is(Kind::Bool)) {
    return dtype == DType::Bool ? number : convert(indicator(number.truth()), dtype);
  }
  if (number.is(Kind::Int)) {
    const Expr value = number.integer();
    if (dtype == DType::Bool) return ne(value, 0);
    if (isFloating(dtype)) return Real::of(value, dtype);
    return isInteger(dtype) && rangeOf(dtype).contains(value.bounds()) ? number : Fact();
  }
  if (!number.is(Kind::Float)) return {};
  if (isFloating(dtype)) return number.real().convertedTo(dtype);
  if (dtype == DType::Bool) return computeReals(NotEqual, number.real(), Real(0), DType::Float64);
  const auto truncated = toInteger(number.real(), Rounding::Trunc);
  return truncated ? convert(*truncated, dtype) : Fact();
}

Fact compute(BinaryOp op, const Fact& a, const Fact& b, DType dtype) {
  try {
    const Fact x = convert(a, dtype);
    const Fact y = convert(b, dtype);
    if (x.isUnknown() || y.isUnknown()) return {};
    if (x.is(Kind::Bool)) return computeBools(op, x.truth(), y.truth());
    if (x.is(Kind::Float)) return computeReals(op, x.real(), y.real(), dtype);
    const Fact result = computeIntegers(op, x.integer(), y.integer());
    return isComparison(op) ? result : convert(result, dtype);
  } catch (const Overflow&) {
    return {};
  }
}

Fact compute(UnaryOp op, const Fact& a, DType dtype) {
  Fact x = convert(a, dtype);
  if (x.is(Kind::Float)) return computeUnary(op, x.real(), dtype);
  if (x.is(Kind::Bool)) return op == UnaryOp::Not ? Fact(!x.truth()) : Fact();
  if (!x.is(Kind::Int) || op == UnaryOp::Sqrt || op == UnaryOp::Reciprocal) return {};
  if (op == UnaryOp::Negate) return convert(-x.integer(), dtype);
  if (op == UnaryOp::Not) return convert(-1 - x.integer(), dtype);
  return op == UnaryOp::Abs ? convert(abs(x.integer()), dtype) : x;
}

std::optional<Expr> wholeNumber(const Fact& number) {
  if (number.is(Kind::Int)) return number.integer();
  const Fact real = convert(number, DType::Float64);
  if (!real.is(Kind::Float)) return std::nullopt;
  const auto floor = real.real().rounded(Rounding::Floor);
  return floor == real.real().rounded(Rounding::Ceil) ? floor : std::nullopt;
}

Fact choose(const Fact& condition, const Fact& a, const Fact& b) {
  if (a == b) return a;
  if (!condition.is(Kind::Bool)) return {};
  const Cond holds = condition.truth().simplified();
  if (holds.isDecided()) return holds.isTrue() ? a : b;
  if (a.is(Kind::Int) && b.is(Kind::Int)) return select(holds, a.integer(), b.integer());
  if (a.is(Kind::Bool) && b.is(Kind::Bool)) return (holds && a.truth()) || (!holds && b.truth());
  return {};
}

}  // namespace shapeprop
