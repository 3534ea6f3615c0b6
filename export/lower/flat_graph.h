#pragma once

#include "export/ir/graph.h"
#include "export/lower/operation.h"

namespace shapeprop::onnx_side {

/// What the JIT half of export hands to lowering. `checkFlatGraph` says what it may hold.
///
/// A node's `domain` and `op` spell its operator, as in `aten` and `add.Tensor`. A `prim::Constant`
/// has its value in its fact. An operator that changes a list returns the new list as a last
/// result.
struct FlatGraph {
  struct Operator {
    aten::Signature signature;
    aten::Operands operands = aten::Operands::Script;
  };

  Model model;
  /// By "aten::add.Tensor".
  std::unordered_map<std::string, Operator> operators;
  /// For each node that is not for the operator table to lower, by its origin.
  std::unordered_map<const Origin*, std::function<Results(const Operation&)>> ownLowerings;
};

}  // namespace shapeprop::onnx_side
