#include "passes/specialize/scripts.h"

#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/frontend/sugared_value.h>

#include "passes/program.h"

namespace shapeprop {
namespace {

/// Lets a template call `torch.*` and `shapeprop.*`.
struct Namespaces : jit::NativeResolver {
  std::shared_ptr<jit::SugaredValue> resolveValue(const std::string& name,
                                                  jit::GraphFunction& function,
                                                  const jit::SourceRange& place) override {
    if (name == "shapeprop") return std::make_shared<jit::BuiltinModule>(name);
    return NativeResolver::resolveValue(name, function, place);
  }
};

}  // namespace

jit::Graph& Templates::body(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  if (inlined_.empty())
    unit_.define(std::nullopt, source_, std::make_shared<Namespaces>(), nullptr);
  auto found = inlined_.find(name);
  if (found == inlined_.end()) {
    found = inlined_.emplace(name, Program::of(unit_.get_function(std::string(name))).graph).first;
  }
  return *found->second;
}

std::vector<jit::Value*> Templates::insert(jit::Graph& graph, std::string_view name,
                                           at::ArrayRef<jit::Value*> arguments) {
  std::vector<jit::Value*> results = jit::insertGraph(graph, body(name), arguments);
  if (results.front()->type()->kind() != c10::TypeKind::TupleType) return results;
  return graph.insertNode(graph.createTupleUnpack(results.front()))->outputs().vec();
}

}  // namespace shapeprop
