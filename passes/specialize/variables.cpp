#include "passes/specialize/variables.h"

namespace shapeprop {

void threadThrough(jit::Node* node, const std::vector<Variable>& variables,
                   const std::function<void(jit::Block*)>& walk) {
  const bool isLoop = node->kind() == prim::Loop;
  std::vector<jit::Value*> before;
  for (const auto& [current, type] : variables) {
    before.push_back(*current);
    if (isLoop) node->addInput(*current);
  }
  for (jit::Block* block : node->blocks()) {
    for (size_t i = 0; i < variables.size(); ++i) {
      *variables[i].current = isLoop ? block->addInput()->setType(variables[i].type) : before[i];
    }
    walk(block);
    for (const auto& [current, type] : variables) block->registerOutput(*current);
  }
  for (const auto& [current, type] : variables) *current = node->addOutput()->setType(type);
}

}  // namespace shapeprop
