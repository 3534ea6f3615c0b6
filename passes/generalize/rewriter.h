#pragma once

#include "csrc/expr/lowering.h"
#include "passes/analysis.h"
#include "passes/generalize/literals.h"

namespace shapeprop {

/// Makes the graph of an analysis compute sizes from its inputs. Its methods throw `ModelError` if
/// a symbol cannot be read off the inputs.
class LiteralRewriter {
 public:
  explicit LiteralRewriter(const Analysis& analysis);

  void rewrite(jit::Node* node, const Literal& literal, size_t reading);
  /// Makes the graph raise an error at any other size.
  void fix(Expr symbol, int64_t size);

  // A `Builder` of lowering.h.
  using Value = jit::Value*;
  Value constant(int64_t value) { return graph_.insertConstant(value); }
  Value symbol(Expr symbol);
  Value operand(Expr expr);
  Value apply(Arithmetic operation, Value a, Value b);

 private:
  void findSources(const Fact& fact, const std::function<Value()>& read);
  Value list(const std::vector<Value>& integers);
  Value tensor(const Pattern& pattern, const Dims& dims);
  Value number(jit::Node* node, const Literal& literal, const Reading& reading);

  jit::Graph& graph_;
  /// The inputs are read before this node, since a later one may reshape them in place.
  jit::Node* start_;
  /// Each size of the inputs, and how to read it.
  std::vector<std::pair<Expr, std::function<Value()>>> sources_;
  std::unordered_map<Expr, Value> computed_;
  std::map<std::pair<const Pattern*, std::string>, Value> tensors_;
  std::map<std::pair<const jit::Node*, size_t>, std::optional<at::Tensor>> constants_;
};

}  // namespace shapeprop
