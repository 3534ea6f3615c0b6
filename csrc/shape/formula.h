#pragma once

#include <memory>
#include <optional>
#include <string>

#include "csrc/expr/expr.h"
#include "csrc/shape/dtype.h"

namespace shapeprop {

enum class Rounding : uint8_t { Floor, Ceil, Trunc };

/// Floating-point arithmetic on the input sizes, step by step as the model does it. It may be
/// empty, and so is then every formula made from it.
class Formula {
 public:
  enum class Step : uint8_t {
    Size,
    Constant,
    Convert,
    Add,
    Multiply,
    Divide,
    Negate,
    Min,
    Max,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    Round
  };

  Formula() = default;
  static Formula constant(double value);
  static Formula size(Expr integer, DType dtype);
  /// The result is rounded to `dtype`.
  static Formula apply(Step step, DType dtype, const Formula& a);
  static Formula apply(Step step, DType dtype, const Formula& a, const Formula& b);

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Formula& other) const;

  /// The same with a last step that rounds to a whole number.
  Formula whole(Rounding rounding) const;
  /// That whole number, if the rounding errors provably cannot change it.
  std::optional<Expr> rounded(Rounding rounding) const;
  /// Holds for the result, however it is rounded to a whole number.
  Range bounds() const;
  std::optional<double> evaluate(const Valuation& valuation) const;
  Formula map(const std::function<Expr(Expr)>& image) const;
  std::string str() const;

 private:
  struct Node;
  struct Estimate;

  static Formula make(Node node);
  std::optional<Estimate> estimate() const;

  std::shared_ptr<const Node> node_;
};

}  // namespace shapeprop
