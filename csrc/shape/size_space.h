#pragma once

#include "csrc/shape/requirements.h"

namespace shapeprop {

/// Input sizes in their ranges, for questions that come as text, such as a file's metadata holds.
/// Nothing is assumed of them, so each condition is judged on its own.
class SizeSpace {
 public:
  /// The search settles the sizes in this order.
  using Ranges = std::vector<std::pair<std::string, Range>>;

  explicit SizeSpace(Ranges ranges);

  /// Each is empty if `sizes` leave it open. They need not lie in the ranges.
  std::optional<int64_t> evaluate(const std::string& dim, const Sizes& sizes);
  std::optional<bool> holds(const std::string& condition, const Sizes& sizes);
  /// The sizes that a condition names, also those that are not of this space.
  std::vector<std::string> namesIn(const std::string& condition);
  /// Sizes in the ranges that meet the conditions, as near to `wanted` as the search finds.
  std::optional<Sizes> nearest(const std::vector<std::string>& conditions,
                               const Sizes& wanted) const;

 private:
  Expr symbol(const std::string& name);

  Ranges ranges_;
  std::shared_ptr<SymbolMap> unbounded_ = std::make_shared<SymbolMap>();
};

}  // namespace shapeprop
