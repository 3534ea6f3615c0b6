// Range analysis. Interval arithmetic alone cannot see that `H - H//2` is positive, so atoms are
// also eliminated one at a time by what defines or bounds them.

#include <algorithm>

#include "csrc/expr/operators.h"

namespace shapeprop {
namespace {

Range asStated(Expr expr) {
  return expr.isConstant() ? Range::point(expr.value()) : boundsAsStated(*expr.node());
}

Range pointwise(Op op, Range a, Range b) {
  if (op == Op::Min) return {std::min(a.lo, b.lo), std::min(a.hi, b.hi)};
  return {std::max(a.lo, b.lo), std::max(a.hi, b.hi)};
}

Range intervalOf(const Polynomial& polynomial) {
  Range total = Range::point(polynomial.constant);
  for (const Term& term : polynomial.terms) {
    Range product = Range::point(term.coefficient);
    for (const Node* factor : term.factors) product = product * boundsAsStated(*factor);
    total = total + product;
  }
  return total;
}

/// Expands about the atoms' lower bounds: `H*W - H - W + 1` is `h*w` with `h, w >= 0`.
Range shiftedIntervalOf(const Polynomial& polynomial) {
  // Each factor doubles the number of terms.
  constexpr size_t kMaxFactors = 6;
  Polynomial shifted = Polynomial::of(polynomial.constant);
  for (const Term& term : polynomial.terms) {
    if (term.factors.size() > kMaxFactors) return {};
    Polynomial product = Polynomial::of(term.coefficient);
    for (const Node* factor : term.factors) {
      const Range range = boundsAsStated(*factor);
      if (!range.hasLo()) return {};
      product = product.times(Polynomial{{{1, {factor}}}, range.lo});
    }
    shifted = shifted.plus(product);
  }
  Range total = Range::point(shifted.constant);
  for (const Term& term : shifted.terms) {
    total = total + (term.coefficient > 0 ? Range::atLeast(0) : Range::atMost(0));
  }
  return total;
}

class Eliminator {
 public:
  Range bounds(const Polynomial& polynomial, int depth) {
    Range range = intervalOf(polynomial);
    if (polynomial.terms.empty() || range.isPoint()) return range;
    if (polynomial.terms.size() > kMaxTerms) return range;
    try {
      if (polynomial.terms.size() > 1 && polynomial.terms.front().factors.size() > 1) {
        range = range.intersect(shiftedIntervalOf(polynomial));
      }
      // Youngest atoms first: they are defined in terms of older ones.
      for (auto term = polynomial.terms.rbegin(); term != polynomial.terms.rend(); ++term) {
        if (depth == 0 || steps_ <= 0 || range.isPoint()) break;
        range = range.intersect(byRelations(polynomial, *term, depth - 1));
        if (polynomial.terms.size() > 1 && term->linearAtom() != nullptr) {
          range = range.intersect(byDefinition(polynomial, *term, depth - 1));
        }
      }
    } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch): what was found so far holds.
    }
    return range;
  }

 private:
  Range step(const Polynomial& polynomial, int depth) {
    --steps_;
    return bounds(polynomial, depth);
  }

  /// Subtracts a multiple of an assumed sum that cancels `term`.
  Range byRelations(const Polynomial& polynomial, const Term& term, int depth) {
    Range range;
    for (const Relation& relation : term.factors.back()->assumed.relations) {
      const int64_t coefficient = relation.sum->sum.coefficientOf(term.factors);
      if (coefficient == 0 || checked::mod(term.coefficient, coefficient) != 0) continue;
      const int64_t multiple = checked::floorDiv(term.coefficient, coefficient);
      const Polynomial rest = polynomial.plus(relation.sum->sum, checked::mul(multiple, -1));
      if (rest.terms.size() > polynomial.terms.size()) continue;
      const int further = rest.terms.size() < polynomial.terms.size() ? depth : 0;
      range = range.intersect(step(rest, further) + relation.range * Range::point(multiple));
    }
    return range;
  }

  Range byDefinition(const Polynomial& polynomial, const Term& term, int depth) {
    const Node& atom = *term.linearAtom();
    const int64_t k = term.coefficient;
    if (atom.op == Op::Symbol && !atom.symbol.limit) return {};
    const Polynomial rest = polynomial.without(term);
    const auto replacedBy = [&](Expr value) {
      return step(rest.plus(Polynomial::of(value), k), depth);
    };
    const auto atMost = [&](Expr limit) {
      return replacedBy(limit) + Range::atMost(0) * Range::point(k);
    };
    if (atom.op == Op::Symbol) return atMost(*atom.symbol.limit);
    if (atom.isDivisionByConstant()) {
      // c*(a//c) == a - r, with 0 <= r < c
      const int64_t c = atom.operands[1].value();
      const Range scaled = step(rest.times(c).plus(Polynomial::of(atom.operands[0]), k), depth);
      return (scaled + Range{1 - c, 0} * Range::point(k)).unscale(c);
    }
    if (atom.isExtremum()) {
      const Op op = (atom.op == Op::Min) == (k > 0) ? Op::Min : Op::Max;
      Range range = replacedBy(atom.operands.front());
      for (size_t i = 1; i < atom.operands.size(); ++i) {
        range = pointwise(op, range, replacedBy(atom.operands[i]));
      }
      return range;
    }
    if (asStated(atom.operands[1]).lo < 0) return {};
    Range range = asStated(atom.operands[0]).lo >= 0 ? atMost(atom.operands[0]) : Range{};
    if (atom.op == Op::Mod) range = range.intersect(atMost(atom.operands[1]) + -Range::point(k));
    return range;
  }

  // Each step is quadratic in the terms, and a join of thousands of parts makes long sums.
  static constexpr size_t kMaxTerms = 24;
  // Caps the search, which would otherwise be exponential in the number of atoms.
  int steps_ = 48;
};

Range boundsOfDivision(const Node& node) {
  const Range dividend = asStated(node.operands[0]);
  const Range divisor = asStated(node.operands[1]);
  if (divisor.lo < 0 || divisor.hi < 1) return {};
  if (node.op == Op::Mod) {
    const Range range = Range::atLeast(0).intersect(Range{0, divisor.hi} + Range::point(-1));
    return dividend.lo >= 0 ? range.intersect(Range::atMost(dividend.hi)) : range;
  }
  return dividend.floorDiv(std::max<int64_t>(divisor.lo, 1)).hull(dividend.floorDiv(divisor.hi));
}

Range computeBounds(const Node& node) {
  switch (node.op) {
    case Op::Symbol:
      return node.symbol.limit ? node.symbol.range.intersect(Range::atMost(std::max(
                                     node.symbol.range.lo, asStated(*node.symbol.limit).hi)))
                               : node.symbol.range;
    case Op::Sum:
      return boundsOf(node.sum);
    case Op::FloorDiv:
    case Op::Mod:
      return boundsOfDivision(node);
    case Op::Min:
    case Op::Max:
      break;
  }
  Range range = asStated(node.operands.front());
  for (const Expr operand : node.operands) range = pointwise(node.op, range, asStated(operand));
  const bool isAbsolute =
      node.op == Op::Max && range.lo < 0 &&
      Polynomial::of(node.operands.front()).plus(Polynomial::of(node.operands.back()), 1).isZero();
  return isAbsolute ? range.intersect(Range::atLeast(0)) : range;
}

}  // namespace

Range boundsAsStated(const Node& node) {
  if (node.boundsEpoch != node.pool->epoch()) {
    // A relation may lead back to this node; it then sees this weaker answer.
    node.boundsEpoch = node.pool->epoch();
    node.bounds = node.assumed.range;
    node.bounds = computeBounds(node).intersect(node.assumed.range);
  }
  return node.bounds;
}

Range boundsOf(const Polynomial& polynomial) {
  constexpr int kMaxDepth = 4;
  return Eliminator().bounds(polynomial, kMaxDepth);
}

Range boundsOfDifference(Expr a, Expr b) {
  const Range coarse = asStated(a) + -asStated(b);
  if (a.isConstant() || b.isConstant()) return coarse;
  try {
    return coarse.intersect(boundsOf(Polynomial::of(a).plus(Polynomial::of(b), -1)));
  } catch (const Overflow&) {
    return coarse;
  }
}

Range Expr::bounds() const { return asStated(simplified()); }

}  // namespace shapeprop
