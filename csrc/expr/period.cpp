#include "csrc/expr/period.h"

#include <algorithm>
#include <numeric>

#include "csrc/expr/node.h"

namespace shapeprop {
namespace {

constexpr int64_t kMaxPeriod = 1 << 13;
constexpr int64_t kMaxLeadIn = 1 << 17;
constexpr int kMaxDegree = 6;

/// From `start` on, the values at every `period`th integer are those of one polynomial.
struct Tail {
  int64_t start = 0;
  int64_t period = 1;
  int degree = 0;

  void cover(const Tail& other) {
    start = std::max(start, other.start);
    period = std::lcm(period, other.period);
    degree = std::max(degree, other.degree);
    if (period > kMaxPeriod || degree > kMaxDegree) throw Undecidable("the period is too long");
  }
};

int64_t valueAt(Expr expr, int64_t x) {
  if (const auto value = evaluate(expr, [x](Expr) { return std::optional(x); })) return *value;
  throw Overflow();
}

/// A polynomial keeps its sign for good once each of its forward differences has that sign.
bool keepsSign(Expr a, Expr b, int64_t x, const Tail& tail) {
  std::vector<int64_t> values;
  for (int i = 0; i <= tail.degree; ++i, x = checked::add(x, tail.period)) {
    values.push_back(checked::add(valueAt(a, x), checked::mul(valueAt(b, x), -1)));
  }
  const auto sign = values.front() <=> 0;
  for (; values.size() > 1; values.pop_back()) {
    for (size_t i = 0; i + 1 < values.size(); ++i) {
      values[i] = checked::add(values[i + 1], checked::mul(values[i], -1));
    }
    if (values.front() != 0 && (values.front() <=> 0) != sign) return false;
  }
  return true;
}

/// Moves the start to where `a - b` no longer changes its sign along any residue.
void settle(Expr a, Expr b, Tail& tail) {
  const int64_t from = tail.start;
  for (int64_t residue = 0; residue < tail.period; ++residue) {
    int64_t skipped = 0;
    while (!keepsSign(a, b, checked::add(from, residue + skipped), tail)) {
      skipped = std::max(2 * skipped, tail.period);
      if (skipped > kMaxLeadIn) throw Undecidable("the sign settles too late");
    }
    tail.start = std::max(tail.start, from + skipped);
  }
}

Tail tailOf(Expr expr, int64_t from) {
  Tail tail{from};
  if (expr.isConstant()) return tail;
  const Node& node = *expr.node();
  if (node.symbolicDivisor || node.isQuotient()) throw Undecidable("it need not be periodic");
  if (node.op == Op::Symbol) return {from, 1, 1};
  for (const Term& term : node.sum.terms) {
    int degree = 0;
    for (const Node* factor : term.factors) {
      Tail part = tailOf(Expr::of(factor), from);
      part.degree = degree += part.degree;
      tail.cover(part);
    }
  }
  for (const Expr operand : node.operands) tail.cover(tailOf(operand, from));
  if (node.isExtremum()) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      for (size_t j = 0; j < i; ++j) settle(node.operands[i], node.operands[j], tail);
    }
  } else if (node.op == Op::FloorDiv && tail.degree > 0) {
    // An integer-valued polynomial of degree d repeats modulo c after c*d! steps.
    int64_t period = checked::mul(tail.period, checked::abs(node.operands[1].value()));
    for (int factor = 2; factor <= tail.degree; ++factor) period = checked::mul(period, factor);
    tail.cover({from, period, 0});
  }
  return tail;
}

}  // namespace

std::optional<Periodicity> periodicityOf(std::span<const Cond> conditions, int64_t from) {
  Tail all{from};
  try {
    for (const Cond& condition : conditions) {
      condition.allExprs([&](Expr expr) {
        Tail tail = tailOf(expr, from);
        settle(expr, 0, tail);
        all.cover(tail);
        return true;
      });
    }
  } catch (const Undecidable&) {
    return std::nullopt;
  }
  return Periodicity{all.start, all.period};
}

}  // namespace shapeprop
