#pragma once

#include "passes/operators.h"
#include "passes/scripts/scripts.h"
#include "passes/specialize/builder.h"

namespace shapeprop {

/// One node that is offered for rewriting. New nodes go before it.
struct Rewrite {
  jit::Node* node;
  const Operator& op;
  const aten::Call& call;
  const Findings& findings;
  Builder& builder;

  jit::Graph& graph() const { return *node->owningGraph(); }
  const Fact& result(size_t position = 0) const { return findings.of(node->output(position)); }
  /// The operand that the schema calls `name`.
  jit::Value* input(const std::string& name) const {
    return node->input(op.schema->argumentIndexWithName(name).value());
  }
  /// Inserts the node's operator with other operands.
  Values repeatWith(const Values& arguments) const;
  /// Throws `ModelError` with the node's source line.
  [[noreturn]] void refuse(const std::string& reason) const;
};

/// Gives the values that replace a node's first results; none to leave it. One that throws
/// `Undecidable` leaves it too, for the operator table to lower or refuse.
using Rewriter = std::function<Values(const Rewrite&)>;

/// Offers each node that has a schema, and no lowering of the user's, to `rewriter`, in order.
/// Returns whether any was replaced.
bool rewriteNodes(const Analysis& analysis, OperatorCache& operators, const Rewriter& rewriter);

/// The facts of the node's operands, as they are when it runs.
Facts argumentsOf(const jit::Node* node, const Findings& findings);

/// What replaces a tensor has its elements, but perhaps not its strides, so a pass that replaces
/// tensors ends by turning each `view` into a `reshape`.
void replaceViewsByReshapes(const Analysis& analysis);

}  // namespace shapeprop
