#pragma once

#include "passes/jit.h"
#include "passes/rules/call.h"

namespace shapeprop {

/// What one overload's schema says, worked out once.
struct Operator {
  enum class Form : uint8_t { Functional, InPlace, ReshapesInPlace, Out };

  /// Null for a node that no schema describes.
  const c10::FunctionSchema* schema = nullptr;
  aten::Signature signature;
  aten::Operands operands = aten::Operands::Script;
  /// Empty if there is none.
  aten::Rule rule;
  /// The rule only asks one of PyTorch's kernels, and so counts as missing where it gives no
  /// answer.
  bool onlyFallsBack = false;
  Form form = Form::Functional;
  /// The positions of the arguments that it writes.
  std::vector<size_t> writes;
  /// For each result, the arguments that it may be or be a view of.
  std::vector<std::vector<size_t>> aliases;
  /// Those results are never the argument itself.
  bool newViews = false;
  /// It may do anything to its arguments.
  bool opaque = true;
};

/// "aten::add" for "aten::add_", and "aten::__and__" for "aten::__iand__".
std::string functionalName(const std::string& name);

/// Finds each node's operator. Matching a schema is slow, so that is done once for each list of
/// argument types.
class OperatorCache {
 public:
  const Operator& find(const jit::Node* node);

 private:
  std::unordered_map<std::string, const Operator*> byTypes_;
  std::unordered_map<const c10::FunctionSchema*, Operator> bySchema_;
  std::string key_;
};

/// Applies the operator's rule and its effects on the heap. Empty if the results are unknown; the
/// caller then makes them from their types and calls `applyEffects`.
std::optional<Facts> applyRule(const Operator& op, const Facts& arguments, const jit::Node* node);

/// Links results to the arguments that they alias, and performs the operator's writes.
/// `ruleRan` is false if `results` only reflect their types.
void applyEffects(const Operator& op, const Facts& arguments, Facts& results, bool ruleRan);

}  // namespace shapeprop
