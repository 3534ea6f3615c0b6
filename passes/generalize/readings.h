#pragma once

#include <set>

#include "csrc/shape/requirements.h"

/// What the numbers that a trace recorded may have stood for. These are guesses, ranked.
namespace shapeprop {

/// One expression for each number. At the traced sizes, it has that number as its value.
struct Reading {
  Dims sizes;
  /// Lower is simpler. Readings of one cost are equally good.
  int cost = 0;
};

/// Distinct, and simplest first.
using Readings = std::vector<Reading>;

/// Reads numbers in the light of the shapes that a walk of the graph has met so far.
class SizeReader {
 public:
  /// A reading of this cost or more is taken only if the graph leaves no other.
  static constexpr int kFarFetched = 60;

  explicit SizeReader(Sizes traced);

  void notice(const Dims& dims);
  std::optional<int64_t> valueOf(Expr size) const { return evaluate(size, valuationOf(traced_)); }
  bool isInputSize(int64_t number) const;
  /// Whether the model has a use for this number that does not depend on the inputs.
  bool isFixedSize(int64_t number) const { return fixed_.contains(number); }

  /// A size that no operand determines, as in `zeros`.
  Readings ofSize(int64_t number) const;
  /// A size in `expand`, of which `dim` is the operand's.
  Readings ofExpanded(int64_t number, Expr dim) const;
  /// An index or a length along one axis of a tensor.
  Readings ofPosition(int64_t number, const Dims& dims, size_t axis) const;
  /// A number in `as_strided`, which most likely lies near one of the operand's `own`.
  Readings ofStrided(int64_t number, const Dims& own) const;
  /// The sizes to which `dims` are interpolated.
  Readings ofResized(const std::vector<int64_t>& numbers, const Dims& dims) const;
  /// The shape that `from` is given. Sizes that are not `literal` were computed by the graph.
  Readings ofReshaped(const Dims& target, const std::vector<bool>& literal, const Dims& from) const;

 private:
  class Candidates;
  class Regrouping;

  void addSizesMet(Candidates& candidates, const Dims& suspect = {}) const;
  void addDerived(Candidates& candidates, int cost) const;
  int costOfKeeping(int64_t number) const;
  bool isMet(Expr size) const;

  Sizes traced_;
  Dims inputs_;
  /// The other symbolic dims met so far.
  Dims met_;
  std::set<int64_t> fixed_;
};

/// Sorts by cost, and keeps the cheapest of each.
Readings ranked(Readings readings);

}  // namespace shapeprop
