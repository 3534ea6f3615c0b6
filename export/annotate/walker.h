#pragma once

#include <map>

#include "export/annotate/nonzero_counts.h"
#include "export/annotate/seeds.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {

/// A node goes by the name of its first output.
Site siteOf(const Model& model, const GraphNode& node);

/// Gives each value of a model its fact, in the current `SymbolMap`.
class Walker final : SubgraphWalker {
 public:
  /// `seeds` may be null.
  Walker(Model& model, Seeds* seeds);
  Walker(const Walker&) = delete;
  Walker& operator=(const Walker&) = delete;
  ~Walker();

  /// Takes one fact for each input of the main graph. Throws `ModelError` if it cannot run.
  void run(const Facts& inputs);

 private:
  Facts walk(Graph& graph, const Facts& inputs, const Cond& reached) override;
  Facts walkNodes(Graph& graph, const Facts& inputs);
  void visit(GraphNode& node);
  Fact apply(GraphNode& node);
  Fact withSharedCount(const GraphNode& nonZero, const Fact& result);
  void record(ValueId id, Fact fact);
  void forget(Graph& graph);
  void forgetSubgraphs(GraphNode& node);
  Site site() const;

  Model& model_;
  Seeds* seeds_;
  NonzeroCounts counts_{model_};
  const GraphNode* current_ = nullptr;
  /// The conditions that lead to the graph being walked.
  std::vector<Cond> path_;
  /// Each level of nested loops multiplies the walks, so their total has a limit.
  int64_t visitsLeft_;
};

}  // namespace shapeprop::onnx_side
