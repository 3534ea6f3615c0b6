#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// Alternates analysis and rewriting, since each lets the other go further.
class Pipeline {
 public:
  /// Each round unrolls one level of loops, or expands one level of templates.
  static constexpr int kMaxRounds = 32;

  Pipeline(Program program, Request request)
      : program_(std::move(program)), request_(std::move(request)) {}

  const Program& program() const { return program_; }
  /// The analysis of the graph as it stands.
  const Analysis& analysis();
  /// The same, for a caller that goes on without the pipeline.
  Analysis take();

  /// Folds until nothing more is gained.
  void fold();
  /// Takes the word of a pass on whether it changed the graph, and folds if so. Returns that word.
  bool foldIf(bool changed);
  /// Applies the rewrites of branches.h.
  void sharpenBranches();

  OperatorTable operators;
  /// The conditionals of which a side that computes tensors was removed.
  std::vector<Site> removedBranches;

 private:
  Program program_;
  Request request_;
  std::optional<Analysis> analysis_;
};

}  // namespace shapeprop
