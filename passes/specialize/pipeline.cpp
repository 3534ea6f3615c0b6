#include "passes/specialize/pipeline.h"

#include "passes/liveness.h"
#include "passes/specialize/branches.h"
#include "passes/specialize/fold.h"
#include "passes/specialize/peeling.h"

namespace shapeprop {

const Analysis& Pipeline::analysis() {
  if (!analysis_) {
    removeDeadCode(*program_.graph, operators);
    analysis_ = analyze(program_, request_);
  }
  return *analysis_;
}

Analysis Pipeline::take() {
  analysis();
  return *std::exchange(analysis_, std::nullopt);
}

void Pipeline::fold() {
  for (int round = 0; round < kMaxRounds; ++round) {
    Builder builder(analysis(), request_.forExport);
    const Folded folded = shapeprop::fold(analysis(), builder, operators, request_.forExport);
    std::ranges::copy(folded.removedBranches, std::back_inserter(removedBranches));
    analysis_.reset();
    if (!folded.unrolled) break;
  }
  removeDeadCode(*program_.graph, operators);
}

bool Pipeline::foldIf(bool changed) {
  if (!changed) return false;
  analysis_.reset();
  fold();
  return true;
}

void Pipeline::sharpenBranches() {
  constexpr int kMaxSteps = 512;
  constexpr size_t kMaxGrowth = 4;
  constexpr size_t kSpareNodes = 4000;
  foldIf(yieldChangedContainers(*program_.graph));
  const auto size = [&] { return allNodes(program_.graph->block()).size(); };
  // Each step may double a part of the graph.
  const size_t limit = kMaxGrowth * size() + kSpareNodes;
  for (int step = 0; step < kMaxSteps && size() < limit; ++step) {
    if (!foldIf(peelTripsFromNone(analysis()) || joinRanksLater(analysis()) ||
                branchOnFlags(analysis(), operators) || branchOnSqueezes(analysis(), operators)))
      break;
  }
}

}  // namespace shapeprop
