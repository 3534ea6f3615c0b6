#include "csrc/shape/solution.h"

#include <algorithm>
#include <format>

#include "csrc/expr/period.h"

namespace shapeprop {
namespace {

constexpr size_t kMaxExceptions = 3;
constexpr size_t kMaxResidueRuns = 4;
constexpr int64_t kMaxSearched = 1 << 14;

bool holdsAt(const Cond& condition, int64_t x) {
  if (const auto holds = evaluate(condition, [x](Expr) { return std::optional(x); })) return *holds;
  throw Overflow();
}

bool allHoldAt(const std::vector<Cond>& conditions, int64_t x) {
  return std::ranges::all_of(conditions, [x](const Cond& each) { return holdsAt(each, x); });
}

/// Moves the plain bounds from `conditions` into `range`. They may lie too far out to enumerate.
void extractBounds(std::vector<Cond>& conditions, Range& range) {
  std::erase_if(conditions, [&](const Cond& condition) {
    if (condition.kind() != Cond::Kind::NonNegative && condition.kind() != Cond::Kind::Zero) {
      return false;
    }
    const Polynomial sum = Polynomial::of(condition.expr());
    const Node* atom = sum.terms.size() == 1 ? sum.terms[0].linearAtom() : nullptr;
    if (atom == nullptr || atom->op != Op::Symbol) return false;
    const Range wanted = condition.kind() == Cond::Kind::Zero ? Range::point(0) : Range::atLeast(0);
    range =
        range.intersect((wanted + -Range::point(sum.constant)).unscale(sum.terms[0].coefficient));
    return true;
  });
}

std::string joined(const std::vector<std::string>& parts, const std::string& word) {
  std::string text;
  for (const std::string& part : parts) {
    const bool nested = parts.size() > 1 && part.find(word == "or" ? " and " : " or ") != part.npos;
    text += (text.empty() ? "" : " " + word + " ") + (nested ? "(" + part + ")" : part);
  }
  return text;
}

/// Empty if `range` has neither end.
std::string within(const std::string& what, Range range) {
  if (range.isPoint()) return std::format("{} == {}", what, range.lo);
  if (range.hasLo() && range.hasHi())
    return std::format("{} <= {} <= {}", range.lo, what, range.hi);
  if (range.hasLo()) return std::format("{} >= {}", what, range.lo);
  return range.hasHi() ? std::format("{} <= {}", what, range.hi) : "";
}

/// The values in `exceptions`, and above them those in `span` that have one of the `residues`.
struct Description {
  std::vector<Range> exceptions;
  Range span;
  int64_t modulus = 1;
  std::vector<Range> residues;

  size_t length() const { return exceptions.size() + (modulus > 1 ? residues.size() : 0); }

  bool hasResidueOf(int64_t x) const {
    return std::ranges::any_of(residues,
                               [&](Range run) { return run.contains(checked::mod(x, modulus)); });
  }

  std::string residuesOf(const std::string& name) const {
    const std::string remainder = std::format("{} % {}", name, modulus);
    if (modulus > 2 && residues == std::vector<Range>{{1, modulus - 1}}) return remainder + " != 0";
    std::vector<std::string> parts;
    for (Range run : residues) {
      if (!run.isPoint() && run.lo == 0) run = Range::atMost(run.hi);
      if (!run.isPoint() && run.hi == modulus - 1) run = Range::atLeast(run.lo);
      parts.push_back(within(remainder, run));
    }
    return joined(parts, "or");
  }
};

class Solver {
 public:
  Solver(Expr symbol, const std::vector<Constraint>& constraints, std::vector<Cond> assumptions)
      : symbol_(symbol), constraints_(constraints), assumed_(std::move(assumptions)) {
    extractBounds(assumed_, domain_);
    bounds_ = domain_;
    for (const Constraint& constraint : constraints) demanded_.push_back(constraint.condition);
    extractBounds(demanded_, bounds_);
  }

  std::optional<Solution> solve() {
    if (!enumerate()) return std::nullopt;
    std::optional<Description> best;
    for (int64_t modulus = 1; modulus <= period_; ++modulus) {
      if (period_ % modulus != 0) continue;
      const auto found = describe(modulus);
      // Of two as long, the one with fewer exceptions says more.
      const auto cost = [](const Description& each) {
        return std::pair(each.length(), each.exceptions.size());
      };
      if (found && (!best || cost(*found) < cost(*best))) best = found;
    }
    if (!best) return std::nullopt;
    const Range span = best->span;
    Cond knowledge = ge(symbol_, best->exceptions.empty() ? span.lo : best->exceptions[0].lo);
    if (span.hasHi()) knowledge = knowledge && le(symbol_, span.hi);
    if (best->length() == 1 && best->modulus > 1 && best->residues[0].isPoint()) {
      knowledge = knowledge && eq(mod(symbol_, best->modulus), best->residues[0].lo);
    }
    const bool single = span.isPoint() && best->exceptions.empty();
    return Solution{requirements(*best), knowledge, single ? std::optional(span.lo) : std::nullopt};
  }

 private:
  enum class Verdict : uint8_t { Outside, Rejected, Accepted };

  Verdict judge(int64_t x) const {
    if (!allHoldAt(assumed_, x)) return Verdict::Outside;
    return allHoldAt(demanded_, x) ? Verdict::Accepted : Verdict::Rejected;
  }

  Verdict at(int64_t x) const { return verdicts_[static_cast<size_t>(x - bounds_.lo)]; }

  bool enumerate() {
    if (!bounds_.hasLo() || bounds_.isEmpty()) return false;
    std::vector<Cond> all = assumed_;
    all.insert(all.end(), demanded_.begin(), demanded_.end());
    const auto repeats = periodicityOf(all, bounds_.lo);
    if (!repeats) return false;
    period_ = repeats->period;
    const int64_t end = std::min(bounds_.hi, checked::add(repeats->start, 2 * period_));
    for (int64_t x = bounds_.lo; x <= end; ++x) verdicts_.push_back(judge(x));
    top_ = end;
    while (top_ >= bounds_.lo && at(top_) != Verdict::Accepted) --top_;
    if (top_ < bounds_.lo) return false;
    greatest_ = top_;
    if (end < bounds_.hi && top_ >= repeats->start) {
      mustCover_ = end - period_ + 1;
      top_ = end;
      greatest_ = bounds_.hi;
      // Evaluating far out could overflow.
      const auto twin = [&](int64_t x) { return end - checked::mod(end - x, period_); };
      while (bounds_.hasHi() && at(twin(greatest_)) != Verdict::Accepted) --greatest_;
    }
    return true;
  }

  std::optional<Description> describe(int64_t modulus) const {
    Description found{{}, {top_, greatest_}, modulus, {}};
    std::vector<Verdict> pattern(static_cast<size_t>(modulus), Verdict::Outside);
    int64_t x = top_;
    for (; x >= bounds_.lo; --x) {
      Verdict& expected = pattern[static_cast<size_t>(checked::mod(x, modulus))];
      if (at(x) == Verdict::Outside) continue;
      if (expected != Verdict::Outside && expected != at(x)) break;
      expected = at(x);
      if (expected == Verdict::Accepted) found.span.lo = x;
    }
    if (x >= mustCover_) return std::nullopt;
    for (int64_t residue = 0; residue < modulus; ++residue) {
      if (pattern[static_cast<size_t>(residue)] != Verdict::Accepted) continue;
      if (found.residues.empty() || found.residues.back().hi + 1 < residue) {
        found.residues.push_back(Range::point(residue));
      }
      found.residues.back().hi = residue;
    }
    bool open = false;
    for (int64_t y = bounds_.lo; y <= x && found.exceptions.size() <= kMaxExceptions; ++y) {
      if (at(y) == Verdict::Outside) continue;
      if (at(y) == Verdict::Accepted && !open) found.exceptions.push_back(Range::point(y));
      open = at(y) == Verdict::Accepted;
      if (open) found.exceptions.back().hi = y;
    }
    const bool brief =
        found.exceptions.size() <= kMaxExceptions && found.residues.size() <= kMaxResidueRuns;
    return brief ? std::optional(found) : std::nullopt;
  }

  /// Who rejects the first value of the domain, going from `x` by `step`, that is `wanted`.
  template <typename Test>
  std::optional<Site> rejecter(int64_t x, int64_t step, const Test& wanted) const {
    for (int64_t tried = 0; domain_.contains(x); ++tried, x = checked::add(x, step)) {
      if (tried == kMaxSearched) return constraints_.front().site;
      if (!wanted(x) || !allHoldAt(assumed_, x)) continue;
      for (const auto& [condition, site] : constraints_) {
        if (!holdsAt(condition, x)) return site;
      }
    }
    return std::nullopt;
  }

  std::vector<Requirement> requirements(const Description& found) const {
    const SymbolInfo& info = symbol_.node()->symbol;
    const std::string& name = info.identifier;
    const Range span = found.span;
    const auto matches = [&](int64_t x) { return found.hasResidueOf(x); };
    const auto any = [](int64_t) { return true; };
    const auto below = rejecter(span.lo - 1, -1, matches);
    const auto above = span.hasHi() ? rejecter(span.hi + 1, 1, matches) : std::nullopt;
    std::vector<std::string> pins;
    if (above && (span.isPoint() || (below && span.hi / 2 < span.lo))) pins.push_back(info.name);

    std::vector<Requirement> parts;
    if (!pins.empty()) {
      parts.push_back({within(name, span), *above, pins});
    } else {
      if (below) parts.push_back({within(name, Range::atLeast(span.lo)), *below, {}});
      if (above) parts.push_back({within(name, Range::atMost(span.hi)), *above, {}});
    }
    if (found.modulus > 1 && !(span.isPoint() && !pins.empty())) {
      const auto misfit = [&](int64_t x) { return !matches(x); };
      const Site site = rejecter(span.lo, 1, misfit).value_or(constraints_.front().site);
      parts.push_back({found.residuesOf(name), site, {}});
    }
    if (found.exceptions.empty() || parts.empty()) return parts;

    std::vector<std::string> options;
    for (const Range run : found.exceptions) {
      const bool lowest = options.empty() && !run.isPoint() && !rejecter(run.lo - 1, -1, any);
      options.push_back(within(name, lowest ? Range::atMost(run.hi) : run));
    }
    std::vector<std::string> texts;
    for (const Requirement& part : parts) texts.push_back(part.condition);
    options.push_back(joined(texts, "and"));
    return {{joined(options, "or"), parts[0].site, pins}};
  }

  Expr symbol_;
  const std::vector<Constraint>& constraints_;
  std::vector<Cond> assumed_;
  std::vector<Cond> demanded_;
  Range domain_ = symbol_.node()->symbol.range;
  /// The domain, within the constraints that are plain bounds.
  Range bounds_;
  int64_t period_ = 1;
  /// One for each value from `bounds_.lo` on.
  std::vector<Verdict> verdicts_;
  /// A pattern is read downwards from `top_`, and must reach `mustCover_` to hold further up.
  int64_t top_ = 0;
  int64_t mustCover_ = Range::kInfinity;
  int64_t greatest_ = 0;
};

}  // namespace

std::optional<Solution> solve(Expr symbol, const std::vector<Constraint>& constraints,
                              const std::vector<Cond>& assumptions) {
  try {
    return Solver(symbol, constraints, assumptions).solve();
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

bool agree(Expr symbol, const Cond& a, const Cond& b, const std::vector<Cond>& given) {
  Range range = symbol.node()->symbol.range;
  std::vector<Cond> all = given;
  extractBounds(all, range);
  all.insert(all.end(), {a, b});
  const auto repeats = range.hasLo() ? periodicityOf(all, range.lo) : std::nullopt;
  if (!repeats) return false;
  const int64_t end = std::min(range.hi, checked::add(repeats->start, repeats->period));
  for (int64_t x = range.lo; x <= end; ++x) {
    if (allHoldAt(given, x) && holdsAt(a, x) != holdsAt(b, x)) return false;
  }
  return true;
}

}  // namespace shapeprop
