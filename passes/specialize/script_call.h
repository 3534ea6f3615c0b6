#pragma once

#include "passes/specialize/rewrite.h"

namespace shapeprop {

/// Puts a script in the place of a node, by binding the node's operands to its parameters in order.
/// Those that only say where and how a tensor is stored are left out.
struct ScriptCall {
  const Rewrite& rewrite;
  Role role;
  /// The node's own, unless they are replaced.
  Values operands = rewrite.node->inputs().vec();
  /// They come before the operands.
  Values leading = {};
  /// The two parts of an operand, for a parameter of type `Complex`.
  std::function<Values(jit::Value*)> partsOf = nullptr;

  /// The results of the first script for the node's operator that takes these operands, or none.
  Values insert() const;
};

/// `insertScript`, for a script whose refusals are to name the operator of `node`.
Values insertScriptFor(jit::Node* node, const std::string& name,
                       at::ArrayRef<jit::Value*> arguments);

}  // namespace shapeprop
