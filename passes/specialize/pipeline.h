#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// Alternates analysis and rewriting, since each lets the other go further.
class Pipeline {
 public:
  Pipeline(Program program, Request request)
      : program_(std::move(program)), request_(std::move(request)) {}

  const Program& program() const { return program_; }
  const Request& request() const { return request_; }
  /// The analysis of the graph as it stands.
  const Analysis& analysis();
  /// The same, for a caller that goes on without the pipeline.
  Analysis take();

  /// Folds until nothing more is gained.
  void fold();
  /// For a pass whose change is not to be folded.
  void reanalyzeIf(bool changed) {
    if (changed) analysis_.reset();
  }
  /// From now on the graph takes each complex input as pairs of real numbers.
  void takeComplexAsPairs() { request_.takesComplexAsPairs = true; }
  /// Takes the word of a pass on whether it changed the graph, and folds if so. Returns that word.
  bool foldIf(bool changed);
  /// Repeats `pass`, which tells whether it changed the graph, until it does not. Throws
  /// `ModelError` if that takes more rounds than scripts are ever nested.
  void settle(const std::function<bool()>& pass);
  /// Applies the rewrites of branches.h. Throws `ModelError` if they would grow the graph too much.
  void sharpenBranches();

  OperatorCache operators;
  /// The conditionals of which a side that computes tensors was removed.
  std::vector<Site> removedBranches;

 private:
  Program program_;
  Request request_;
  std::optional<Analysis> analysis_;
};

}  // namespace shapeprop
