#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

bool mayHoldTensors(const c10::Type& type);

/// Whether the node only ever gives views of its first operand, and would give the same views of
/// a tensor of another dtype.
bool givesViews(jit::Node* node, const Operator& found, const Findings& findings);

/// Whether the container that `write` changes may be read afterwards as another of these `names`.
bool isReadUnderAnotherName(jit::Node* write, const std::vector<jit::Value*>& names,
                            const Analysis& analysis);

/// Which tensors of a graph are certainly views of which, and which others may share storage.
class AliasAnalysis {
 public:
  AliasAnalysis(const Analysis& analysis, OperatorCache& operators);

  /// The tensor that `value` is certainly a view of, or null.
  jit::Value* parentOf(jit::Value* value) const;
  jit::Value* rootOf(jit::Value* value) const;
  /// Whether the node does nothing but make such views.
  bool makesViews(jit::Node* node) const;

  /// Inserts the view again, as a view of `parent`.
  static jit::Value* replay(jit::Value* view, jit::Value* parent);
  /// Inserts code for what `parent` becomes when `view` of it is overwritten with `values`.
  jit::Value* writeBack(jit::Value* view, jit::Value* parent, jit::Value* values) const;

  /// A node that gives a view at some sizes and a copy at others, and the way that a write takes
  /// through it where it gives a view.
  struct Crossing {
    jit::Node* node;
    jit::Value* from;
    jit::Value* to;
  };

  /// Where a write may be seen later, other than through a certain view.
  struct Reach {
    /// Each comes after the one that leads to it.
    std::vector<Crossing> crossings;
    /// A reader under a name that cannot be followed, or null.
    jit::Node* hazard = nullptr;
  };

  Reach reachOf(jit::Value* root, jit::Node* write) const;
  /// A node that may read the very tensor that `write` reshapes under another name, or null.
  jit::Node* otherReaderOf(jit::Node* write) const;

  /// Whether two elements of the tensor may be one in memory.
  bool mayOverlap(jit::Value* value) const;

 private:
  struct Link {
    jit::Value* other;
    jit::Node* madeBy;
    /// Whether a tensor may pass from the other to this one, and from this one to the other.
    bool isSource;
    bool isResult;
  };

  void classify(jit::Node* node, OperatorCache& operators);
  void link(jit::Value* from, jit::Value* to, jit::Node* madeBy);
  jit::Node* readerAfter(jit::Value* value, jit::Node* write) const;
  /// Adds the crossings beyond `root` that lead to a reader, and all the roots that they may reach.
  void cross(jit::Value* root, jit::Node* write, std::vector<Crossing>& crossings,
             std::vector<jit::Value*>& roots) const;

  const Findings& findings_;
  bool takesGradients_;
  /// Each is a view of whatever is now the first operand of its node.
  std::unordered_set<jit::Value*> views_;
  /// Those of them that go between complex numbers and their parts.
  std::unordered_set<jit::Value*> complexParts_;
  /// Lists of pieces that share no element with any tensor that is read later.
  std::unordered_set<jit::Value*> separatePieces_;
  /// Between roots, and the containers that hold them.
  std::unordered_multimap<jit::Value*, Link> links_;
  /// The same links, from each value to the one that may then be it, view it or hold it.
  std::vector<std::pair<jit::Value*, jit::Value*>> flows_;
  std::unordered_set<jit::Value*> overlapping_;
};

}  // namespace shapeprop
