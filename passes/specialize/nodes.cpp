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

jit::Value* insertList(jit::Graph& graph, at::ArrayRef<jit::Value*> members) {
  const c10::TypePtr type = members.empty() ? c10::TensorType::get() : members[0]->type();
  return graph.insertNode(graph.createList(c10::unshapedType(type), members))->output();
}

jit::Value* insertCast(jit::Graph& graph, jit::Value* tensor, DType dtype) {
  return graph.insert(c10::aten::to,
                      {tensor, c10::IValue(static_cast<at::ScalarType>(dtype)), false, false});
}

bool isOnlyReturned(const jit::Node* user) {
  if (user == user->owningGraph()->return_node()) return true;
  const c10::Symbol kind = user->kind();
  return (kind == prim::TupleConstruct || kind == prim::ListConstruct ||
          kind == prim::DictConstruct) &&
         std::ranges::all_of(user->output()->uses(), isOnlyReturned, &jit::Use::user);
}

bool takesGradients(jit::Graph& graph) {
  return std::ranges::count(allNodes(graph.block()), c10::aten::grad, &jit::Node::kind) > 0;
}

void refuseExport(const jit::Node* node, const std::string& reason) {
  throw ModelError("cannot export " + siteOf(node).str() + ": " + reason);
}

}  // namespace shapeprop
