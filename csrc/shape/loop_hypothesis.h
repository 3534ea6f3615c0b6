#pragma once

#include <set>

#include "csrc/shape/branch.h"
#include "csrc/shape/merge.h"

namespace shapeprop {

/// A guess at a loop's state when trip `index()` begins: the carried values, and the objects that
/// the body writes. It holds on entry by construction, and `revise` weakens it until one trip
/// leads from `index` to `index + 1`.
class LoopHypothesis : private Merger {
 public:
  explicit LoopHypothesis(Facts carried);

  Expr index() const { return index_; }
  const Facts& entry() const { return entry_; }
  /// Whether `expr` is the same number on every trip.
  bool isInvariant(Expr expr) const { return expr.simplified().predates(mark_); }
  /// Whether every number has a closed form, and no structure was lost.
  bool isExact() const;

  /// Writes the guess into the heap, and returns the carried values.
  Facts install() const;
  /// Weakens the guess to cover what the body made of it. Returns whether it changed.
  bool revise(const Outcome& outcome);
  /// Weakens the guess wherever that of an earlier solution of the same loop had to be weakened.
  void anticipate(const LoopHypothesis& earlier);
  /// Gives up every closed form. Returns whether there was one.
  bool dropClosedForms();
  /// Writes the state after `trips` trips into the heap, and returns the carried values.
  Facts after(Expr trips) const;

 private:
  Expr integers(Expr guess, Expr next) override;
  Expr elementIntegers(Expr guess, Expr next) override;
  bool isStable(Expr expr) const override { return isInvariant(expr); }
  bool trustsEqualForms() const override { return false; }
  Fact unpaired(const Fact& fact) override;
  Fact identify(const Fact& merged, ObjectId a, ObjectId b) override;

  Expr unknownCovering(Expr guess, Expr next);
  bool holdsAfterBody(Expr a, Expr b) const;

  int mark_;
  Expr index_;
  ObjectId firstNewId_;
  Facts entry_;
  Facts carried_;
  Heap::Writes objects_;
  /// Symbols that stand for a number with no closed form.
  std::vector<Expr> unknowns_;
  /// Identities that stand for a different object on each trip.
  std::set<ObjectId> ownIds_;

  // For one call of `revise` or `anticipate`.
  Cond knowledge_;
  std::vector<std::tuple<Expr, Expr, Expr>> revisions_;
  const LoopHypothesis* earlier_ = nullptr;
};

}  // namespace shapeprop
