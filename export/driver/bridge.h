#pragma once

#include <deque>

#include "export/lower/table.h"
#include "export/proto/model_file.h"
#include "passes/findings.h"
#include "export/driver/options.h"

namespace shapeprop {

/// Lowers a node by the user's own function, which needs real JIT values. That runs on a graph of
/// the one node, and what it makes is spliced in.
class Bridge {
 public:
  explicit Bridge(ExportOptions::Bridge convert) : convert_(std::move(convert)) {}

  /// The nodes that the lowering emits point into this bridge.
  onnx_side::Lowering loweringOf(jit::Node* node);

 private:
  onnx_side::Results lower(jit::Node* node, const onnx_side::Operation& op);

  ExportOptions::Bridge convert_;
  std::deque<std::string> bytes_;
  std::deque<onnx_side::ModelFile> fragments_;
};

}  // namespace shapeprop
