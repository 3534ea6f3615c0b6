#include "passes/specialize/python_functions.h"

#include "passes/program.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {

void inlinePythonFunctions(jit::Graph& graph, BackEnd& backEnd) {
  bool hasInlined = false;
  for (jit::Node* node : allNodes(graph.block())) {
    if (node->kind() != prim::PythonOp || node->outputs().size() != 1) continue;
    jit::Value* result = node->output();
    const bool isTuple = result->type()->kind() == c10::TypeKind::TupleType;
    const jit::WithInsertPoint after(node->next());
    if (backEnd.isLoweredByUser(node)) {
      if (!isTuple) continue;
      for (const c10::TypePtr& type : result->type()->containedTypes())
        node->addOutput()->setType(type);
      result->replaceAllUsesWith(
          graph.insertNode(graph.createTuple(node->outputs().slice(1)))->output());
      node->eraseOutput(0);
      continue;
    }
    if (!node->hasAttribute(c10::attr::Subgraph)) {
      refuseExport(
          node,
          "it calls Python; script that code, or give its autograd.Function a symbolic method");
    }
    const auto values = jit::insertGraph(graph, *node->g(c10::attr::Subgraph), node->inputs());
    result->replaceAllUsesWith(isTuple ? graph.insertNode(graph.createTuple(values))->output()
                                       : values.at(0));
    node->destroy();
    hasInlined = true;
  }
  if (!hasInlined) return;
  inlineCalls(graph, std::nullopt);
  inlinePythonFunctions(graph, backEnd);
}

}  // namespace shapeprop
