#include "test/passes/harness/witness.h"

#include <algorithm>
#include <cmath>

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/kernels/reshape.h"
#include "csrc/shape/merge.h"

namespace shapeprop::testing {
namespace {

using Kind = Fact::Kind;

constexpr size_t kMaxFaults = 4;

/// `k` if `expr` is `k*symbol` plus terms without the symbol; else 0.
int64_t coefficientOf(Expr symbol, Expr expr) {
  int64_t coefficient = 0;
  for (const Term& term : Polynomial::of(expr).terms) {
    const auto mentions = [&](const Node* factor) { return Expr::of(factor).mentions(symbol); };
    if (term.linearAtom() == symbol.node()) {
      coefficient = term.coefficient;
    } else if (std::ranges::any_of(term.factors, mentions)) {
      return 0;
    }
  }
  return coefficient;
}

std::string show(const Fact& fact) {
  if (!fact.isTensor() || !fact.tensor().contents) return fact.str();
  return fact.str() + " = " + Fact::list(*fact.tensor().contents).str();
}

}  // namespace

void Witness::check(const std::string& name, const Fact& stated, const Fact& real) {
  name_ = name;
  if (covers(stated, real)) return;
  expect(false, name + " is " + show(stated) + ", but a run gave " + show(real));
}

void Witness::expect(bool holds, const std::string& claim) {
  if (!holds && faults_.size() < kMaxFaults) faults_.push_back(claim);
}

void Witness::startTrip() {
  settleOpenClaims();
  std::erase_if(open_, std::mem_fn(&Open::perTrip));
  std::erase_if(fresh_, [](const auto& entry) { return entry.first.variesPerIteration(); });
}

void Witness::finish(const std::vector<Constraint>& constraints) {
  settleOpenClaims();
  for (const auto& [condition, site] : constraints) {
    if (evaluate(condition, valuation()) == false) {
      expect(false, "a run broke the constraint " + condition.str() + " of " + site.op);
    }
  }
}

void Witness::settleOpenClaims() {
  std::erase_if(open_, [&](const Open& claim) {
    const auto holds = claim.holds();
    if (holds == false) expect(false, claim.name + " disagrees with a later value");
    return holds.has_value();
  });
}

bool Witness::covers(const Fact& stated, const Fact& real) {
  if (stated.isUnknown() || real.isUnknown()) return true;
  if (stated.is(Kind::Optional)) return real.isNone() || covers(stated.inner(), real);
  if (!stated.is(real.kind())) return false;
  switch (stated.kind()) {
    case Kind::Int:
      return equals(stated.integer(), real.integer());
    case Kind::Bool:
      return equals(stated.truth(), real.truth().isTrue());
    case Kind::Float:
      return coversFloat(stated.real(), real.real().constant().value());
    case Kind::Tensor:
      return coversTensor(stated.tensor(), real.tensor());
    case Kind::List:
    case Kind::Tuple:
      if (stated.hasItems()) return coversAll(stated.items(), real.items());
      return equals(stated.asList().length, real.asList().length) &&
             coversAll(Facts(real.items().size(), stated.asList().element), real.items());
    case Kind::Dict:
    case Kind::Object:
      // A module's attributes are checked where they are read.
      if (!stated.record().known || stated.record().isModule) return true;
      return coversAll(stated.record().keys, real.record().keys) &&
             coversAll(stated.record().values, real.record().values);
    default:
      return stated == real;
  }
}

bool Witness::coversAll(const Facts& stated, const Facts& real) {
  return std::ranges::equal(stated, real, [&](auto& a, auto& b) { return covers(a, b); });
}

bool Witness::coversTensor(const TensorFact& stated, const TensorFact& real) {
  if (stated.dtype != DType::Unknown && stated.dtype != real.dtype) return false;
  if (stated.shape && !equals(*stated.shape, real.dims())) return false;
  if (stated.contents && real.contents && !coversAll(*stated.contents, *real.contents)) {
    return false;
  }
  if (stated.extremes && real.extremes &&
      !(equals(stated.extremes->least, real.extremes->least) &&
        equals(stated.extremes->greatest, real.extremes->greatest))) {
    expect(false, name_ + " has other extremes");
  }
  if (!coversLayout(stated.layout, real)) {
    expect(false, name_ + " has another layout: strides " + describe(real.layout.strides.value()));
  }
  return true;
}

bool Witness::coversLayout(const Layout& stated, const TensorFact& real) {
  if (stated.contiguous && !real.layout.contiguous) return false;
  if (product(real.dims()) == 0) return true;
  const Dims& strides = real.layout.strides.value();
  return (!stated.defaultStrides || strides == defaultStrides(real.dims())) &&
         (!stated.strides || equals(*stated.strides, strides)) &&
         (!stated.offset || equals(*stated.offset, real.layout.offset.value()));
}

bool Witness::coversFloat(const Real& stated, double real) {
  if (const auto constant = stated.constant()) {
    return *constant == real || (std::isnan(*constant) && std::isnan(real));
  }
  const auto roundsTo = [&](Rounding rounding, double whole) {
    const auto rounded = stated.rounded(rounding);
    return !rounded || equals(*rounded, static_cast<int64_t>(whole));
  };
  return roundsTo(Rounding::Floor, std::floor(real)) && roundsTo(Rounding::Ceil, std::ceil(real));
}

bool Witness::equals(const Dims& stated, const Dims& real) {
  return std::ranges::equal(stated, real, [&](Expr a, Expr b) { return equals(a, b); });
}

bool Witness::equals(Expr stated, Expr real) {
  const int64_t value = real.value();
  if (!stated.bounds().contains(value)) return false;
  const std::vector<Expr> unknowns = unbound(stated);
  if (unknowns.empty()) return evaluate(stated, valuation()) == value;
  if (std::ranges::any_of(unknowns, isWildcard)) return true;
  if (const int64_t factor = unknowns.size() == 1 ? coefficientOf(unknowns[0], stated) : 0) {
    fresh_[unknowns[0]] = 0;
    const auto rest = evaluate(stated, valuation());
    return rest && (value - *rest) % factor == 0 && bind(unknowns[0], (value - *rest) / factor);
  }
  const auto holds = [this, stated, value] {
    const auto found = evaluate(stated, valuation());
    return found ? std::optional(found == value) : std::nullopt;
  };
  open_.push_back({holds, stated.variesPerIteration(), name_});
  return true;
}

bool Witness::equals(const Cond& stated, bool real) {
  if (const auto value = evaluate(stated, valuation())) return value == real;
  const std::vector<Expr> unknowns = unbound(stated.expr());
  if (unknowns.size() == 1 && !isWildcard(unknowns[0]) && unknowns[0].bounds() == Range{0, 1}) {
    std::vector<int64_t> fitting;
    for (const int64_t value : {0, 1}) {
      fresh_[unknowns[0]] = value;
      if (evaluate(stated, valuation()) != !real) fitting.push_back(value);
    }
    fresh_.erase(unknowns[0]);
    if (fitting.size() < 2) return !fitting.empty() && bind(unknowns[0], fitting[0]);
  }
  const auto holds = [this, stated, real] {
    const auto found = evaluate(stated, valuation());
    return found ? std::optional(found == real) : std::nullopt;
  };
  open_.push_back({holds, !stated.allExprs(std::not_fn(&Expr::variesPerIteration)), name_});
  return true;
}

bool Witness::bind(Expr symbol, int64_t value) {
  fresh_[symbol] = value;
  const auto& limit = symbol.node()->symbol.limit;
  return symbol.bounds().contains(value) &&
         (!limit || value <= evaluate(*limit, valuation()).value_or(value));
}

std::vector<Expr> Witness::unbound(Expr expr) const {
  std::vector<Expr> symbols = expr.symbols();
  std::erase_if(symbols, [known = valuation()](Expr symbol) { return known(symbol).has_value(); });
  return symbols;
}

Valuation Witness::valuation() const {
  return [this](Expr symbol) {
    const auto found = fresh_.find(symbol);
    return found == fresh_.end() ? inputs_(symbol) : found->second;
  };
}

}  // namespace shapeprop::testing
