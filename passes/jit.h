#pragma once

// The JIT's headers are slow to compile, so they are all named here and precompiled.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/runtime/operator.h>

namespace shapeprop {

namespace jit = torch::jit;
namespace prim = c10::prim;

/// Calls `visit` for each node of `block` and of the blocks in it, outer nodes first. `visit` may
/// insert nodes before the one that it is given, but may not destroy any.
template <typename Visit>
void forEachNode(jit::Block* block, const Visit& visit) {
  for (jit::Node* node : block->nodes()) {
    visit(node);
    for (jit::Block* inner : node->blocks()) forEachNode(inner, visit);
  }
}

inline std::vector<jit::Node*> allNodes(jit::Block* block) {
  std::vector<jit::Node*> nodes;
  forEachNode(block, [&](jit::Node* node) { nodes.push_back(node); });
  return nodes;
}

}  // namespace shapeprop
