#pragma once

#include "csrc/shape/inputs.h"
#include "passes/jit.h"

namespace shapeprop {

/// What the passes work on: one inlined graph, and the module that its first input is.
struct Program {
  std::shared_ptr<jit::Graph> graph;
  std::optional<jit::Module> self;
  std::optional<c10::FunctionSchema> schema;

  // Each makes a copy; the model is never changed. Throws `UsageError` for a missing method.
  static Program of(const jit::Module& module, const std::string& method = "forward");
  static Program of(jit::Function& function);
  static Program of(const std::shared_ptr<jit::Graph>& graph);

  /// 1 if the graph's first input is a module, which takes no spec; else 0.
  size_t firstArgument() const;
};

/// Inlines calls, forks and `with` blocks. Each node gets the path of its submodule as its scope.
/// `self` is the graph's module, which tells what a call through an interface reaches.
void inlineCalls(jit::Graph& graph, const std::optional<jit::Module>& self = std::nullopt);

/// Replaces a call by the body of `callee`, and returns the first node that took its place.
jit::Node* inlineCall(jit::Node* call, jit::Function& callee, const std::string& attributePath);

/// Whether this is the class of `torch.autocast`, whose blocks change dtypes.
bool isAutocast(const c10::TypePtr& type);

}  // namespace shapeprop
