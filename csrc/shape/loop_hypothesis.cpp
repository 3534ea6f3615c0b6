#include "csrc/shape/loop_hypothesis.h"

#include <algorithm>

#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

/// Covers both ranges, jumping ahead so that a few rounds reach a fixed point.
Range widen(Range before, Range next) {
  Range range = before;
  if (next.lo < before.lo) range.lo = next.lo >= 0 ? std::min<int64_t>(next.lo, 1) : Range().lo;
  if (next.hi > before.hi) range.hi = next.hi <= 1 ? 1 : Range().hi;
  return range;
}

Expr newIndex() {
  const Pool::LoopBody inBody(currentPool());
  return freshSize();
}

bool hasUnknownStructure(const Fact& fact) {
  if (fact.isTensor()) return !fact.tensor().shape;
  if (fact.is(Fact::Kind::Optional)) return true;
  return fact.hasItems() && std::ranges::any_of(fact.items(), hasUnknownStructure);
}

}  // namespace

LoopHypothesis::LoopHypothesis(Facts carried)
    : mark_(currentPool().symbolCount()),
      index_(newIndex()),
      firstNewId_(currentHeap().nextId()),
      entry_(std::move(carried)) {
  for (const Fact& fact : entry_) carried_.push_back(currentHeap().current(fact));
}

bool LoopHypothesis::isExact() const {
  return unknowns_.empty() && std::ranges::none_of(carried_, hasUnknownStructure);
}

Facts LoopHypothesis::install() const {
  for (const Fact& fact : carried_) currentHeap().setAll(fact);
  for (const auto& [id, fact] : objects_) currentHeap().setAll(fact);
  return carried_;
}

bool LoopHypothesis::revise(const Outcome& outcome) {
  knowledge_ = outcome.knowledge;
  revisions_.clear();
  bool changed = false;
  const auto cover = [&](Fact& guess, const Fact& next) {
    Fact merged = merge(guess, next);
    changed |= !(merged == guess);
    guess = std::move(merged);
  };
  for (const auto& [id, fact] : outcome.writes) {
    if (id < firstNewId_ && !objects_.contains(id)) objects_[id] = stateOf(id);
  }
  for (size_t i = 0; i < carried_.size(); ++i) cover(carried_[i], outcome.results.value().at(i));
  const Heap::Writes states = statesAfter(outcome, objects_);
  for (auto& [id, guess] : objects_) cover(guess, states.at(id));
  return changed;
}

void LoopHypothesis::anticipate(const LoopHypothesis& earlier) {
  knowledge_ = Cond(true);
  revisions_.clear();
  earlier_ = &earlier;
  for (size_t i = 0; i < carried_.size(); ++i)
    carried_[i] = merge(carried_[i], earlier.carried_.at(i));
  for (const auto& [id, fact] : earlier.objects_) objects_[id] = merge(stateOf(id), fact);
  earlier_ = nullptr;
}

bool LoopHypothesis::dropClosedForms() {
  const size_t before = unknowns_.size();
  const auto drop = [&](Expr expr) {
    return expr.mentions(index_) ? unknowns_.emplace_back(freshInt(expr.bounds())) : expr;
  };
  for (Fact& fact : carried_) fact = mapExprs(fact, drop);
  for (auto& [id, fact] : objects_) fact = mapExprs(fact, drop);
  return unknowns_.size() > before;
}

Facts LoopHypothesis::after(Expr trips) const {
  std::unordered_map<Expr, Expr> finals{{index_, trips}};
  for (const Expr unknown : unknowns_) finals[unknown] = freshInt(unknown.bounds());
  const auto finish = [&](const Fact& fact) {
    Fact result = mapExprs(fact, [&](Expr expr) {
      if (expr.predates(mark_)) return expr;
      return substitute(expr, [&](Expr s) { return finals.contains(s) ? finals.at(s) : s; });
    });
    currentHeap().setAll(result);
    return result;
  };
  Facts results;
  std::ranges::transform(carried_, std::back_inserter(results), finish);
  for (const auto& [id, fact] : objects_) finish(fact);
  return results;
}

bool LoopHypothesis::holdsAfterBody(Expr a, Expr b) const {
  return a == b || implies(knowledge_, eq(a, b));
}

Expr LoopHypothesis::integers(Expr guess, Expr next) {
  if (earlier_ != nullptr ? earlier_->isInvariant(next) : guess == next && isInvariant(guess))
    return guess;
  bool taken = false;
  for (const auto& [from, to, revised] : revisions_) {
    if (from == guess && to == next) return revised;
    taken |= revised == guess;
  }
  const auto revised = [&] {
    if (earlier_ != nullptr) return unknownCovering(guess, next);
    if (std::ranges::find(unknowns_, guess) != unknowns_.end()) {
      // Two places share a symbol only while they keep getting the same value.
      const bool covers = guess.bounds().contains(boundsUnder(knowledge_, next));
      return covers && !taken ? guess : unknownCovering(guess, next);
    }
    try {
      // Any younger symbol than the index is a different number on the next trip.
      const bool isClosedForm = guess.predates(guess.hasSymbolicDivisor() ? mark_ : mark_ + 1);
      if (isClosedForm && holdsAfterBody(substitute(guess, index_, index_ + 1), next)) return guess;
      const Expr step = next - guess;
      if (isInvariant(guess) && isInvariant(step) && !step.hasSymbolicDivisor()) {
        return guess + step * index_;
      }
    } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch): no closed form, then.
    }
    return unknownCovering(guess.hasSymbolicDivisor() ? guess : substitute(guess, index_, 0), next);
  }();
  revisions_.emplace_back(guess, next, revised);
  return revised;
}

Expr LoopHypothesis::unknownCovering(Expr guess, Expr next) {
  Range range = widen(guess.bounds(), boundsUnder(knowledge_, next));
  if (range.isPoint()) range.hi = Range().hi;
  return unknowns_.emplace_back(freshInt(range));
}

Expr LoopHypothesis::elementIntegers(Expr guess, Expr next) {
  if (earlier_ != nullptr && !isWildcard(next)) return guess;
  const Range range = boundsUnder(knowledge_, next);
  if (isWildcard(guess) ? guess.bounds().contains(range)
                        : isInvariant(guess) && holdsAfterBody(guess, next)) {
    return guess;
  }
  return currentPool().wildcard(widen(guess.bounds(), range));
}

Fact LoopHypothesis::unpaired(const Fact& fact) {
  // Merging it with itself frees it of this trip's symbols and identities.
  Fact own = possibleAliasOf(fact);
  if (own.is(Fact::Kind::Never)) return own;
  return merge(own, fact);
}

Fact LoopHypothesis::identify(const Fact& merged, ObjectId a, ObjectId b) {
  if (earlier_ != nullptr && !earlier_->ownIds_.contains(b)) return merged.withId(a);
  if (ownIds_.contains(a)) {
    currentHeap().mayBeSame(a, b);
    return merged.withId(a);
  }
  Fact either = Merger::identify(merged, a, b);
  if (a != b) ownIds_.insert(either.id());
  return either;
}

}  // namespace shapeprop
