#pragma once

#include "passes/generalize/walk.h"

namespace shapeprop {

/// Looks for readings under which no size is pinned, and asks what else would fit.
class Search {
 public:
  Search(Walker& walker, Request request, const Sizes& traced)
      : walker_(walker), request_(std::move(request)), traced_(traced) {}

  /// The simplest readings that get through the graph, or else those that get furthest.
  Attempt solve() { return repair(attempt({})); }
  /// Changes readings for others that mean the same wherever the model runs, and allow more sizes.
  Attempt widen(Attempt found);
  /// The literals of which two equally simple readings fit.
  std::vector<Obstacle> tiesOf(const Attempt& found);
  /// Whether the graph is as consistent with only this one reading changed.
  bool fitsToo(const Attempt& found, const Decision& decision, size_t other);

 private:
  Attempt attempt(const Choices& choices);
  /// Changes readings, other than `settled`, for as long as that takes the walk further.
  Attempt repair(Attempt current, const std::string& settled = {});
  std::optional<Attempt> improve(const Attempt& current, const std::string& settled);
  /// The sizes near the traced ones that the constraints accept.
  std::vector<Sizes> domainOf(const Attempt& found) const;

  Walker& walker_;
  Request request_;
  const Sizes& traced_;
  int64_t work_ = 0;
};

}  // namespace shapeprop
