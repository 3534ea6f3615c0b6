#include "csrc/shape/real.h"

#include <bit>
#include <cmath>
#include <format>
#include <numeric>

#include "csrc/expr/polynomial.h"

namespace shapeprop {
namespace {

/// Every integer up to this is a value of the type; 0 for types whose rounding is not followed.
int64_t exactLimit(DType dtype) {
  if (dtype == DType::Float64) return int64_t{1} << 53;
  return dtype == DType::Float32 ? int64_t{1} << 24 : 0;
}

bool within(Expr expr, int64_t limit) { return Range{-limit, limit}.contains(expr.bounds()); }

/// `expr` less the powers of two that divide it, which cost no precision.
Expr significand(Expr expr) {
  const Polynomial sum = Polynomial::of(expr.simplified());
  const auto content = static_cast<uint64_t>(std::gcd(sum.content(), checked::abs(sum.constant)));
  return content == 0 ? expr : floorDiv(expr, int64_t{1} << std::countr_zero(content));
}

}  // namespace

Real Real::of(Expr integer, DType dtype) {
  if (const auto value = integer.constant()) {
    if (dtype == DType::Float32) return Real(static_cast<float>(*value));
    return Real(static_cast<double>(*value)).convertedTo(dtype);
  }
  const Real real = ofRatio(integer, 1, dtype);
  return real.exactRatio() ? real : Real(Formula::size(integer, dtype));
}

Real Real::ofRatio(Expr top, Expr bottom, DType dtype) {
  if (bottom.bounds().hi < 0) return ofRatio(-top, -bottom, dtype);
  const int64_t limit = exactLimit(dtype);
  if (limit == 0 || bottom.bounds().lo < 1) return {};
  if (mod(top, bottom) == 0) {
    top = floorDiv(top, bottom);
    bottom = 1;
  }
  const auto divisor = bottom.constant();
  const bool exact = divisor && std::has_single_bit(static_cast<uint64_t>(*divisor)) &&
                     within(significand(top), limit);
  // A quotient that is no integer is 1/bottom away from one, and rounding moves it by less.
  if (!exact && !within(top, limit)) return {};
  Real real;
  real.ratio_ = Ratio{top, bottom, exact, exact ? 0 : limit};
  return real;
}

std::optional<Real::Ratio> Real::exactRatio() const {
  if (ratio_) return ratio_->exact ? ratio_ : std::nullopt;
  constexpr int kMaxShift = 16;
  constexpr double kMaxMagnitude = 0x1p46;
  if (!constant_ || !(std::abs(*constant_) < kMaxMagnitude)) return std::nullopt;
  for (int shift = 0; shift <= kMaxShift; ++shift) {
    const double scaled = std::ldexp(*constant_, shift);
    if (scaled == std::floor(scaled)) {
      return Ratio{static_cast<int64_t>(scaled), int64_t{1} << shift, true};
    }
  }
  return std::nullopt;
}

Formula Real::formula() const {
  if (constant_) return Formula::constant(*constant_);
  if (!ratio_ || !ratio_->exact) return formula_;
  Formula top = Formula::size(ratio_->top, DType::Float64);
  if (ratio_->bottom == 1) return top;
  return Formula::apply(Formula::Step::Divide, DType::Float64, top, of(ratio_->bottom).formula());
}

Real Real::madeBy(Formula::Step step, DType dtype, const Real& a, const Real& b) const {
  Real result = *this;
  if (!exactRatio()) result.formula_ = Formula::apply(step, dtype, a.formula(), b.formula());
  return result;
}

Real Real::convertedTo(DType dtype) const {
  if (exactLimit(dtype) == 0) return {};
  if (dtype == DType::Float64) return *this;
  if (constant_) return Real(static_cast<float>(*constant_));
  Real result = ratio_ ? ofRatio(ratio_->top, ratio_->bottom, dtype) : Real();
  if (!result.exactRatio()) {
    result.formula_ = Formula::apply(Formula::Step::Convert, dtype, formula());
  }
  return result;
}

std::optional<Expr> Real::rounded(Rounding rounding) const {
  if (constant_) {
    if (!(std::abs(*constant_) < 0x1p62)) return std::nullopt;
    if (rounding == Rounding::Trunc) return static_cast<int64_t>(*constant_);
    return static_cast<int64_t>(rounding == Rounding::Floor ? std::floor(*constant_)
                                                            : std::ceil(*constant_));
  }
  if (!ratio_) return formula_.rounded(rounding);
  if (rounding == Rounding::Trunc) return truncDiv(ratio_->top, ratio_->bottom);
  return rounding == Rounding::Floor ? floorDiv(ratio_->top, ratio_->bottom)
                                     : ceilDiv(ratio_->top, ratio_->bottom);
}

Real Real::map(const std::function<Expr(Expr)>& image) const {
  Real result = *this;
  if (ratio_)
    result.ratio_ = Ratio{image(ratio_->top), image(ratio_->bottom), ratio_->exact, ratio_->limit};
  result.formula_ = formula_.map(image);
  return result;
}

std::string Real::str() const {
  if (constant_) return std::format("{}", *constant_);
  if (!ratio_) return "float";
  const std::string top = "float(" + ratio_->top.simplified().str() + ")";
  return ratio_->bottom == 1 ? top : top + "/(" + ratio_->bottom.simplified().str() + ")";
}

Real Real::operator-() const {
  if (constant_) return Real(-*constant_);
  Real result = *this;
  if (result.ratio_) result.ratio_->top = -result.ratio_->top;
  result.formula_ = Formula::apply(Formula::Step::Negate, DType::Float64, formula_);
  return result;
}

// Computing in double and rounding to float gives float's own result for + * and /.

Real Real::add(const Real& a, const Real& b, DType dtype) {
  if (a.constant_ && b.constant_) return Real(*a.constant_ + *b.constant_).convertedTo(dtype);
  const auto x = a.exactRatio();
  const auto y = b.exactRatio();
  if (!x || !y) return Real().madeBy(Formula::Step::Add, dtype, a, b);
  const Expr bottom = max(x->bottom, y->bottom);
  return ofRatio(x->top * floorDiv(bottom, x->bottom) + y->top * floorDiv(bottom, y->bottom),
                 bottom, dtype)
      .madeBy(Formula::Step::Add, dtype, a, b);
}

Real Real::multiply(const Real& a, const Real& b, DType dtype) {
  if (a.constant_ && b.constant_) return Real(*a.constant_ * *b.constant_).convertedTo(dtype);
  const auto x = a.exactRatio();
  const auto y = b.exactRatio();
  const Real product = x && y ? ofRatio(x->top * y->top, x->bottom * y->bottom, dtype) : Real();
  return product.madeBy(Formula::Step::Multiply, dtype, a, b);
}

Real Real::divide(const Real& a, const Real& b, DType dtype) {
  if (a.constant_ && b.constant_) return Real(*a.constant_ / *b.constant_).convertedTo(dtype);
  const auto x = a.exactRatio();
  const auto y = b.exactRatio();
  const Real quotient = x && y ? ofRatio(x->top * y->bottom, x->bottom * y->top, dtype) : Real();
  return quotient.madeBy(Formula::Step::Divide, dtype, a, b);
}

std::optional<Expr> Real::difference(const Real& a, const Real& b) {
  if (a.constant_ && b.constant_) {
    if (std::isnan(*a.constant_) || std::isnan(*b.constant_)) return std::nullopt;
    return (*a.constant_ > *b.constant_ ? 1 : 0) - (*a.constant_ < *b.constant_ ? 1 : 0);
  }
  auto x = a.exactRatio();
  auto y = b.exactRatio();
  // Rounding never carries a ratio onto or past a fraction that leaves it enough bits.
  const auto staysBeside = [](const std::optional<Ratio>& rounded, const Ratio& fraction) {
    return rounded && within(rounded->top, rounded->limit / fraction.bottom.bounds().hi);
  };
  if (!x && y && (y->bottom == 1 || staysBeside(a.ratio_, *y))) x = a.ratio_;
  if (!y && x && x->exact && (x->bottom == 1 || staysBeside(b.ratio_, *x))) y = b.ratio_;
  if (!x || !y) return std::nullopt;
  return x->top * y->bottom - y->top * x->bottom;
}

}  // namespace shapeprop
