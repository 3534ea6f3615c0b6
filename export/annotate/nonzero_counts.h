#pragma once

#include <unordered_map>

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// How many elements of a value are not zero. Exporters search one mask again for each use of it,
/// often reshaped, expanded or negated, and all of those counts follow from one symbol.
class NonzeroCounts {
 public:
  explicit NonzeroCounts(const Model& model) : model_(model) {}

  /// Call for each node that is walked. It must stay where it is.
  void note(const GraphNode& node);
  /// For a value whose rank is known.
  Expr of(ValueId value);

  /// Forgets, when it ends, the counts found during its life: they rest on what a subgraph assumes.
  class Scope {
   public:
    explicit Scope(NonzeroCounts& owner) : owner_(owner), size_(owner.counted_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    NonzeroCounts& owner_;
    size_t size_;
  };

 private:
  const Model& model_;
  std::unordered_map<ValueId, const GraphNode*> producers_;
  std::unordered_map<ValueId, Expr> counts_;
  ValueIds counted_;
};

}  // namespace shapeprop::onnx_side
