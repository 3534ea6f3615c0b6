// Substitution and evaluation.

#include <algorithm>

#include "csrc/expr/condition.h"
#include "csrc/expr/lowering.h"

namespace shapeprop {
namespace {

struct Evaluator {
  /// Empty where a symbol has no value. A search meets that too often to throw.
  using Value = std::optional<int64_t>;
  const Valuation& valuation;

  static Value constant(int64_t value) { return value; }
  Value symbol(Expr symbol) const { return valuation(symbol); }
  Value operand(Expr expr) const { return lower(expr, *this); }
  static Value apply(Arithmetic operation, Value a, Value b) {
    return a && b ? Value(compute(operation, *a, *b)) : std::nullopt;
  }
  static int64_t compute(Arithmetic operation, int64_t a, int64_t b) {
    switch (operation) {
      case Arithmetic::Add:
        return checked::add(a, b);
      case Arithmetic::Subtract:
        return checked::add(a, checked::mul(b, -1));
      case Arithmetic::Multiply:
        return checked::mul(a, b);
      case Arithmetic::NonNegativeDiv:
      case Arithmetic::FloorDiv:
        return checked::floorDiv(a, b);
      case Arithmetic::Mod:
        return checked::mod(a, b);
      case Arithmetic::Min:
        return std::min(a, b);
      case Arithmetic::Max:
        break;
    }
    return std::max(a, b);
  }
};

}  // namespace

Expr rebuild(const Node& node, const std::function<Expr(Expr)>& image) {
  if (node.op == Op::Sum) {
    Expr total = node.sum.constant;
    for (const Term& term : node.sum.terms) {
      Expr product = term.coefficient;
      for (const Node* factor : term.factors) product = product * image(Expr::of(factor));
      total = total + product;
    }
    return total;
  }
  Expr result = image(node.operands.front());
  for (size_t i = 1; i < node.operands.size(); ++i) {
    const Expr next = image(node.operands[i]);
    if (node.isExtremum()) {
      result = node.op == Op::Min ? min(result, next) : max(result, next);
    } else {
      result = node.op == Op::Mod ? mod(result, next) : floorDiv(result, next);
    }
  }
  return result;
}

Expr substitute(Expr expr, const Substitution& replacement) {
  if (expr.isConstant()) return expr;
  const Node& node = *expr.node();
  if (node.isQuotient()) {
    return floorDiv(substitute(Expr::of(node.symbol.base), replacement), node.symbol.modulus);
  }
  if (node.op == Op::Symbol) return replacement(expr);
  return rebuild(node, [&](Expr child) { return substitute(child, replacement); });
}

Expr substitute(Expr expr, Expr symbol, Expr replacement) {
  if (!expr.mentions(symbol)) return expr;
  return substitute(expr, [&](Expr found) { return found == symbol ? replacement : found; });
}

std::optional<int64_t> evaluate(Expr expr, const Valuation& valuation) {
  try {
    return Evaluator{valuation}.operand(expr);
  } catch (const Undecidable&) {
    return std::nullopt;
  } catch (const Contradiction&) {
    return std::nullopt;
  }
}

std::optional<bool> evaluate(const Cond& condition, const Valuation& valuation) {
  using Kind = Cond::Kind;
  if (condition.isDecided()) return condition.isTrue();
  if (condition.parts().empty()) {
    const auto value = evaluate(condition.expr(), valuation);
    if (!value) return std::nullopt;
    if (condition.kind() == Kind::NonNegative) return *value >= 0;
    return (*value == 0) == (condition.kind() == Kind::Zero);
  }
  const bool decisive = condition.kind() == Kind::Any;
  std::optional<bool> result = !decisive;
  for (const Cond& part : condition.parts()) {
    const auto value = evaluate(part, valuation);
    if (value == decisive) return decisive;
    if (!value) result.reset();
  }
  return result;
}

}  // namespace shapeprop
