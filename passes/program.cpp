#include "passes/program.h"

#include "csrc/shape/interruption.h"
#include "passes/indirect_calls.h"
#include "passes/mkldnn.h"

namespace shapeprop {
namespace {

/// "Class::attribute", from which export makes node names.
jit::ScopePtr moduleScope(const jit::ScopePtr& parent, const c10::TypePtr& type,
                          const std::string& attributePath) {
  const auto& name = type->expectRef<c10::ClassType>().name();
  return parent->push(c10::Symbol::scope((name ? name->name() : "") + "::" + attributePath));
}

/// "layers.0" for `self.layers[0]`, relative to the module whose method makes the call.
std::string attributePathOf(jit::Value* module, const jit::ScopePtr& callerScope) {
  std::string path;
  for (jit::Node* node = module->node();
       node->kind() == prim::GetAttr && node->scope() == callerScope;
       node = node->input()->node()) {
    path = node->s(c10::attr::name) + (path.empty() ? "" : ".") + path;
  }
  return path;
}

jit::InlinedCallStackPtr callStackBelow(jit::Node* call, jit::Function& callee) {
  auto stack = c10::make_intrusive<jit::InlinedCallStack>(&callee, call->sourceRange());
  if (!call->callstack()) return stack;
  const auto frames = call->callstack().value()->vec();
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const auto& [function, range, module] = *frame;
    stack = c10::make_intrusive<jit::InlinedCallStack>(stack, function, range, module);
  }
  return stack;
}

jit::Function* calleeOf(jit::Node* node) {
  if (node->inputs().empty()) return nullptr;
  const c10::TypePtr& type = node->input(0)->type();
  jit::Function* callee = nullptr;
  if (node->kind() == prim::CallFunction) {
    if (const auto* function = type->castRaw<c10::FunctionType>()) callee = function->function();
  } else if (const auto* owner = type->castRaw<c10::ClassType>()) {
    if (node->kind() == prim::CallMethod) callee = owner->findMethod(node->s(c10::attr::name));
    if ((node->kind() == prim::Enter || node->kind() == prim::Exit) && !isAutocast(type)) {
      callee = owner->findMethod(node->kind() == prim::Enter ? "__enter__" : "__exit__");
    }
  }
  return callee != nullptr && callee->isGraphFunction() ? callee : nullptr;
}

void inlineBlock(jit::Block* block, IndirectCalls& indirect) {
  for (jit::Node* node = block->nodes().front(); node != block->return_node();) {
    checkInterrupt();
    if (jit::Function* callee = calleeOf(node)) {
      node = inlineCall(node, *callee, attributePathOf(node->input(0), node->scope()));
    } else if (jit::Node* replacement = indirect.resolve(node)) {
      node = replacement;
    } else {
      for (jit::Block* inner : node->blocks()) inlineBlock(inner, indirect);
      node = node->next();
    }
  }
}

std::shared_ptr<jit::Graph> inlinedCopy(jit::Graph& original,
                                        const std::optional<jit::Module>& self = std::nullopt) {
  std::shared_ptr<jit::Graph> graph = original.copy();
  const auto inputs = graph->inputs();
  if (!inputs.empty() && inputs[0]->type()->is_module()) {
    const auto root = moduleScope(c10::make_intrusive<jit::Scope>(), inputs[0]->type(), "");
    forEachNode(graph->block(), [&](jit::Node* node) { node->setScope(root); });
  }
  inlineCalls(*graph, self);
  return graph;
}

Program programOf(jit::Function& function, const std::optional<jit::Module>& self) {
  function.ensure_defined();
  return {inlinedCopy(*jit::toGraphFunction(function).graph(), self), self, function.getSchema()};
}

}  // namespace

bool isAutocast(const c10::TypePtr& type) {
  const auto* named = type->castRaw<c10::ClassType>();
  return named != nullptr && named->name() && named->name()->name() == "autocast" &&
         named->name()->prefix().starts_with("__torch__.torch.");
}

jit::Node* inlineCall(jit::Node* call, jit::Function& callee, const std::string& attributePath) {
  callee.ensure_defined();
  jit::Graph& body = *jit::toGraphFunction(callee).graph();
  jit::Graph& graph = *call->owningGraph();
  jit::Node* const previous = call->prev();
  const std::vector<jit::Value*> results = [&] {
    const jit::WithInsertPoint before(call);
    auto arguments = call->inputs().slice(call->kind() == prim::CallFunction ? 1 : 0).vec();
    // `__exit__` takes the exception, of which there is none.
    while (arguments.size() < body.inputs().size()) arguments.push_back(graph.insertConstant({}));
    return jit::insertGraph(graph, body, arguments);
  }();

  const bool entersModule = !attributePath.empty() && call->input(0)->type()->is_module();
  const jit::ScopePtr scope =
      entersModule ? moduleScope(call->scope(), call->input(0)->type(), attributePath)
                   : call->scope();
  const jit::InlinedCallStackPtr stack = callStackBelow(call, callee);
  const auto place = [&](jit::Node* node) {
    node->setScope(scope);
    node->setCallStack(stack);
  };
  for (jit::Node* node = previous->next(); node != call; node = node->next()) {
    place(node);
    for (jit::Block* inner : node->blocks()) forEachNode(inner, place);
  }
  for (size_t i = 0; i < call->outputs().size(); ++i)
    call->output(i)->replaceAllUsesWith(results[i]);
  call->destroy();
  return previous->next();
}

void inlineCalls(jit::Graph& graph, const std::optional<jit::Module>& self) {
  IndirectCalls indirect(graph, self);
  inlineBlock(graph.block(), indirect);
  indirect.removeWaits();
  replaceMkldnnOperators(graph);
}

Program Program::of(const jit::Module& module, const std::string& method) {
  const auto found = module.find_method(method);
  if (!found || !found->function().isGraphFunction()) {
    std::string names;
    for (const auto& other : module.get_methods())
      names += (names.empty() ? "" : ", ") + other.name();
    throw UsageError("the model has no method '" + method + "'; it has " +
                     (names.empty() ? "none" : names));
  }
  return programOf(found->function(), module);
}

Program Program::of(jit::Function& function) { return programOf(function, std::nullopt); }

Program Program::of(const std::shared_ptr<jit::Graph>& graph) {
  return {inlinedCopy(*graph), std::nullopt, std::nullopt};
}

size_t Program::firstArgument() const {
  return !graph->inputs().empty() && graph->inputs()[0]->type()->is_module() ? 1 : 0;
}

}  // namespace shapeprop
