#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

/// Which tensors of a graph are certainly views of which, and which others may share storage.
class Views {
 public:
  Views(const Analysis& analysis, OperatorTable& operators);

  /// The tensor that `value` is certainly a view of, or null.
  jit::Value* parentOf(jit::Value* value) const;
  jit::Value* rootOf(jit::Value* value) const;
  /// Whether the node does nothing but make such views.
  bool makesViews(jit::Node* node) const;
  /// Counts a new node's result as a view of its first operand.
  void addView(jit::Node* node) { views_.insert(node->output()); }

  /// Inserts the view again, as a view of `parent`.
  static jit::Value* replay(jit::Value* view, jit::Value* parent);
  /// Inserts code for what `parent` becomes when `view` of it is overwritten with `values`.
  static jit::Value* writeBack(jit::Value* view, jit::Value* parent, jit::Value* values);

  struct Hazard {
    /// The node that reads the possible alias after the write.
    jit::Node* reader;
    /// The alias only arises when `contiguous` or `reshape` happens not to copy.
    bool throughCopy;
  };

  /// A read after `write` that may see what it writes to `root`, other than through a view.
  std::optional<Hazard> findHazard(jit::Value* root, jit::Node* write) const;

 private:
  struct Link {
    jit::Value* other;
    jit::Node* madeBy;
    bool throughCopy;
  };

  void classify(jit::Node* node, OperatorTable& operators);
  void link(jit::Value* a, jit::Value* b, jit::Node* madeBy, bool throughCopy = false);
  jit::Node* readerAfter(jit::Value* value, jit::Node* write) const;

  const Findings& findings_;
  /// Each is a view of whatever is now the first operand of its node.
  std::unordered_set<jit::Value*> views_;
  /// Lists of pieces that share no element with any tensor that is read later.
  std::unordered_set<jit::Value*> separatePieces_;
  /// Between roots, and the containers that hold them.
  std::unordered_multimap<jit::Value*, Link> links_;
};

}  // namespace shapeprop
