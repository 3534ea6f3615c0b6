#include "csrc/shape/example.h"

#include <algorithm>

namespace shapeprop {
namespace {

/// Enough to meet any usual divisibility.
constexpr int64_t kProbes = 1024;

bool holdsAsTaken(const Cond& condition, const Valuation& example, const Valuation& probe) {
  if (condition.parts().empty()) return evaluate(condition, probe) != false;
  const auto holds = [&](const Cond& part) {
    return evaluate(part, example) != false && holdsAsTaken(part, example, probe);
  };
  return condition.kind() == Cond::Kind::Any ? std::ranges::any_of(condition.parts(), holds)
                                             : std::ranges::all_of(condition.parts(), holds);
}

/// 2 for `A == B`, 1 for `A == 3`, and 0 for anything else.
size_t symbolsTiedBy(const Cond& condition) {
  if (condition.kind() != Cond::Kind::Zero || !condition.expr().dependsOnlyOnInputs()) return 0;
  const Polynomial sum = Polynomial::of(condition.expr());
  const auto isSymbol = [](const Term& term) {
    return term.linearAtom() != nullptr && term.linearAtom()->op == Op::Symbol;
  };
  if (sum.terms.size() > 2 || !std::ranges::all_of(sum.terms, isSymbol)) return 0;
  const bool plain = sum.terms.size() == 1 ||
                     (sum.constant == 0 && sum.terms[0].coefficient == -sum.terms[1].coefficient);
  return plain ? sum.terms.size() : 0;
}

/// The tie by which the example meets a disjunction; true if it meets it in some other way too.
Cond tieTaken(const Cond& condition, const Valuation& example) {
  Cond taken;
  if (condition.kind() != Cond::Kind::Any) return taken;
  // The pool has assumed the disjunction itself, so only its parts may be simplified.
  for (const Cond& stated : condition.parts()) {
    const Cond part = stated.simplified();
    if (evaluate(part, example) == false) continue;
    if (symbolsTiedBy(part) == 0) return Cond(true);
    if (symbolsTiedBy(part) > symbolsTiedBy(taken)) taken = part;
  }
  return taken;
}

}  // namespace

std::vector<std::string> pinnedAt(SymbolMap& map, const Sizes& example) {
  std::vector<std::string> pinned;
  for (const auto& [name, size] : example) {
    Sizes probe = example;
    const Valuation atExample = valuationOf(example);
    const Valuation atProbe = valuationOf(probe);
    const auto acceptsSome = [&, &value = probe[name]](Range values) {
      for (value = values.lo; value <= values.hi; ++value) {
        const auto holds = [&](const Constraint& constraint) {
          return holdsAsTaken(constraint.condition, atExample, atProbe);
        };
        if (std::ranges::all_of(map.constraints(), holds)) return true;
      }
      return false;
    };
    const Range range = map.pool().find(name).value().node()->symbol.range;
    const Range doubled = Range::point(std::max<int64_t>(size, 1)) * Range::point(2);
    const Range larger = range.intersect(doubled + Range{0, kProbes});
    const Range smaller = range.intersect({std::max<int64_t>(size / 2 - kProbes, 2), size / 2});
    if (larger.isEmpty() && smaller.isEmpty()) {
      const Range near = range.intersect(Range::point(size) + Range{-kProbes, kProbes});
      if (near.isPoint() || acceptsSome({near.lo, size - 1}) || acceptsSome({size + 1, near.hi})) {
        continue;
      }
    }
    if (!acceptsSome(larger) && !acceptsSome(smaller)) pinned.push_back(name);
  }
  return pinned;
}

std::map<std::string, std::string> tiedSizes(SymbolMap& map, const Sizes& example) {
  Pool& pool = map.pool();
  const Pool::Scope scope(pool);
  for (const Constraint& constraint : map.constraints()) {
    if (!pool.assume(tieTaken(constraint.condition, valuationOf(example)))) return {};
  }
  std::map<std::string, std::string> ties;
  const auto& inputs = pool.inputs();
  for (auto symbol = inputs.begin(); symbol != inputs.end(); ++symbol) {
    const auto twin = std::find_if(inputs.begin(), symbol,
                                   [&](Expr other) { return eq(*symbol, other).isTrue(); });
    const std::string& name = symbol->node()->symbol.name;
    if (const auto value = symbol->constant()) {
      ties[name] = std::to_string(*value);
    } else if (twin != symbol) {
      ties[name] = twin->node()->symbol.name;
    }
  }
  return ties;
}

}  // namespace shapeprop
