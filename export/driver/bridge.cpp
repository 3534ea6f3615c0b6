#include "export/driver/bridge.h"

#include "passes/types.h"

namespace shapeprop {
namespace {

using namespace onnx_side;

/// A graph of one node, whose inputs are those of the node's operands that are not constants.
class Isolated {
 public:
  Isolated(jit::Node* node, const Operation& op) : emit_(op.emit) {
    std::vector<jit::Value*> operands;
    for (size_t i = 0; i < node->inputs().size(); ++i)
      operands.push_back(copy(node->input(i), op.operand(i)));
    jit::Node* twin =
        graph->insertNode(graph->create(node->kind(), operands, node->outputs().size()));
    twin->setSourceRange(node->sourceRange());
    for (size_t i = 0; i < node->outputs().size(); ++i) {
      graph->registerOutput(twin->output(i)->setType(typeOf(node->output(i), op.result(i))));
    }
  }

  std::shared_ptr<jit::Graph> graph = std::make_shared<jit::Graph>();
  Tensors inputs;

 private:
  c10::TypePtr typeOf(const jit::Value* value, const Fact& fact) {
    return fact.isTensor() ? types_.typeOf(fact.tensor()) : value->type();
  }

  jit::Value* copy(jit::Value* value, const Lowered& operand) {
    jit::Node* source = value->node();
    if (source->kind() == prim::Constant && !operand.fact.isTensor()) {
      return graph->insertNode(graph->createClone(source, {}))->output();
    }
    if (source->kind() == prim::ListConstruct && operand.members &&
        operand.members->size() == source->inputs().size()) {
      std::vector<jit::Value*> members;
      for (jit::Value* member : source->inputs())
        members.push_back(copy(member, (*operand.members)[members.size()]));
      return graph->insertNode(graph->createList(value->type()->containedType(0), members))
          ->output();
    }
    inputs.push_back(operand.materialize(emit_));
    return graph->addInput()->setType(typeOf(value, operand.fact));
  }

  Emitter& emit_;
  TensorTypes types_;
};

/// What the user's function said with `setType`, of a value that nothing else is known of.
void adoptDeclared(const Value& foreign, const Tensor& made) {
  if (made.fact().shape || !foreign.declared || !foreign.declared->containers.empty()) return;
  TensorFact tensor(made.dtype() != DType::Unknown ? made.dtype() : foreign.declared->dtype,
                    std::nullopt);
  if (foreign.declared->dims) {
    tensor.shape.emplace();
    for (const DeclaredDim& dim : *foreign.declared->dims)
      tensor.shape->push_back(dim.size >= 0 ? dim.size : freshSize());
  }
  made.emitter().model()[made.id()].fact = std::move(tensor);
}

}  // namespace

Lowering Bridge::loweringOf(jit::Node* node) { return std::bind_front(&Bridge::lower, this, node); }

Results Bridge::lower(jit::Node* node, const Operation& op) {
  const Isolated isolated(node, op);
  const Model& fragment =
      fragments_.emplace_back(bytes_.emplace_back(convert_(isolated.graph))).model();
  if (fragment.graphs.size() > 1 || !fragment.main().initializers.empty() ||
      fragment.main().inputs.size() != isolated.inputs.size()) {
    throw Refusal("its symbolic function makes a subgraph or a weight; use only plain nodes in it");
  }
  std::unordered_map<ValueId, Tensor> values{{kAbsent, {}}};
  for (size_t i = 0; i < isolated.inputs.size(); ++i)
    values[fragment.main().inputs[i]] = isolated.inputs[i];
  const auto copiesOf = [&](const ValueIds& foreign) {
    Tensors copies;
    for (const ValueId id : foreign) copies.push_back(values.at(id));
    return copies;
  };
  for (const GraphNode& foreign : fragment.main().nodes) {
    if (foreign.function != nullptr)
      throw Refusal("its symbolic function calls an ONNX function; use only plain nodes in it");
    const Tensors results = op.emit.splice(foreign, copiesOf(foreign.inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      if (foreign.outputs[i] == kAbsent) continue;
      values[foreign.outputs[i]] = results[i];
      if (!foreign.domain.empty()) adoptDeclared(fragment[foreign.outputs[i]], results[i]);
    }
  }
  return copiesOf(fragment.main().outputs);
}

}  // namespace shapeprop
