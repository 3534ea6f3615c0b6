#pragma once

#include <deque>

#include "export/driver/options.h"
#include "export/lower/table.h"
#include "export/proto/model_file.h"
#include "passes/back_end.h"

namespace shapeprop {

/// Answers the passes from the operator table, and from the user's own lowerings.
///
/// One that is written in Python needs real JIT values. It runs on a graph of its one node, and
/// what it makes is spliced in.
class Bridge final : public BackEnd {
 public:
  explicit Bridge(const ExportOptions& options) : python_(options.bridge), opset_(options.opset) {}

  bool wantsDecomposition(aten::Operands operands, const aten::Call& call,
                          const Fact& result) const override;
  bool isLoweredByUser(jit::Node* node) override;
  std::optional<Facts> resultsOf(jit::Node* node, const Facts& arguments) override;

  /// For a node that `isLoweredByUser`. The nodes that it emits point into this bridge.
  onnx_side::Lowering loweringOf(jit::Node* node);

 private:
  onnx_side::Results lower(jit::Node* node, const onnx_side::Operation& op);

  ExportOptions::Bridge python_;
  int64_t opset_;
  std::unordered_map<c10::Symbol, bool> isUsers_;
  std::deque<std::string> bytes_;
  std::deque<onnx_side::ModelFile> fragments_;
};

}  // namespace shapeprop
