#include "export/driver/bridge.h"

#include "passes/operators.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using namespace onnx_side;
using Kind = Fact::Kind;

/// Empty unless it is a number, a string or None that is the same in every run.
std::optional<c10::IValue> constantOf(const Fact& fact) {
  if (fact.isNone()) return c10::IValue();
  if (fact.is(Kind::Str)) return fact.text();
  if (fact.is(Kind::Device)) return c10::Device(fact.text());
  if (fact.is(Kind::Int) && fact.integer().constant()) return *fact.integer().constant();
  if (fact.is(Kind::Float) && fact.real().constant()) return *fact.real().constant();
  if (fact.is(Kind::Bool) && fact.truth().isDecided()) return fact.truth().isTrue();
  return std::nullopt;
}

/// A graph of one node, whose inputs are those of the node's operands that are not constants.
class Isolated {
 public:
  Isolated(jit::Node* node, const Operation& op) : emit_(op.emit) {
    std::unordered_map<jit::Value*, jit::Value*> copies;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      jit::Value* operand = node->input(i);
      if (copies.contains(operand)) continue;
      const bool isLiteral =
          operand->node()->kind() == prim::Constant && op[i].isTensor() && isConstant(op.tensor(i));
      copies[operand] = isLiteral
                            ? graph->insertConstant(operand->node()->t(c10::attr::value).detach())
                            : copy(operand->type(), op.operand(i));
    }
    jit::Node* twin = graph->insertNode(
        graph->createClone(node, [&](jit::Value* operand) { return copies.at(operand); }));
    if (twin->hasAttribute(c10::attr::Subgraph)) twin->removeAttribute(c10::attr::Subgraph);
    for (size_t i = 0; i < node->outputs().size(); ++i) {
      const auto traced = node->output(i)->type()->cast<c10::TensorType>();
      const bool isProved = op.result(i).isTensor() && op.result(i).tensor().shape;
      if (traced)
        twin->output(i)->setType(
            isProved ? types_.typeOf(op.result(i).tensor())
                     : c10::TensorType::get()->withScalarType(traced->scalarType()));
      graph->registerOutput(twin->output(i));
    }
  }

  std::shared_ptr<jit::Graph> graph = std::make_shared<jit::Graph>();
  Tensors inputs;

 private:
  jit::Value* copy(c10::TypePtr type, const Lowered& operand) {
    if (const auto value = constantOf(operand.fact)) return graph->insertConstant(*value);
    if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
    if (operand.members) {
      std::vector<jit::Value*> members;
      for (const Lowered& member : *operand.members)
        members.push_back(copy(type->containedType(0), member));
      return graph->insertNode(graph->createList(type->containedType(0), members))->output();
    }
    inputs.push_back(operand.materialize(emit_));
    if (operand.fact.is(Kind::Int)) type = c10::IntType::get();
    if (operand.fact.is(Kind::Float)) type = c10::FloatType::get();
    return graph->addInput()->setType(operand.fact.isTensor() ? types_.typeOf(operand.fact.tensor())
                                                              : type);
  }

  Emitter& emit_;
  TensorTypes types_;
};

/// An operand with this fact, that is an input of the emitter's graph.
Lowered standIn(Emitter& emit, const Fact& fact) {
  Lowered operand;
  operand.fact = fact;
  if (fact.is(Kind::List) && fact.hasItems()) {
    operand.members.emplace();
    for (const Fact& item : fact.items()) operand.members->push_back(standIn(emit, item));
  } else if (!constantOf(fact)) {
    operand.tensor =
        emit.input("", TensorFact(dtypeOf(fact), fact.isNumber() ? Dims() : fact.tensor().shape));
  }
  return operand;
}

}  // namespace

bool Bridge::wantsDecomposition(aten::Operands operands, const aten::Call& call,
                                const Fact& result) const {
  return onnx_side::wantsDecomposition(operands, {call, result, opset_});
}

bool Bridge::isLoweredByUser(jit::Node* node) {
  const c10::Symbol kind = node->kind();
  if (kind == prim::PythonOp) return python_.lowers && python_.lowers(node);
  if (kind.is_prim()) return false;
  const auto [entry, isNew] = isUsers_.try_emplace(kind);
  if (isNew)
    entry->second =
        findRegisteredLowering(kind.toQualString()) || (python_.lowers && python_.lowers(node));
  return entry->second;
}

std::optional<Facts> Bridge::resultsOf(jit::Node* node, const Facts& arguments) try {
  const SymbolMap::Scope demands(SymbolMap::instance());
  Model scratch;
  scratch.opset = opset_;
  Emitter emit(scratch);
  std::deque<Lowered> operands;
  std::vector<const Lowered*> pointers;
  for (const Fact& argument : arguments)
    pointers.push_back(&operands.emplace_back(standIn(emit, argument)));
  const size_t count = node->outputs().size();
  OperatorCache operators;
  const aten::Call call(operators.find(node).signature, arguments, count);
  const Results made =
      loweringOf(node)({emit, call, pointers, Facts(count), std::vector(count, true)});
  Facts results;
  for (size_t i = 0; i < count; ++i) {
    if (i >= made.size() || !made[i].tensor ||
        node->output(i)->type()->kind() != c10::TypeKind::TensorType)
      return std::nullopt;
    results.emplace_back(TensorFact(made[i].tensor.dtype(), made[i].tensor.fact().shape));
  }
  return results;
} catch (const Undecidable&) {
  return std::nullopt;
} catch (const Refusal&) {
  return std::nullopt;
}

Lowering Bridge::loweringOf(jit::Node* node) {
  if (Lowering registered = findRegisteredLowering(node->kind().toQualString())) return registered;
  return std::bind_front(&Bridge::lower, this, node);
}

Results Bridge::lower(jit::Node* node, const Operation& op) {
  const Isolated isolated(node, op);
  const Model& fragment =
      fragments_.emplace_back(bytes_.emplace_back(python_.convert(isolated.graph))).model();
  const Tensors results = op.emit.splice(fragment, isolated.inputs);
  for (size_t i = 0; i < std::min(results.size(), node->outputs().size()); ++i) {
    const auto traced = node->output(i)->type()->cast<c10::TensorType>();
    if (!traced || !traced->scalarType() || results[i].fact().shape) continue;
    // A trace knows the dtype and the rank of a result, but its sizes are the example's.
    TensorFact fact(
        results[i].dtype() != DType::Unknown ? results[i].dtype() : dtypeOf(*traced->scalarType()),
        std::nullopt);
    if (node->kind() == prim::PythonOp && traced->dim())
      fact.shape = freshSizes(static_cast<int64_t>(*traced->dim()));
    op.emit.model()[results[i].id()].fact = std::move(fact);
  }
  return results;
}

}  // namespace shapeprop
