// Turns assumed conditions into what the simplifier uses: ranges, relations and rewrites.

#include <algorithm>
#include <numeric>

#include "csrc/expr/operators.h"

namespace shapeprop {
namespace {

constexpr size_t kMaxRelationsPerAtom = 6;
constexpr size_t kMaxDisjunctionsSearched = 64;
constexpr size_t kMaxCompoundsRestated = 64;
constexpr int kMaxAssumeDepth = 12;
constexpr int64_t kMaxPeriod = 1 << 16;

/// A step after which every division in `node` has moved by a whole number; 0 if there is none.
int64_t periodOf(const Node& node, const Node*& symbol) {
  if (node.op == Op::Symbol) {
    if (symbol != nullptr && symbol != &node) return 0;
    symbol = &node;
    return 1;
  }
  if (node.op != Op::Sum && !node.isDivisionByConstant()) return 0;
  if (node.op == Op::Sum && node.sum.terms.front().factors.size() > 1) return 0;
  int64_t period = 1;
  node.forEachChild([&](const Node& child) {
    period = std::lcm(period, periodOf(child, symbol));
    if (period > kMaxPeriod) period = 0;
  });
  if (node.op == Op::FloorDiv) period *= std::min(node.operands[1].value(), kMaxPeriod + 1);
  return period > kMaxPeriod ? 0 : period;
}

/// The value of a sum of divisions of one symbol, which may be a quotient symbol.
int64_t valueAt(Expr expr, int64_t symbol) {
  if (expr.isConstant()) return expr.value();
  if (expr.isSymbol()) return symbol;
  return rebuild(*expr.node(), [&](Expr child) { return Expr(valueAt(child, symbol)); }).value();
}

struct Congruence {
  const Node* symbol;
  int64_t modulus;
  int64_t residue;
};

/// Solves `expr == 0` if it is periodic in one symbol and its roots are one residue class.
std::optional<Congruence> asCongruence(Expr expr) {
  const Node* symbol = nullptr;
  const int64_t period = periodOf(*expr.node(), symbol);
  if (period < 2 || valueAt(expr, 0) != valueAt(expr, period)) return std::nullopt;
  std::vector<int64_t> roots;
  for (int64_t value = 0; value < period; ++value) {
    if (valueAt(expr, value) == 0) roots.push_back(value);
  }
  if (roots.empty()) return std::nullopt;
  int64_t modulus = period;
  for (const int64_t root : roots) modulus = std::gcd(modulus, root - roots.front());
  if (modulus == 1 || std::ssize(roots) != period / modulus) return std::nullopt;
  return Congruence{symbol, modulus, roots.front()};
}

/// Whether `term`'s atom may be expressed by the rest of `sum`. Inputs are never put in terms of
/// fresh symbols, nor older fresh symbols in terms of younger ones.
bool canEliminate(const Polynomial& sum, const Term& term) {
  const Node* atom = term.linearAtom();
  if (atom == nullptr) return false;
  return std::ranges::all_of(sum.without(term).terms, [&](const Term& other) {
    return std::ranges::all_of(other.factors, [&](const Node* factor) {
      return !Expr::of(factor).mentions(Expr::of(atom)) &&
             (factor->onlyInputs || (!atom->onlyInputs && factor->newest <= atom->newest));
    });
  });
}

}  // namespace

Assumed& Pool::edit(const Node& node) {
  undo_.emplace_back(&node, node.assumed);
  ++epoch_;
  return node.assumed;
}

bool Pool::isAssumed(const Cond& disjunction) const {
  const auto offers = [&](const Cond& part) {
    return std::ranges::find(disjunction.parts(), part) != disjunction.parts().end();
  };
  const auto recent =
      std::span(disjunctions_).last(std::min(disjunctions_.size(), kMaxDisjunctionsSearched));
  return std::ranges::any_of(
      recent, [&](const Cond& held) { return std::ranges::all_of(held.parts(), offers); });
}

bool Pool::assume(const Cond& condition) {
  // Assuming less is always sound, so depth and overflow simply end the propagation.
  if (assumeDepth_ >= kMaxAssumeDepth) return true;
  ++assumeDepth_;
  bool possible = true;
  try {
    const Cond latest = condition.simplified();
    switch (latest.kind()) {
      case Cond::Kind::True:
      case Cond::Kind::False:
        possible = latest.isTrue();
        break;
      case Cond::Kind::NonNegative:
        possible = assumeRange(latest.expr(), Range::atLeast(0));
        break;
      case Cond::Kind::Zero:
        possible = assumeZero(latest.expr());
        break;
      case Cond::Kind::NonZero:
        edit(*latest.expr().node()).nonZero = true;
        break;
      case Cond::Kind::All:
        possible = std::ranges::all_of(latest.parts(), [&](const Cond& c) { return assume(c); });
        break;
      case Cond::Kind::Any:
        disjunctions_.push_back(latest);
        break;
    }
  } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch)
  } catch (const Contradiction&) {
    possible = false;
  }
  --assumeDepth_;
  return possible;
}

bool Pool::assumeRange(Expr expr, Range range) {
  const Range known = expr.bounds();
  const Range narrowed = known.intersect(range);
  if (narrowed.isEmpty()) return false;
  if (narrowed == known) return true;
  if (narrowed.isPoint() && !expr.isSymbol() && expr.node()->op == Op::Sum &&
      expr.node()->sum.terms.size() > 1) {
    return assumeZero(expr - narrowed.lo);
  }
  return narrowAtoms(Polynomial::of(expr), range);
}

bool Pool::narrowAtoms(const Polynomial& sum, Range range) {
  if (const Node* atom = sum.terms.size() == 1 ? sum.terms.front().linearAtom() : nullptr) {
    const Range wanted = (range + -Range::point(sum.constant)).unscale(sum.terms[0].coefficient);
    const Range narrowed = boundsAsStated(*atom).intersect(wanted);
    if (narrowed.isEmpty()) return false;
    edit(*atom).range = narrowed;
    if (atom->op != Op::Symbol) compounds_.push_back({atom, narrowed});
    return atom->op != Op::Symbol || !narrowed.isPoint() || restateCompounds(*atom);
  }
  Node node;
  node.op = Op::Sum;
  node.sum = sum;
  const Relation relation{&intern(std::move(node)), range};
  compounds_.push_back(relation);
  for (const Term& term : sum.terms) {
    auto& relations = edit(*term.factors.back()).relations;
    if (relations.size() == kMaxRelationsPerAtom) relations.erase(relations.begin());
    relations.push_back(relation);
  }
  // `P + T <= 1024` also bounds `T`, and `B*T <= 1` bounds both.
  for (const Term& term : sum.terms) {
    Range share = (range + -boundsOf(sum.without(term))).unscale(term.coefficient);
    if (term.factors.size() > 1) {
      const auto positive = [](const Node* factor) { return boundsAsStated(*factor).lo >= 1; };
      if (!std::ranges::all_of(term.factors, positive)) continue;
      share = Range::atMost(share.hi);
    }
    for (const Node* factor : term.factors) {
      if (share.hasLo() && !assume(ge(Expr::of(factor), share.lo))) return false;
      if (share.hasHi() && !assume(le(Expr::of(factor), share.hi))) return false;
    }
  }
  return true;
}

bool Pool::assumeZero(Expr expr) {
  if (expr.isConstant()) return expr.value() == 0;
  const Polynomial sum = Polynomial::of(expr);
  if (sum.terms.size() == 1) {
    const Node* atom = sum.terms.front().linearAtom();
    if (atom != nullptr && atom->op == Op::Mod && sum.constant == 0) {
      // With `a % b == 0`, `b*(a//b)` is `a`.
      const Expr lost =
          atom->operands[0] - atom->operands[1] * floorDiv(atom->operands[0], atom->operands[1]);
      if (!assume(Cond::zero(lost))) return false;
    }
    return narrowAtoms(sum, Range::point(0));
  }
  if (const auto congruence = asCongruence(expr)) {
    return assumeCongruence(*congruence->symbol, congruence->modulus, congruence->residue);
  }
  // Symbols before compound atoms, and of those the youngest.
  for (const bool symbolsOnly : {true, false}) {
    for (auto term = sum.terms.rbegin(); term != sum.terms.rend(); ++term) {
      if (!canEliminate(sum, *term) || (symbolsOnly && term->linearAtom()->op != Op::Symbol)) {
        continue;
      }
      const Node& atom = *term->linearAtom();
      const int64_t k = term->coefficient;
      if (k == 1 || k == -1) return rewrite(atom, make(sum.without(*term).times(-k)));
      if (!symbolsOnly && atom.op == Op::Symbol && !atom.onlyInputs) {
        const Expr multiple = make(sum.without(*term).times(-1));
        return rewrite(atom, floorDiv(multiple, k)) && assume(eq(mod(multiple, k), 0));
      }
    }
  }
  return narrowAtoms(sum, Range::point(0));
}

bool Pool::rewrite(const Node& atom, Expr replacement) {
  const Range range = boundsAsStated(atom);
  edit(atom).rewrite = replacement;
  if (range.hasLo() && !assume(ge(replacement, range.lo))) return false;
  if (range.hasHi() && !assume(le(replacement, range.hi))) return false;
  return atom.op != Op::Symbol || restateCompounds(atom);
}

bool Pool::assumeCongruence(const Node& symbol, int64_t modulus, int64_t residue) {
  // With `H` rewritten to `32*q`, divisibility needs no reasoning of its own.
  const Node*& quotient = quotients_[{&symbol, modulus, residue}];
  if (quotient == nullptr) {
    Node& made = newSymbol(SymbolKind::Quotient, symbol.symbol.range.floorDiv(modulus));
    made.symbol.base = &symbol;
    made.symbol.modulus = modulus;
    made.symbol.residue = residue;
    made.newest = symbol.newest;
    made.onlyInputs = symbol.onlyInputs;
    made.perIteration = symbol.perIteration;
    quotient = &made;
  }
  edit(*quotient).active = true;
  return rewrite(symbol, Expr::of(quotient) * modulus + residue);
}

bool Pool::restateCompounds(const Node& symbol) {
  const size_t end = compounds_.size();
  for (size_t i = end - std::min(end, kMaxCompoundsRestated); i < end; ++i) {
    const auto [node, range] = compounds_[i];
    const Expr expr = Expr::of(node);
    if (!expr.mentions(Expr::of(&symbol))) continue;
    const Cond within = range.isPoint() ? eq(expr, range.lo)
                                        : (range.hasLo() ? ge(expr, range.lo) : Cond()) &&
                                              (range.hasHi() ? le(expr, range.hi) : Cond());
    if (!assume(within)) return false;
  }
  return true;
}

}  // namespace shapeprop
