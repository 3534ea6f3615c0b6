#pragma once

#include "csrc/shape/fact.h"

namespace shapeprop {

/// Makes one fact that covers two, by walking both. Subclasses say how numbers combine; this base
/// class keeps what is equal and makes up a bounded symbol for the rest.
class Merger {
 public:
  Merger() = default;
  Merger(const Merger&) = delete;
  Merger& operator=(const Merger&) = delete;
  virtual ~Merger() = default;

  Fact merge(const Fact& a, const Fact& b);
  /// Merges two elements of one list, whose numbers differ from each other rather than over time.
  Fact mergeElements(const Fact& a, const Fact& b);

 protected:
  virtual Expr integers(Expr a, Expr b);
  virtual Cond truths(const Cond& a, const Cond& b);
  /// The same inside the summary of a list, where a difference takes a wildcard.
  virtual Expr elementIntegers(Expr a, Expr b);
  /// Whether `expr` means the same number on both sides, so that equal forms are equal values.
  virtual bool isStable(Expr /*expr*/) const { return true; }
  /// False if `isStable` may be false.
  virtual bool trustsEqualForms() const { return true; }
  /// For a fact of the second side that has no counterpart on the first.
  virtual Fact unpaired(const Fact& fact);
  /// Gives `merged` an identity that stands for either object.
  virtual Fact identify(const Fact& merged, ObjectId a, ObjectId b);

 private:
  Expr number(Expr a, Expr b);
  bool isStable(const Fact& fact) const;
  Fact mergeAlike(const Fact& a, const Fact& b);
  Facts mergeAll(const Facts& a, const Facts& b);
  TensorFact mergeTensors(const TensorFact& a, const TensorFact& b);
  Fact mergeLists(const Fact& a, const Fact& b);
  RecordFact mergeRecords(const Fact& a, const Fact& b);

  int summaryDepth_ = 0;
};

bool isWildcard(Expr expr);

/// The fact that covers every element of a list. `Never` if the list is empty.
Fact summarize(const ListFact& list);

/// Some element of a list: its wildcards are fresh symbols, and it may alias any element.
Fact sample(const ListFact& list);

/// The elements of a tuple or a list of constant length. Throws `Undecidable` otherwise.
Facts elementsOf(const Fact& sequence);

/// An object of the heap as it is now, with all that is in it. Unlike `Heap::current`, it looks
/// into a module.
Fact stateOf(ObjectId id);

/// `fact` with new identities, each a possible alias of the one that it replaces.
Fact possibleAliasOf(const Fact& fact);

}  // namespace shapeprop
