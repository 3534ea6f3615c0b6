#pragma once

#include "csrc/shape/dtype.h"
#include "passes/jit.h"

/// Nodes that several of the export's passes insert, or give up at.
namespace shapeprop {

/// A constant that is this very tensor. `insertConstant` refuses a parameter, and a detached copy
/// would lose its identity.
jit::Value* insertTensor(jit::Graph& graph, const at::Tensor& tensor);

/// A list, a tuple or a dict, as `type` says. A dict's parts are its keys and values in turn.
jit::Value* insertContainer(jit::Graph& graph, const c10::TypePtr& type,
                            at::ArrayRef<jit::Value*> parts);

/// A list of the type of its first member, or else of tensors.
jit::Value* insertList(jit::Graph& graph, at::ArrayRef<jit::Value*> members);

jit::Value* insertCast(jit::Graph& graph, jit::Value* tensor, DType dtype);

/// Whether `user` does no more than return its operand from the graph, perhaps in a container.
bool isOnlyReturned(const jit::Node* user);

bool takesGradients(jit::Graph& graph);

/// Throws `ModelError` with the node's source line.
[[noreturn]] void refuseExport(const jit::Node* node, const std::string& reason);

}  // namespace shapeprop
