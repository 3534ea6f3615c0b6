#pragma once

#include <set>

#include "export/ir/graph.h"

/// A file states its shapes for the default domain, and is rewritten for all that the user has not
/// ruled out. So each model is walked twice: with the defaults assumed, and then without.
namespace shapeprop::onnx_side {

/// What a runtime may conclude from the shapes that a model declares. It folds a `Shape` of
/// declared constants, so outside the defaults such a claim would change what the model computes.
class StatedShapes {
 public:
  /// Call once the facts of the walk with the defaults are declared.
  explicit StatedShapes(const Model& model);

  /// Whether any size or branch is decided by them.
  bool decideAnything() const { return decideAnything_; }
  /// Call after the walk without the defaults, and any rewriting. Declares the values that are new.
  /// Where a default decides a size or a branch, it declares every value again without that
  /// default.
  void complete(Model& model) const;

 private:
  size_t valueCount_;
  std::set<const Graph*> deadSides_;
  bool decideAnything_ = false;
};

/// Below opset 11 the sides of an `If` must give one shape, and a runtime takes a constant dim of
/// one side for the other's too. Null if the declared shapes allow that.
const GraphNode* findBranchOfTwoShapes(const Model& model);

}  // namespace shapeprop::onnx_side
