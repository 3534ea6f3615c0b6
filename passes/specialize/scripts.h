#pragma once

#include <mutex>
#include <string_view>

#include "passes/jit.h"

namespace shapeprop {

/// Functions written in TorchScript, which are compiled when the first one is needed. Their tests
/// of ranks and flags are left for `fold` to decide.
class Templates {
 public:
  explicit Templates(const char* source) : source_(source) {}

  /// Inserts the body of a function at the graph's insertion point, and returns its results.
  std::vector<jit::Value*> insert(jit::Graph& graph, std::string_view name,
                                  at::ArrayRef<jit::Value*> arguments);

 private:
  jit::Graph& body(std::string_view name);

  const char* source_;
  std::mutex mutex_;
  jit::CompilationUnit unit_;
  std::map<std::string, std::shared_ptr<jit::Graph>, std::less<>> inlined_;
};

/// `Templates::insert` for a function of tensor_templates.cpp.
std::vector<jit::Value*> insertScript(jit::Graph& graph, std::string_view name,
                                        at::ArrayRef<jit::Value*> arguments);

}  // namespace shapeprop
