#include "passes/indirect_calls.h"

namespace shapeprop {
namespace {

bool holdsFuture(const c10::TypePtr& type) {
  if (type->kind() == c10::TypeKind::ClassType) return false;
  return type->kind() == c10::TypeKind::FutureType ||
         std::ranges::any_of(type->containedTypes(), holdsFuture);
}

c10::TypePtr withoutFutures(const c10::TypePtr& type) {
  if (!holdsFuture(type)) return type;
  const auto parts = c10::fmap(type->containedTypes(), withoutFutures);
  return type->kind() == c10::TypeKind::FutureType ? parts[0] : type->withContained(parts);
}

/// Puts `results` in the place of `node`, and gives the nodes after `previous` its scope.
jit::Node* replace(jit::Node* node, jit::Node* previous, c10::ArrayRef<jit::Value*> results) {
  const auto place = [&](jit::Node* made) {
    made->setScope(node->scope());
    if (node->callstack()) made->setCallStack(*node->callstack());
    if (!made->sourceRange().source()) made->setSourceRange(node->sourceRange());
  };
  for (jit::Node* made = previous->next(); made != node; made = made->next()) {
    place(made);
    for (jit::Block* inner : made->blocks()) forEachNode(inner, place);
  }
  for (size_t i = 0; i < results.size(); ++i) node->output(i)->replaceAllUsesWith(results[i]);
  node->destroy();
  return previous->next();
}

/// `self.layers[i](x)` -> `self.layers[0](x) if i == 0 else self.layers[1](x) if i == 1 ...`
/// Inserts the test for the module in `slot`, and those for the slots after it.
jit::Value* insertDispatch(jit::Node* call, jit::Node* lookUp, size_t slot) {
  jit::Graph& graph = *call->owningGraph();
  const auto& container = lookUp->input(0)->type()->expectRef<c10::ClassType>();
  const bool byNumber = lookUp->input(1)->type()->kind() == c10::TypeKind::IntType;
  const auto isCandidate = [&] {
    const auto* type = container.getAttribute(slot)->castRaw<c10::ClassType>();
    return type != nullptr && type->findMethod(call->s(c10::attr::name)) != nullptr;
  };
  while (slot < container.numAttributes() && !isCandidate()) ++slot;
  if (slot == container.numAttributes()) {
    graph.insert(prim::RaiseException, {graph.insertConstant("there is no such submodule")});
    return graph.insertNode(graph.createUninitialized(call->output()->type()))->output();
  }
  const std::string& name = container.getAttributeName(slot);
  const c10::IValue key = byNumber ? c10::IValue(int64_t{std::stoll(name)}) : c10::IValue(name);
  jit::Value* matches = graph.insert(c10::aten::eq, {lookUp->input(1), key});
  jit::Node* branch = graph.insertNode(graph.create(prim::If, {matches}));
  {
    const jit::WithInsertPoint whenTrue(branch->addBlock());
    jit::Value* module = graph.insertGetAttr(lookUp->input(0), name);
    jit::Node* direct = graph.insertNode(graph.createClone(call, std::identity()));
    direct->replaceInput(0, module);
    branch->blocks()[0]->registerOutput(direct->output());
  }
  const jit::WithInsertPoint whenFalse(branch->addBlock());
  branch->blocks()[1]->registerOutput(insertDispatch(call, lookUp, slot + 1));
  return branch->output()->setType(call->output()->type());
}

}  // namespace

jit::Node* IndirectCalls::resolve(jit::Node* node) {
  const bool throughInterface = node->kind() == prim::CallMethod &&
                                node->input(0)->type()->kind() == c10::TypeKind::InterfaceType;
  if (!throughInterface && node->kind() != prim::fork) return nullptr;
  jit::Node* const previous = node->prev();
  // The insertion point must outlive `node`.
  const auto before = [&](const auto& insert) {
    const jit::WithInsertPoint point(node);
    return insert();
  };
  if (node->kind() == prim::fork) {
    forked_ = true;
    jit::Graph& body = *node->g(c10::attr::Subgraph);
    return replace(node, previous,
                   before([&] { return insertGraph(graph_, body, node->inputs()); }));
  }
  jit::Node* const source = node->input(0)->node();
  if (source->kind() == prim::ModuleContainerIndex &&
      source->input(0)->type()->kind() == c10::TypeKind::ClassType) {
    jit::Node* first =
        replace(node, previous, before([&] { return insertDispatch(node, source, 0); }));
    if (!source->hasUses()) source->destroy();
    return first;
  }
  const std::optional<jit::Module> module = moduleOf(node->input(0));
  if (!module) return nullptr;
  node->input(0)->setType(module->type());
  return node;
}

std::optional<jit::Module> IndirectCalls::moduleOf(jit::Value* value) {
  if (value == graph_.inputs().front()) return self_;
  if (value->node()->kind() != prim::GetAttr) return std::nullopt;
  const std::string& name = value->node()->s(c10::attr::name);
  const std::optional<jit::Module> owner = moduleOf(value->node()->input());
  if (!owner || !owner->attr(name).isModule() || isAssigned(name)) return std::nullopt;
  return owner->attr(name).toModule();
}

bool IndirectCalls::isAssigned(const std::string& attribute) {
  if (!assigned_) {
    assigned_.emplace();
    const auto note = [&](jit::Node* node) {
      if (node->kind() == prim::SetAttr) assigned_->insert(node->s(c10::attr::name));
    };
    forEachNode(graph_.block(), note);
    for (const jit::Module& module : self_.value().modules()) {
      for (const jit::Method& method : module.get_methods()) {
        if (method.function().isGraphFunction()) forEachNode(method.graph()->block(), note);
      }
    }
  }
  return assigned_->contains(attribute);
}

void IndirectCalls::removeWaits() {
  if (!forked_) return;
  const auto isFuture = [](const jit::Value* value) { return holdsFuture(value->type()); };
  const std::vector<jit::Node*> nodes = allNodes(graph_.block());
  const bool allFromForks = std::ranges::none_of(graph_.inputs(), isFuture) &&
                            std::ranges::none_of(nodes, [&](auto* node) {
                              const c10::Symbol kind = node->kind();
                              const bool onlyPasses =
                                  (kind.is_aten() || kind.is_prim()) && kind != prim::GetAttr &&
                                  kind != prim::CallMethod && kind != prim::rpc_async;
                              return !onlyPasses && std::ranges::any_of(node->outputs(), isFuture);
                            });
  for (jit::Node* node : nodes) {
    if (node->kind() == c10::aten::wait &&
        node->input()->type()->kind() != c10::TypeKind::FutureType) {
      node->output()->replaceAllUsesWith(node->input());
      node->destroy();
    } else if (allFromForks) {
      const auto retype = [](jit::Value* value) { value->setType(withoutFutures(value->type())); };
      std::ranges::for_each(node->outputs(), retype);
      for (jit::Block* block : node->blocks()) std::ranges::for_each(block->inputs(), retype);
    }
  }
}

}  // namespace shapeprop
