#include "passes/specialize/specialize.h"

#include "passes/specialize/pipeline.h"

namespace shapeprop {

Program specialize(Program program, const Request& request) {
  Pipeline pipeline(std::move(program), request);
  pipeline.fold();
  return pipeline.program();
}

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

}  // namespace shapeprop
