#pragma once

#include "passes/program.h"

namespace shapeprop {

/// Pairs the nodes of a trace with those of other traces of the same model.
class Twins {
 public:
  /// Throws `ModelError` if the graphs differ in more than their constants.
  Twins(jit::Graph& graph, const std::vector<jit::Graph*>& others);

  /// An argument of the node, and then the same argument in each other trace.
  std::vector<const jit::Value*> of(const jit::Node* node, size_t argument) const;
  /// Whether that is a constant, or lists one, that is not the same in every trace.
  bool differ(const jit::Node* node, size_t argument) const;

 private:
  std::unordered_map<const jit::Node*, std::vector<const jit::Node*>> twins_;
};

/// The number that a constant is, or those of a list. One that the graph computes is empty.
std::vector<std::optional<double>> numbersOf(const jit::Value* value);

/// The value of a constant that is a plain, dense tensor of real numbers.
std::optional<at::Tensor> tensorOf(const jit::Value* value);

}  // namespace shapeprop
