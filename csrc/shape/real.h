#pragma once

#include <optional>
#include <string>

#include "csrc/expr/condition.h"
#include "csrc/shape/formula.h"

namespace shapeprop {

/// A floating-point number: a constant, a ratio of sizes, a formula, or unknown.
///
/// A ratio is kept only while floating-point rounding provably cannot change its floor or its
/// ceiling, so that `math.ceil(H / 2)` is exact and `int(H * 0.3)` is not guessed.
class Real {
 public:
  Real() = default;
  explicit Real(double constant) : constant_(constant) {}
  explicit Real(Formula formula) : formula_(std::move(formula)) {}
  /// The result of converting `integer` to `dtype`.
  static Real of(Expr integer, DType dtype = DType::Float64);

  std::optional<double> constant() const { return constant_; }
  Formula formula() const;
  bool operator==(const Real&) const = default;

  Real convertedTo(DType dtype) const;
  std::optional<Expr> rounded(Rounding rounding) const;
  Real map(const std::function<Expr(Expr)>& image) const;
  std::string str() const;

  // The operands must already be of `dtype`.
  static Real add(const Real& a, const Real& b, DType dtype);
  static Real multiply(const Real& a, const Real& b, DType dtype);
  static Real divide(const Real& a, const Real& b, DType dtype);
  Real operator-() const;
  /// An integer with the sign of `a - b`, if there is one. Not for NaN.
  static std::optional<Expr> difference(const Real& a, const Real& b);

 private:
  struct Ratio {
    Expr top;
    /// Positive.
    Expr bottom;
    /// False once it has been rounded; no further arithmetic is then followed.
    bool exact;
    /// Integers up to this are values of each type to which it has been rounded.
    int64_t limit = 0;
    bool operator==(const Ratio&) const = default;
  };

  static Real ofRatio(Expr top, Expr bottom, DType dtype);
  std::optional<Ratio> exactRatio() const;
  /// Notes the last step, unless the value is known exactly.
  Real madeBy(Formula::Step step, DType dtype, const Real& a, const Real& b) const;

  std::optional<double> constant_;
  std::optional<Ratio> ratio_;
  Formula formula_;
};

}  // namespace shapeprop
