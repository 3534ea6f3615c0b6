#pragma once

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// Whether a server may join requests along the first dim, and cut the results apart again.
struct Batch {
  /// The first dim of every input and output, and no part of any other dim. Empty if there is none.
  std::string size;
  /// Why not, as a clause. Empty if each row of the results is proved to depend on its own row of
  /// the inputs alone.
  std::string obstacle;
};

/// For a model that has been walked, in the current `SymbolMap`. Constraints are not looked at.
Batch findBatch(const Model& model);

}  // namespace shapeprop::onnx_side
