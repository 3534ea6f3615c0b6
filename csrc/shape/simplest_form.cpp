// Restates the constraints for a reader: `requirementsOf`.

#include <algorithm>

#include "csrc/expr/abbreviations.h"
#include "csrc/expr/cases.h"
#include "csrc/shape/solution.h"

namespace shapeprop {
namespace {

/// Pruning assumes every constraint several times.
constexpr size_t kMaxPruned = 256;
constexpr size_t kMaxPrunedByCases = 32;
constexpr size_t kMaxChoices = 4;
constexpr size_t kMaxOptions = 3;

std::vector<Expr> symbolsOf(const Cond& condition) {
  std::vector<Expr> symbols;
  condition.allExprs([&](Expr expr) {
    for (const Expr symbol : expr.symbols()) {
      if (std::ranges::find(symbols, symbol) == symbols.end()) symbols.push_back(symbol);
    }
    return true;
  });
  return symbols;
}

bool isOnlyAbout(const Cond& condition, Expr symbol) {
  return !condition.isDecided() && condition.allExprs([&](Expr expr) {
    return expr.isConstant() || (expr.mentions(symbol) && expr.symbols().size() == 1);
  });
}

bool isLinearIn(Expr expr, Expr symbol) {
  return std::ranges::all_of(Polynomial::of(expr).terms, [&](const Term& term) {
    const auto mentions = [&](const Node* factor) { return Expr::of(factor).mentions(symbol); };
    const auto count = std::ranges::count_if(term.factors, mentions);
    return count <= 1 && count == std::ranges::count(term.factors, symbol.node());
  });
}

/// `H*W == 6144`, perhaps beside the cases in which a size of 1 broadcasts.
bool fixesProduct(const Cond& condition) {
  const auto caps = [](const Cond& part) {
    if (part.kind() != Cond::Kind::Zero && part.kind() != Cond::Kind::NonNegative) return false;
    return part.expr().dependsOnlyOnInputs() &&
           std::ranges::all_of(Polynomial::of(part.expr()).terms, [&](const Term& term) {
             return (term.coefficient > 0) == (part.kind() == Cond::Kind::Zero);
           });
  };
  const auto fixes = [](const Cond& part) {
    return part.kind() == Cond::Kind::Zero && Polynomial::of(part.expr()).constant < -1;
  };
  const auto parts = condition.parts().empty() ? std::span(&condition, 1) : condition.parts();
  return std::ranges::all_of(parts, caps) && std::ranges::any_of(parts, fixes);
}

/// Works in a pool that knows the ranges and nothing that the model demands. Each step keeps the
/// conjunction of the constraints as it is, within the domain.
class Simplifier {
 public:
  explicit Simplifier(SymbolMap& map) {
    for (const Expr input : map.pool().inputs()) copyOf(input);
    inputCount_ = pool_.symbolCount();
    for (const Cond& assumption : map.assumptions()) assumptions_.push_back(translate(assumption));
    for (const auto& [condition, site] : map.constraints())
      add(byCases(translate(condition)), site);
  }

  std::vector<Requirement> run() {
    Cond known;
    for (const Cond& assumption : assumptions_) known = known && assumption;
    prune(known);
    for (Constraint& constraint : open_) dropIdleSymbol(constraint.condition);

    std::vector<Requirement> requirements;
    for (const Expr symbol : pool_.inputs()) {
      const auto about = [&](const Constraint& each) {
        return isOnlyAbout(each.condition, symbol);
      };
      std::vector<Constraint> own;
      std::ranges::copy_if(open_, std::back_inserter(own), about);
      auto solution = own.empty() ? std::nullopt : solve(symbol, own, assumptionsOn(symbol));
      if (!solution) continue;
      for (Requirement& requirement : solution->requirements) {
        if (!isInput(symbol)) requirement.pins.clear();
        requirements.push_back(std::move(requirement));
      }
      known = known && solution->knowledge;
      for (const Constraint& constraint : own) known = known && constraint.condition;
      std::erase_if(open_, about);
      if (const auto value = solution->onlyValue) fix(symbol, *value);
    }
    prune(known);
    pruneByCases(known);
    for (const auto& [condition, site] : open_) {
      requirements.push_back({condition.str(), site, pinnedBy(condition)});
    }
    return requirements;
  }

 private:
  Expr copyOf(Expr symbol) {
    const Node& node = *symbol.node();
    node.pool->ensureNamed(node);
    return pool_.input(node.symbol.name, node.symbol.range);
  }

  bool isInput(Expr symbol) const { return symbol.predates(inputCount_); }

  Cond translate(const Cond& condition) {
    return condition.map(
        [&](Expr expr) { return substitute(expr, [&](Expr symbol) { return copyOf(symbol); }); });
  }

  void add(const Cond& condition, const Site& site) {
    if (condition.kind() == Cond::Kind::All) {
      for (const Cond& part : condition.parts()) add(part, site);
    } else if (!condition.isTrue()) {
      open_.push_back({condition, site});
    }
  }

  std::vector<Cond> assumptionsOn(Expr symbol) const {
    std::vector<Cond> found;
    for (const Cond& whole : assumptions_) {
      const auto parts = whole.kind() == Cond::Kind::All ? whole.parts() : std::span(&whole, 1);
      std::ranges::copy_if(parts, std::back_inserter(found),
                           [&](const Cond& part) { return isOnlyAbout(part, symbol); });
    }
    return found;
  }

  /// Drops each constraint that follows from the others, the later ones first.
  void prune(const Cond& known) {
    if (open_.size() > kMaxPruned) return;
    try {
      const Pool::Scope scope(pool_);
      prune(open_, pool_.assume(known));
    } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch): they stay.
    }
    std::erase_if(open_, [](const Constraint& each) { return each.condition.isTrue(); });
  }

  /// Goes by halves, so that each is assumed few times. All those outside `part` are assumed.
  void prune(std::span<Constraint> part, bool isPossible) {
    if (part.size() <= 1) {
      for (Constraint& constraint : part) {
        if (!isPossible || constraint.condition.simplified().isTrue())
          constraint.condition = Cond(true);
      }
      return;
    }
    const auto first = part.first(part.size() / 2);
    const auto second = part.subspan(first.size());
    for (const auto& [assumed, tried] : {std::pair(first, second), {second, first}}) {
      try {
        const Pool::Scope scope(pool_);
        const auto assume = [&](const Constraint& each) { return pool_.assume(each.condition); };
        prune(tried, isPossible && std::ranges::all_of(assumed, assume));
      } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch): they stay.
      }
    }
  }

  /// Drops each long constraint that follows from the others, whichever of their options hold.
  void pruneByCases(const Cond& known) {
    if (open_.size() > kMaxPrunedByCases) return;
    for (Constraint& tried : open_) {
      if (tried.condition.str().size() <= kMaxReadableLength) continue;
      const std::vector<Expr> symbols = symbolsOf(tried.condition);
      const auto isMentioned = [&](Expr symbol) { return std::ranges::count(symbols, symbol) > 0; };
      std::vector<Cond> choices;
      for (const Constraint& other : open_) {
        if (&other != &tried && other.condition.kind() == Cond::Kind::Any &&
            other.condition.parts().size() <= kMaxOptions && choices.size() < kMaxChoices &&
            std::ranges::all_of(symbolsOf(other.condition), isMentioned)) {
          choices.push_back(other.condition);
        }
      }
      try {
        if (holdsInEachCase(tried.condition, known, choices)) tried.condition = Cond(true);
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it stays.
      }
    }
    std::erase_if(open_, [](const Constraint& each) { return each.condition.isTrue(); });
  }

  bool holdsInEachCase(const Cond& condition, const Cond& premise, std::span<const Cond> choices) {
    const Pool::Scope scope(pool_);
    if (!pool_.assume(premise) || condition.simplified().isTrue()) return true;
    return !choices.empty() && std::ranges::all_of(choices[0].parts(), [&](const Cond& option) {
      return holdsInEachCase(condition, option, choices.subspan(1));
    });
  }

  void fix(Expr symbol, int64_t value) {
    for (const auto& [condition, site] : std::exchange(open_, {})) {
      try {
        add(condition.map([&](Expr expr) { return substitute(expr, symbol, value); }), site);
      } catch (const std::runtime_error&) {  // An overflow, or a division by zero on a dead side.
        add(condition, site);
      }
    }
  }

  /// An inequality that is linear in a symbol does not depend on it, if it says the same of the
  /// other symbol at both ends of its range.
  void dropIdleSymbol(Cond& condition) const {
    const std::vector<Expr> symbols = symbolsOf(condition);
    if (condition.kind() != Cond::Kind::NonNegative || symbols.size() != 2) return;
    for (const auto& [idle, other] :
         {std::pair(symbols[0], symbols[1]), {symbols[1], symbols[0]}}) {
      const Range range = idle.bounds();
      if (!range.hasLo() || !range.hasHi() || !isLinearIn(condition.expr(), idle)) continue;
      std::vector<Cond> given = assumptionsOn(other);
      for (const Constraint& constraint : open_) {
        if (isOnlyAbout(constraint.condition, other)) given.push_back(constraint.condition);
      }
      try {
        const Cond least = ge(substitute(condition.expr(), idle, range.lo), 0);
        if (!agree(other, least, ge(substitute(condition.expr(), idle, range.hi), 0), given)) {
          continue;
        }
        condition = least;
        return;
      } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch): it stays as it is.
      }
    }
  }

  std::vector<std::string> pinnedBy(const Cond& condition) const {
    std::vector<std::string> names;
    const std::vector<Expr> symbols = symbolsOf(condition);
    if (!fixesProduct(condition)) return names;
    for (const Expr symbol : symbols) {
      if (!isInput(symbol)) return {};
      names.push_back(symbol.node()->symbol.name);
    }
    return names;
  }

  Pool pool_;
  /// Symbols that the inputs do not determine are copied after these.
  int inputCount_ = 0;
  std::vector<Cond> assumptions_;
  std::vector<Constraint> open_;
};

}  // namespace

std::vector<Requirement> requirementsOf(SymbolMap& map) { return Simplifier(map).run(); }

}  // namespace shapeprop
