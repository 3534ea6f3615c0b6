#include "passes/specialize/nodes.h"

#include "csrc/expr/errors.h"
#include "passes/source.h"

namespace shapeprop {

jit::Value* insertTensor(jit::Graph& graph, const at::Tensor& tensor) {
  return graph.insertNode(graph.create(prim::Constant)->t_(c10::attr::value, tensor))->output();
}

jit::Value* insertContainer(jit::Graph& graph, const c10::TypePtr& type,
                            at::ArrayRef<jit::Value*> parts) {
  const c10::Symbol kind = type->kind() == c10::TypeKind::DictType   ? prim::DictConstruct
                           : type->kind() == c10::TypeKind::ListType ? prim::ListConstruct
                                                                     : prim::TupleConstruct;
  return graph.insertNode(graph.create(kind, parts))->output()->setType(type);
}

jit::Value* viewAsReshape(jit::Node* node) {
  jit::Graph& graph = *node->owningGraph();
  if (node->kind() == c10::aten::view_as)
    return graph.insert(c10::aten::reshape_as, {node->input(0), node->input(1)});
  if (node->kind() != c10::aten::view || node->input(1)->type()->kind() != c10::TypeKind::ListType)
    return nullptr;
  return graph.insert(c10::aten::reshape, {node->input(0), node->input(1)});
}

void refuseExport(const jit::Node* node, const std::string& reason) {
  throw ModelError("cannot export " + siteOf(node).str() + ": " + reason);
}

}  // namespace shapeprop
