#pragma once

#include "passes/operators.h"
#include "passes/specialize/builder.h"

namespace shapeprop {

/// Whether the back end would rather have other operators in the place of this call.
using DecompositionQuery = std::function<bool(aten::Operands, const aten::Call&)>;

/// Rewrites the calls that `isWanted` picks, where it knows how. Returns whether it changed the
/// graph. The graph must not write to tensors.
bool decompose(const Analysis& analysis, OperatorCache& operators,
               const DecompositionQuery& isWanted);

/// Likewise, Fourier transforms over several axes into those over one.
bool decomposeTransforms(const Analysis& analysis, OperatorCache& operators,
                         const DecompositionQuery& isWanted);

/// Rewrites `as_strided`, `stride`, `is_contiguous` and `storage_offset`. It comes first, because
/// the other passes keep a tensor's elements but not its layout. Throws `ModelError` where that is
/// not proved.
bool decomposeStrided(const Analysis& analysis, OperatorCache& operators);

/// The values that replace a node's first results; none to leave it.
using Values = std::vector<jit::Value*>;

/// One node that is offered for rewriting. New nodes go before it.
struct Rewrite {
  jit::Node* node;
  const Operator& op;
  const aten::Call& call;
  const Findings& findings;
  Builder& builder;

  jit::Graph& graph() const { return *node->owningGraph(); }
  const Fact& result() const { return findings.of(node->output(0)); }
  /// The operand that the schema calls `name`.
  jit::Value* input(const std::string& name) const {
    return node->input(op.schema->argumentIndexWithName(name).value());
  }
  /// Inserts the node's operator with other operands.
  Values repeatWith(const Values& arguments) const;
  /// Throws `ModelError` with the node's source line.
  [[noreturn]] void refuse(const std::string& reason) const;
};

using Rewriter = std::function<Values(const Rewrite&)>;

/// Offers each node that has a schema to `rewriter`, in order. Returns whether any was replaced.
bool rewriteNodes(const Analysis& analysis, OperatorCache& operators, const Rewriter& rewriter);

inline bool isStatic(const Dims& dims) { return constantsOf(dims).has_value(); }

/// scalars.cpp: spells the conversions and the float arithmetic of script numbers as tensor
/// operators, since the exporter takes every number for a tensor of whatever type it came from.
Values decomposeScalar(const Rewrite& rewrite);

/// einsum.cpp: gives each dim a letter, and drops those that are broadcast, where ONNX needs that.
Values decomposeEinsum(const Rewrite& rewrite);

}  // namespace shapeprop
