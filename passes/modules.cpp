#include "passes/modules.h"

namespace shapeprop {

jit::Module toModule(const Program& program) {
  jit::Module module("__torch__.Rewritten");
  module.register_attribute(
      "training", c10::BoolType::get(),
      program.self && program.self->hasattr("training") && program.self->is_training());
  const std::shared_ptr<jit::Graph> graph = program.graph->copy();
  jit::Value* self = graph->insertInput(0, "self")->setType(module.type());
  if (program.self) {
    module.register_module("model", program.self->deepcopy());
    const jit::WithInsertPoint top(graph->block()->nodes().front());
    graph->inputs()[1]->replaceAllUsesWith(graph->insertGetAttr(self, "model"));
    graph->eraseInput(1);
  }
  jit::Function* forward = module._ivalue()->compilation_unit()->create_function(
      c10::QualifiedName(module.type()->name().value(), "forward"), graph);
  if (program.schema) {
    std::vector<c10::Argument> arguments{c10::Argument("self", module.type())};
    const auto& given = program.schema->arguments();
    arguments.insert(arguments.end(), given.begin() + (program.self ? 1 : 0), given.end());
    forward->setSchema({"forward", "", std::move(arguments), program.schema->returns()});
  }
  module.type()->addMethod(forward);
  return module;
}

jit::Module moduleOf(const Program& program, const std::string& method) {
  for (const jit::Module& module : program.self.value().modules()) {
    if (!module.type()->getForwardHooks().empty() || !module.type()->getForwardPreHooks().empty()) {
      throw ModelError(
          "the model has forward hooks, which torch leaves out of a copy of it: call "
          "them from forward, or trace the whole model");
    }
  }
  jit::Module copy = program.self.value().clone();
  jit::Graph& graph = *jit::toGraphFunction(copy.get_method(method).function()).graph();
  while (!graph.outputs().empty()) graph.eraseOutput(0);
  while (graph.nodes().begin() != graph.nodes().end()) graph.return_node()->prev()->destroy();
  const jit::WithInsertPoint atEnd(graph.block());
  for (jit::Value* output : jit::insertGraph(graph, *program.graph, graph.inputs())) {
    graph.registerOutput(output);
  }
  // The copy's submodules have classes of their own.
  forEachNode(graph.block(), [](jit::Node* node) {
    if (node->kind() != prim::GetAttr) return;
    const auto owner = node->input()->type()->cast<c10::ClassType>();
    if (owner) node->output()->setType(owner->getAttribute(node->s(c10::attr::name)));
  });
  return copy;
}

}  // namespace shapeprop
