#include "csrc/shape/satisfiability.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "csrc/expr/checked.h"
#include "csrc/expr/period.h"

namespace shapeprop {
namespace {

constexpr int64_t kMaxSteps = 200000;
constexpr int64_t kMaxEnumerated = 1 << 18;

/// Each is at least 0.
using Inequalities = std::vector<Polynomial>;

/// Fourier-Motzkin elimination, with each product or atom as a variable, and a split on each
/// disjunction. It gives up, and so refutes nothing, when its steps run out.
class Refuter {
 public:
  bool refutes(const std::vector<Cond>& conditions) {
    Cases cases;
    for (const Cond& condition : conditions) cases.push_back(formulaOf(condition));
    std::ranges::move(definitions_, std::back_inserter(cases));
    return refutes({}, std::move(cases));
  }

 private:
  /// An inequality, or else all or any of its parts.
  struct Formula {
    std::optional<Polynomial> nonNegative;
    bool isAny = false;
    std::vector<Formula> parts;
  };
  using Cases = std::vector<Formula>;

  static Formula atLeast(Polynomial sum, int64_t bound) {
    sum.constant = checked::add(sum.constant, -bound);
    return {std::move(sum), false, {}};
  }
  static Formula zero(const Polynomial& sum) {
    return {std::nullopt, false, {atLeast(sum, 0), atLeast(sum.times(-1), 0)}};
  }

  Formula formulaOf(const Cond& condition) {
    using enum Cond::Kind;
    const Cond::Kind kind = condition.kind();
    if (kind == NonNegative) return atLeast(defined(condition.expr()), 0);
    if (kind == Zero) return zero(defined(condition.expr()));
    if (kind == NonZero) {
      const Polynomial sum = defined(condition.expr());
      return {std::nullopt, true, {atLeast(sum, 1), atLeast(sum.times(-1), 1)}};
    }
    Formula formula{std::nullopt, kind == Any || kind == False, {}};
    for (const Cond& part : condition.parts()) formula.parts.push_back(formulaOf(part));
    return formula;
  }

  /// Also notes what ties each of its variables to the others.
  Polynomial defined(Expr expr) {
    Polynomial sum = Polynomial::of(expr);
    for (const Term& term : sum.terms) {
      if (!seen_.insert(term.factors).second) continue;
      const Polynomial variable = Polynomial::of(Term{1, term.factors});
      const Range range = boundsOf(variable);
      if (range.hasLo()) definitions_.push_back(atLeast(variable, range.lo));
      if (range.hasHi()) definitions_.push_back(atLeast(variable.times(-1), -range.hi));
      if (const Node* atom = term.linearAtom()) define(*atom, variable);
    }
    return sum;
  }

  void define(const Node& atom, const Polynomial& variable) {
    if (atom.isQuotient() || atom.isDivisionByConstant()) {
      const bool isQuotient = atom.isQuotient();
      const int64_t divisor = isQuotient ? atom.symbol.modulus : atom.operands[1].value();
      const Polynomial rest = defined(isQuotient ? Expr::of(atom.symbol.base) : atom.operands[0])
                                  .plus(variable, -divisor);
      definitions_.push_back(atLeast(rest, 0));
      definitions_.push_back(atLeast(rest.times(-1), 1 - divisor));
    } else if (atom.isExtremum()) {
      Formula isOneOfThem{std::nullopt, true, {}};
      for (const Expr operand : atom.operands) {
        const Polynomial gap = defined(operand).plus(variable, -1);
        definitions_.push_back(atLeast(gap.times(atom.op == Op::Min ? 1 : -1), 0));
        isOneOfThem.parts.push_back(zero(gap));
      }
      definitions_.push_back(std::move(isOneOfThem));
    }
  }

  bool refutes(Inequalities known, Cases open) {
    Cases disjunctions;
    while (!open.empty()) {
      Formula next = std::move(open.back());
      open.pop_back();
      if (next.nonNegative) known.push_back(*next.nonNegative);
      if (!next.isAny) std::ranges::move(next.parts, std::back_inserter(open));
      if (next.isAny) disjunctions.push_back(std::move(next));
    }
    if (isInfeasible(known)) return true;
    if (disjunctions.empty() || steps_ > kMaxSteps) return false;
    const Formula split = std::move(disjunctions.back());
    return std::ranges::all_of(split.parts, [&](const Formula& part) {
      disjunctions.back() = part;
      return refutes(known, disjunctions);
    });
  }

  bool isInfeasible(Inequalities system) {
    while (steps_ <= kMaxSteps) {
      steps_ += std::ssize(system) + 1;
      const auto isFalse = [](const Polynomial& p) { return p.terms.empty() && p.constant < 0; };
      if (std::ranges::any_of(system, isFalse)) return true;
      std::erase_if(system, [](const Polynomial& sum) { return sum.terms.empty(); });
      if (system.empty()) return false;
      system = without(easiestVariable(system), system);
    }
    return false;
  }

  /// Of those with the smallest coefficients, which lose nothing of being integers, the rarest.
  static Monomial easiestVariable(const Inequalities& system) {
    std::vector<std::pair<std::pair<int64_t, int>, Monomial>> costs;
    for (const Polynomial& sum : system) {
      for (const Term& term : sum.terms) {
        auto entry = std::ranges::find(costs, term.factors, [](auto& each) { return each.second; });
        if (entry == costs.end()) entry = costs.insert(entry, {{0, 0}, term.factors});
        entry->first = {std::max(entry->first.first, std::abs(term.coefficient)),
                        entry->first.second + 1};
      }
    }
    return std::ranges::min(costs, {}, [](auto& each) { return each.first; }).second;
  }

  Inequalities without(const Monomial& variable, const Inequalities& system) {
    Inequalities rest;
    for (const Polynomial& lower : system) {
      const int64_t up = lower.coefficientOf(variable);
      if (up == 0) rest.push_back(lower);
      for (size_t i = 0; up > 0 && i < system.size() && ++steps_ <= kMaxSteps; ++i) {
        const int64_t down = -system[i].coefficientOf(variable);
        if (down <= 0) continue;
        const Polynomial sum = lower.times(down).plus(system[i], up);
        rest.push_back(sum.terms.empty() ? sum : sum.floorDivided(sum.content()));
      }
    }
    return rest;
  }

  std::set<Monomial> seen_;
  Cases definitions_;
  int64_t steps_ = 0;
};

std::vector<Expr> inputsOf(const Cond& condition) {
  std::vector<Expr> inputs;
  condition.allExprs([&](Expr expr) {
    for (Expr symbol : expr.symbols()) {
      while (symbol.node()->isQuotient()) symbol = Expr::of(symbol.node()->symbol.base);
      if (std::ranges::count(inputs, symbol) == 0) inputs.push_back(symbol);
    }
    return true;
  });
  return inputs;
}

/// Tries every value of the symbols, if there are few, or if one symbol's values repeat.
bool failsEverywhere(const std::vector<Expr>& symbols, const std::vector<Cond>& conditions) {
  std::vector<Range> box;
  std::ranges::transform(symbols, std::back_inserter(box), &Expr::bounds);
  if (box.size() == 1 && box[0].hasLo()) {
    if (const auto repeats = periodicityOf(conditions, box[0].lo)) {
      box[0].hi = std::min(box[0].hi, checked::add(repeats->start, repeats->period));
    }
  }
  int64_t count = 1;
  for (const Range range : box) {
    if (range.isEmpty()) return true;
    if (!range.hasLo() || !range.hasHi()) return false;
    count = checked::mul(count, checked::add(checked::add(range.hi, -range.lo), 1));
    if (count > kMaxEnumerated) return false;
  }
  std::unordered_map<Expr, int64_t> values;
  const Valuation valuation = [&](Expr symbol) { return std::optional(values.at(symbol)); };
  for (int64_t point = 0; point < count; ++point) {
    for (int64_t rest = point; size_t i : std::views::iota(size_t{0}, box.size())) {
      const int64_t width = box[i].hi - box[i].lo + 1;
      values[symbols[i]] = box[i].lo + rest % width;
      rest /= width;
    }
    const auto fails = [&](const Cond& each) { return evaluate(each, valuation) == false; };
    if (std::ranges::none_of(conditions, fails)) return false;
  }
  return true;
}

/// Looks at the symbols of each condition, with all that is assumed of those alone.
bool isRefutedByEnumeration(const std::vector<Cond>& conditions) {
  std::vector<std::vector<Expr>> tried;
  for (const Cond& condition : conditions) {
    const std::vector<Expr> symbols = inputsOf(condition);
    const auto isSame = [&](auto& other) { return std::ranges::is_permutation(other, symbols); };
    if (std::ranges::any_of(tried, isSame)) continue;
    tried.push_back(symbols);
    std::vector<Cond> group;
    std::ranges::copy_if(conditions, std::back_inserter(group), [&](const Cond& other) {
      return std::ranges::all_of(inputsOf(other),
                                 [&](Expr input) { return std::ranges::count(symbols, input); });
    });
    if (failsEverywhere(symbols, group)) return true;
  }
  return false;
}

template <typename Proof>
bool proves(const Proof& proof) try {
  return proof();
} catch (const Overflow&) {
  return false;
}

}  // namespace

void refuseUnsatisfiable(SymbolMap& map) {
  const std::vector<Cond>& conditions = map.assumptions();
  if (proves([&] { return Refuter().refutes(conditions); }) ||
      proves([&] { return isRefutedByEnumeration(conditions); })) {
    throw UsageError("no input sizes meet the assumptions");
  }
}

}  // namespace shapeprop
