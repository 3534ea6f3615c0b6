#pragma once

#include <optional>

#include "csrc/expr/node.h"

namespace shapeprop {

enum class Arithmetic : uint8_t {
  Add,
  Subtract,
  Multiply,
  FloorDiv,
  /// A division of operands that are proved not to be negative, so truncation will do.
  NonNegativeDiv,
  Mod,
  Min,
  Max,
};

/// Spells the top of `expr` as binary operations of a `Builder`, which provides:
///
///     using Value = ...;
///     Value constant(int64_t);
///     Value symbol(Expr);
///     Value operand(Expr);  // for a subexpression; calls `lower`, perhaps through a cache
///     Value apply(Arithmetic, Value, Value);
template <typename Builder>
typename Builder::Value lower(Expr expr, Builder& builder) {
  using Value = typename Builder::Value;
  if (expr.isConstant()) return builder.constant(expr.value());
  const Node& node = *expr.node();
  const auto divide = [&](Expr a, Expr b) {
    const auto nonNegative = [](Expr side) {
      return side.isConstant() ? side.value() >= 0 : boundsAsStated(*side.node()).lo >= 0;
    };
    const Value dividend = builder.operand(a);
    return builder.apply(
        nonNegative(a) && nonNegative(b) ? Arithmetic::NonNegativeDiv : Arithmetic::FloorDiv,
        dividend, builder.operand(b));
  };
  if (node.isQuotient()) return divide(Expr::of(node.symbol.base), node.symbol.modulus);
  if (node.op == Op::Symbol) return builder.symbol(expr);
  if (node.op == Op::FloorDiv) return divide(node.operands[0], node.operands[1]);

  const auto fold = [&](std::optional<Value>& total, Arithmetic operation, const Value& next) {
    total = total ? builder.apply(operation, *total, next) : next;
  };
  std::optional<Value> total;
  if (node.op != Op::Sum) {
    const Arithmetic extremum = node.op == Op::Min ? Arithmetic::Min : Arithmetic::Max;
    for (const Expr operand : node.operands) {
      fold(total, node.op == Op::Mod ? Arithmetic::Mod : extremum, builder.operand(operand));
    }
    return total.value();
  }
  // Positive terms go first, so that the others can be subtracted.
  for (const int64_t sign : {1, -1}) {
    for (const Term& term : node.sum.terms) {
      if ((term.coefficient > 0) != (sign > 0)) continue;
      const int64_t coefficient = total ? checked::mul(term.coefficient, sign) : term.coefficient;
      std::optional<Value> product;
      for (const Node* factor : term.factors) {
        fold(product, Arithmetic::Multiply, builder.operand(Expr::of(factor)));
      }
      if (coefficient != 1) fold(product, Arithmetic::Multiply, builder.constant(coefficient));
      fold(total, sign > 0 ? Arithmetic::Add : Arithmetic::Subtract, product.value());
    }
  }
  if (node.sum.constant != 0) fold(total, Arithmetic::Add, builder.constant(node.sum.constant));
  return total.value();
}

}  // namespace shapeprop
