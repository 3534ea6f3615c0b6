#pragma once

#include "passes/analysis.h"
#include "passes/generalize/literals.h"

namespace shapeprop {

/// The reading to take, by key; else the simplest.
using Choices = std::map<std::string, size_t>;

struct Decision {
  jit::Node* node = nullptr;
  /// The layers of a stack come from the same lines, and so share their decisions.
  std::string key;
  Literal literal;
  size_t chosen = 0;

  const Reading& reading() const { return literal.readings[chosen]; }
};

/// Why some input sizes cannot be freed.
struct Obstacle {
  std::set<std::string> symbols;
  std::string reason;
  /// A weight allows no other size, so the model that was traced does not either.
  bool isInherent = false;
};

/// One walk of the graph, with one reading in place of each literal.
struct Attempt {
  Choices choices;
  /// Their expressions are only valid while `analysis` lives.
  std::vector<Decision> decisions = {};
  /// They make no operator fail, and so do not end the walk.
  std::vector<Obstacle> doubts = {};
  /// The nodes that added a constraint.
  std::vector<jit::Node*> demanding = {};
  /// Empty if the walk ended early, at `last`, for the reason in `failure`.
  std::optional<Analysis> analysis = {};
  jit::Node* last = nullptr;
  Obstacle failure = {};
  /// Greater is nearer to success: nodes passed, and then fewer conditions at the last.
  std::pair<int64_t, int64_t> progress = {};
};

class Walker {
 public:
  Walker(const Program& program, Traces& traces) : program_(program), traces_(traces) {}

  /// Ends at the first node that pins a size. Without `choices`, it takes the graph as it is.
  Attempt attempt(const Request& request, const std::optional<Choices>& choices);
  const Site& site(const jit::Node* node);

 private:
  class Walk;

  const Program& program_;
  Traces& traces_;
  std::unordered_map<const jit::Node*, Site> sites_;
  /// The dims of the weights.
  std::optional<Dims> stored_;
};

/// The names of the input sizes in these.
std::set<std::string> namesIn(const Dims& sizes);

}  // namespace shapeprop
