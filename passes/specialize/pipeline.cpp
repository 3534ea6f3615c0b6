#include "passes/specialize/pipeline.h"

#include <format>

#include "passes/liveness.h"
#include "passes/specialize/aggregates.h"
#include "passes/specialize/branches.h"
#include "passes/specialize/fold.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/peeling.h"
#include "passes/specialize/promotion.h"

namespace shapeprop {
namespace {

/// The node that was made last, which shows where a pass has just been at work.
const jit::Node* newestNode(jit::Graph& graph) {
  return std::ranges::max(allNodes(graph.block()), {}, [](const jit::Node* node) {
    return node->outputs().empty() || node->kind() == prim::Constant
               ? 0
               : node->outputs().back()->unique();
  });
}

}  // namespace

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
  // This ends, since a loop is only ever replaced by loops that are less deeply nested, and a
  // tuple by its members.
  while (true) {
    Builder builder(analysis());
    const Folded folded = shapeprop::fold(analysis(), builder, operators);
    std::ranges::copy(folded.removedBranches, std::back_inserter(removedBranches));
    analysis_.reset();
    if (folded.unrolled) continue;
    // Facts do not tell apart the tensors that are made inside an open loop.
    const bool split = splitTuples(*program_.graph);
    forwardMembers(*program_.graph);
    if (!split) break;
  }
  removeDeadCode(*program_.graph, operators);
}

bool Pipeline::foldIf(bool changed) {
  if (!changed) return false;
  analysis_.reset();
  fold();
  return true;
}

void Pipeline::settle(const std::function<bool()>& pass) {
  constexpr int kMaxRounds = 64;
  for (int round = 0; pass(); ++round) {
    if (round == kMaxRounds) {
      refuseExport(newestNode(*program_.graph),
                   std::format("its rewriting has not ended after {} rounds; write it with other "
                               "operators",
                               kMaxRounds));
    }
    foldIf(true);
  }
}

void Pipeline::sharpenBranches() {
  constexpr int kMaxSteps = 2048;
  constexpr size_t kMaxGrowth = 4;
  constexpr size_t kSpareNodes = 4000;
  foldIf(yieldChangedContainers(*program_.graph));
  const auto size = [&] { return allNodes(program_.graph->block()).size(); };
  // Each step may double a part of the graph.
  const size_t limit = kMaxGrowth * size() + kSpareNodes;
  for (int step = 0;
       foldIf(promoteMembers(analysis(), operators) || splitCarriedList(analysis(), operators) ||
              peelTripsFromNone(analysis()) || joinTypesLater(analysis()) ||
              branchOnFlags(analysis(), operators) || branchOnSqueezes(analysis(), operators));
       ++step) {
    if (step == kMaxSteps || size() > limit) {
      refuseExport(newestNode(*program_.graph),
                   "it depends on too many branches whose sides give different ranks, flags or "
                   "None; decide some of them in the input spec, or make the sides agree");
    }
  }
  const SymbolMap::Guard guard(analysis().map);
  refuseChangingDtypes(analysis());
}

}  // namespace shapeprop
