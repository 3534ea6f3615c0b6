#pragma once

#include <set>

#include "passes/jit.h"

namespace shapeprop {

/// Turns forks, and calls through an interface, into code that can be inlined.
class IndirectCalls {
 public:
  IndirectCalls(jit::Graph& graph, std::optional<jit::Module> self)
      : graph_(graph), self_(std::move(self)) {}

  /// Returns the first node that took the place of `node`, or null if it stays as it is.
  jit::Node* resolve(jit::Node* node);
  /// Call last: it lets the result of each fork stand in for its future.
  void removeWaits();

 private:
  /// The module that `value` always is.
  std::optional<jit::Module> moduleOf(jit::Value* value);
  bool isAssigned(const std::string& attribute);

  jit::Graph& graph_;
  std::optional<jit::Module> self_;
  /// The names of the attributes that some method of the model assigns.
  std::optional<std::set<std::string>> assigned_;
  bool forked_ = false;
};

}  // namespace shapeprop
