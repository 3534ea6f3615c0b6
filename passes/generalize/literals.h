#pragma once

#include "csrc/expr/lowering.h"
#include "passes/generalize/readings.h"
#include "passes/analysis.h"

/// The arguments in which a trace may have baked a size: finding them, and replacing them.
namespace shapeprop {

/// Numbers in one argument that are read together: an int, or a run of a list's elements.
struct Literal {
  size_t argument = 0;
  size_t firstElement = 0;
  Dims stated;
  /// Never empty.
  Readings readings;
};

std::vector<Literal> literalsOf(const jit::Node* node, const Facts& arguments,
                                const SizeReader& reader);

/// The fact of the literal's argument, had the graph computed `sizes` in its place.
Fact revised(const Fact& argument, const Literal& literal, const Dims& sizes);

/// Whether constants and attributes alone determine the value.
bool isStored(const jit::Value* value);

/// Makes the graph of an analysis compute sizes from its inputs.
class LiteralRewriter {
 public:
  explicit LiteralRewriter(const Analysis& analysis);

  /// Throws `ModelError` if a symbol cannot be read off the inputs.
  void rewrite(jit::Node* node, const Literal& literal, const Dims& sizes);

  // A `Builder` of lowering.h.
  using Value = jit::Value*;
  Value constant(int64_t value) { return graph_.insertConstant(value); }
  Value symbol(Expr symbol);
  Value operand(Expr expr);
  Value apply(Arithmetic operation, Value a, Value b);

 private:
  void findSources(const Fact& fact, const std::function<Value()>& read);

  jit::Graph& graph_;
  /// The inputs are read before this node, since a later one may reshape them in place.
  jit::Node* start_;
  /// Each size of the inputs, and how to read it.
  std::vector<std::pair<Expr, std::function<Value()>>> sources_;
  std::unordered_map<Expr, Value> computed_;
};

}  // namespace shapeprop
