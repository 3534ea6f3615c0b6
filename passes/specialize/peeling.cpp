#include "passes/specialize/peeling.h"

#include "passes/specialize/builder.h"

namespace shapeprop {
namespace {

bool runsAtLeastOnce(const jit::Node* loop, const Findings& findings) {
  const Fact& trips = findings.of(loop->input(0));
  return trips.is(Fact::Kind::Int) && gt(trips.integer(), 0).isTrue() &&
         findings.of(loop->input(1)) == Fact::boolean(true);
}

void peelFirstTrip(jit::Node* loop) {
  jit::Graph& graph = *loop->owningGraph();
  jit::Block* body = loop->blocks()[0];
  const jit::WithInsertPoint before(loop);
  std::unordered_map<jit::Value*, jit::Value*> copies{{body->inputs()[0], graph.insertConstant(0)}};
  for (size_t i = 1; i < body->inputs().size(); ++i) copies[body->inputs()[i]] = loop->input(i + 1);
  const auto copyOf = [&](jit::Value* value) {
    return copies.contains(value) ? copies.at(value) : value;
  };
  for (jit::Node* node : body->nodes()) {
    jit::Node* copy = graph.insertNode(graph.createClone(node, copyOf));
    for (jit::Value* output : node->outputs()) copies[output] = copy->output(output->offset());
  }
  loop->replaceInput(0, graph.insert(c10::aten::sub, {loop->input(0), 1}));
  for (size_t i = 0; i < body->outputs().size(); ++i)
    loop->replaceInput(i + 1, copyOf(body->outputs()[i]));

  const jit::WithInsertPoint top(body->param_node()->next());
  jit::Value* index = graph.insert(c10::aten::add, {body->inputs()[0], 1});
  body->inputs()[0]->replaceAllUsesAfterNodeWith(index->node(), index);
}

/// Gives the loop's variable `position`, which is never None, the type that it always has.
void carryPlain(jit::Node* loop, size_t position, const c10::TypePtr& type) {
  const auto narrow = [&](jit::Node* user, size_t operand) {
    const InsertBefore here(user);
    user->replaceInput(operand,
                       loop->owningGraph()->insertUncheckedCast(user->input(operand), type));
  };
  jit::Block* body = loop->blocks()[0];
  narrow(loop, position + 2);
  narrow(body->return_node(), position + 1);
  body->inputs()[position + 1]->setType(type);
  loop->output(position)->setType(type);
}

}  // namespace

bool peelTripsFromNone(const Analysis& analysis) {
  const SymbolMap::Guard guard(analysis.map);
  const Findings& findings = analysis.findings;
  for (jit::Node* loop : allNodes(analysis.program.graph->block())) {
    if (loop->kind() != prim::Loop) continue;
    jit::Block* body = loop->blocks()[0];
    const auto isSet = [&](const jit::Value* value) {
      const Fact& fact = findings.of(value);
      return fact.isTensor() || fact.is(Fact::Kind::Tuple);
    };
    for (size_t i = 0; i < loop->outputs().size(); ++i) {
      const auto optional = loop->output(i)->type()->cast<c10::OptionalType>();
      if (!optional || !isSet(body->outputs()[i + 1])) continue;
      if (isSet(loop->input(i + 2))) {
        carryPlain(loop, i, optional->getElementType());
        return true;
      }
      if (findings.of(loop->input(i + 2)).isNone() && runsAtLeastOnce(loop, findings)) {
        peelFirstTrip(loop);
        return true;
      }
    }
  }
  return false;
}

}  // namespace shapeprop
