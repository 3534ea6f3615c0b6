#include "export/lower/emitter.h"

#include <algorithm>

#include "csrc/shape/kernels/contents.h"
#include "export/legalize/legalize.h"
#include "export/proto/schema.h"
#include "export/rules/call.h"
#include "export/simplify/peepholes.h"

namespace shapeprop::onnx_side {
namespace {

struct NoSubgraphs final : SubgraphWalker {
  Facts walk(Graph& /*graph*/, const Facts& /*inputs*/, const Cond& /*reached*/) override {
    throw Undecidable("the emitter is told the facts of control flow");
  }
};

Facts inferResults(const Model& model, const GraphNode& node) {
  // What the node demands is left to the last walk, which holds it against the model's demands.
  const SymbolMap::Scope demands(SymbolMap::instance());
  try {
    if (const Rule rule = findRule(node)) {
      NoSubgraphs walker;
      const Fact result = rule(Call(model, node, walker));
      return result.is(Fact::Kind::Tuple) ? result.items() : Facts{result};
    }
  } catch (const Undecidable&) {  // NOLINT(bugprone-empty-catch): the schema gives the dtypes.
  }
  return inferFromSchema(model, node, false);
}

/// The type in which a constant of `dtype` is written, to be cast from.
DType writtenAs(DType dtype) {
  if (dtype == DType::Bool || dtype == DType::Int32 || dtype == DType::Float64) return dtype;
  return isFloating(dtype) ? DType::Float32 : DType::Int64;
}

DeclaredType scalarType(DType dtype) { return {{}, dtype, std::vector<DeclaredDim>()}; }

/// ONNX Runtime's optimizer drops such a node, as if it left its operand as it is.
bool broadcastsToNothing(const Model& model, const GraphNode& node) {
  constexpr std::array kDropped{"Add", "Sub", "Mul", "Div", "Expand"};
  if (std::ranges::count(kDropped, node.op) == 0) return false;
  const Fact& result = model[node.outputs[0]].fact;
  return result.isTensor() && result.tensor().dtype != DType::Unknown && result.tensor().shape &&
         std::ranges::count(result.tensor().dims(), Expr(0)) > 0;
}

}  // namespace

Emitter::Scope::Scope(Model& model, Graph& graph, const Scope* outer)
    : graph(graph),
      block(model, outer != nullptr ? &outer->block : nullptr),
      sizes(block, outer != nullptr ? &outer->sizes : nullptr) {}

Emitter::Emitter(Model& model) : model_(model) { open(); }

void Emitter::open() {
  Graph& graph = model_.graphs.emplace_back();
  graph.firstValue = static_cast<ValueId>(model_.values.size());
  scopes_.emplace_back(model_, graph, scopes_.empty() ? nullptr : &scopes_.back());
}

Graph& Emitter::close(const Tensors& outputs) {
  Graph& graph = scope().graph;
  for (const Tensor& output : outputs) {
    const ValueId id = output.id();
    const bool isOwn = scope().block.computes(id) && std::ranges::count(graph.outputs, id) == 0;
    graph.outputs.push_back(isOwn ? id : scope().block.copy(id, model_[id].fact));
  }
  graph.nodes = scope().block.takeNodes();
  graph.endValue = static_cast<ValueId>(model_.values.size());
  model_.nodeCount += graph.nodes.size();
  scopes_.pop_back();
  return graph;
}

Tensors Emitter::finish(const Tensors& outputs) {
  Tensors own;
  for (const ValueId id : close(outputs).outputs) own.emplace_back(*this, id);
  return own;
}

ValueId Emitter::newValue(Fact fact) {
  const ValueId id = model_.add("%" + std::to_string(model_.values.size()));
  model_[id].fact = std::move(fact);
  return id;
}

Tensor Emitter::input(std::string_view name, const TensorFact& fact) {
  const ValueId id = scope().graph.inputs.emplace_back(model_.add(name));
  model_[id].fact = fact;
  model_[id].declared = DeclaredType{{}, fact.dtype, std::nullopt};
  scope().sizes.offerDims(id);
  scope().sizes.offerElement(id);
  return {*this, id};
}

Tensor Emitter::weight(std::string_view name, const TensorFact& fact,
                       std::shared_ptr<const Weight> data) {
  Initializer& initializer = model_.main().initializers.emplace_back();
  initializer.value = model_.add(name);
  initializer.fact = model_[initializer.value].fact = fact;
  initializer.weight = std::move(data);
  return {*this, initializer.value};
}

Tensor Emitter::placeholder(const Fact& fact) { return {*this, newValue(fact)}; }

Tensor Emitter::op(std::string_view type, Tensors inputs, Settings settings) {
  return emit({type, std::move(inputs), std::move(settings)}).front();
}

Tensors Emitter::emit(Draft draft) { return legalize(*this, std::move(draft)); }

GraphNode Emitter::nodeOf(const Draft& draft) {
  GraphNode node(model_.memory.get());
  node.op = draft.op;
  node.opset = model_.opset;
  node.origin = origin_;
  std::ranges::transform(draft.inputs, std::back_inserter(node.inputs), &Tensor::id);
  while (!node.inputs.empty() && node.inputs.back() == kAbsent) node.inputs.pop_back();
  for (const Setting& setting : draft.settings) {
    node.attributes.push_back(attributeOf(model_, setting));
  }
  for (size_t i = 0; i < draft.resultCount; ++i) node.outputs.push_back(newValue({}));
  return node;
}

Tensors Emitter::emitLegal(const Draft& draft) {
  GraphNode node = nodeOf(draft);
  if (draft.result) {
    model_[node.outputs[0]].fact = *draft.result;
  } else {
    infer(node);
  }
  lighten(node, scope().block);
  if (const auto same = passedThrough(node, scope().block); same && draft.resultCount == 1) {
    return {{*this, *same}};
  }
  if (broadcastsToNothing(model_, node)) {
    const TensorFact empty = model_[node.outputs[0]].fact.tensor();
    if (knows(empty.dims()))
      return {full(shape(empty.dims()), constant(0, writtenAs(empty.dtype))).to(empty.dtype)};
  }
  // A target is only computed if no constant one will do.
  if (node.is("Reshape") && node.inputs.size() == 1) return {};
  if (const auto fault = checkAgainstSchema(model_, node)) {
    throw Refusal("it would need an invalid ONNX node (" + *fault + ")");
  }
  return place(std::move(node));
}

Tensors Emitter::place(GraphNode node) {
  Block& block = scope().block;
  if (const TensorFact& only = block.tensor(node.outputs.at(0)); node.outputs.size() == 1) {
    if (isConstant(only)) return {{*this, block.constant(only)}};
    if (const auto holder = block.holderOf(only)) return {{*this, *holder}};
  }
  Tensors results;
  for (const ValueId id : block.share(std::move(node))) {
    results.emplace_back(*this, id);
    if (id == kAbsent) continue;
    block.noteContents(id);
    if (const auto& dims = block.tensor(id).shape) scope().sizes.offerLatest(id, *dims);
  }
  return results;
}

void Emitter::infer(const GraphNode& node) {
  const Facts results = inferResults(model_, node);
  for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
    model_[node.outputs[i]].fact = results[i];
  }
}

Tensors Emitter::emitCustom(std::string_view domain, int64_t version, const Draft& draft) {
  GraphNode node = nodeOf(draft);
  node.op = model_.keep(draft.op);
  node.domain = model_.keep(domain);
  node.opset = version;
  if (draft.result) model_[node.outputs[0]].fact = *draft.result;
  return place(std::move(node));
}

Tensor Emitter::constant(double number, DType dtype) { return scalar(Real(number), dtype); }

Tensor Emitter::scalar(const Fact& number, DType dtype) {
  const Fact latest = mapExprs(number, std::mem_fn(&Expr::simplified));
  TensorFact tensor = scalarTensor(latest, shapeprop::scalarType(latest));
  if (isConstant(tensor)) {
    const TensorFact narrow = scalarTensor(convert(latest, writtenAs(dtype)), writtenAs(dtype));
    return constant(isConstant(narrow) ? narrow : tensor).to(dtype);
  }
  const auto built = scope().sizes.build(tensor);
  if (!built) throw Undecidable("a number is not known");
  return Tensor(*this, *built).to(dtype);
}

Tensor Emitter::constant(const TensorFact& tensor) {
  return {*this, scope().block.constant(tensor)};
}

Tensor Emitter::floats(const std::vector<double>& values, DType dtype) {
  TensorFact tensor(writtenAs(dtype), Dims{std::ssize(values)});
  tensor.contents.emplace();
  for (const double value : values) tensor.contents->push_back(convert(Real(value), tensor.dtype));
  return constant(tensor).to(dtype);
}

Tensor Emitter::shape(const Dims& values) {
  TensorFact tensor(DType::Int64, Dims{std::ssize(values)});
  tensor.contents.emplace();
  for (const Expr value : values) tensor.contents->emplace_back(value.simplified());
  if (isConstant(tensor)) return constant(tensor);
  const auto built = scope().sizes.build(tensor);
  if (!built) throw Undecidable("a size is not known");
  return {*this, *built};
}

Tensor Emitter::full(const Tensor& dims, const Tensor& number) {
  if (!isConstant(number.fact())) return op("Expand", {number, dims});
  return op("ConstantOfShape", {dims}, {{"value", Fact(reshaped(number.fact(), Dims{1}))}});
}

Tensor Emitter::range(Expr count) {
  const auto integer = [&](Expr value) { return scalar(value, DType::Int64); };
  return op("Range", {integer(0), integer(count), integer(1)});
}

Tensor Emitter::concat(const Tensors& parts, int64_t axis) {
  return op("Concat", parts, {{"axis", parts.front().axis(axis)}});
}

bool Emitter::knows(Expr value) const {
  return scopes_.back().sizes.canCompute(value.simplified());
}

bool Emitter::knows(const Dims& values) const {
  return std::ranges::all_of(values, [&](Expr value) { return knows(value); });
}

void Emitter::learnDims(const Tensor& tensor, const Dims& dims) {
  // What holds in a branch must not be written on a value from outside it.
  if (scope().block.computes(tensor.id()) && !tensor.fact().contents) {
    TensorFact known = tensor.fact();
    known.shape = dims;
    model_[tensor.id()].fact = std::move(known);
  }
  scope().sizes.offerLatest(tensor.id(), dims);
}

void Emitter::learnInteger(const Tensor& tensor, Expr value) {
  scope().sizes.offerElement(tensor.id(), value);
}

Tensors Emitter::placeWithSubgraphs(const Draft& draft, const Facts& results) {
  const auto isList = [](const Fact& fact) { return fact.is(Fact::Kind::List); };
  if (opset() < 13 && std::ranges::any_of(results, isList))
    throw Refusal("it passes a list through a branch or a loop; use a newer opset, 13 or later");
  GraphNode node = nodeOf(draft);
  Tensors outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    model_[node.outputs[i]].fact = results[i];
    outputs.emplace_back(*this, node.outputs[i]);
  }
  scope().block.keep(std::move(node));
  return outputs;
}

Graph& Emitter::side(const Cond& holds, const std::function<Tensors()>& body) {
  Pool& pool = SymbolMap::instance().pool();
  std::optional<Pool::Scope> assumed(std::in_place, pool);
  if (!pool.assume(holds)) assumed.reset();
  open();
  try {
    return close(body());
  } catch (...) {
    scopes_.pop_back();
    throw;
  }
}

Tensors Emitter::branch(const Tensor& condition, const Cond& holds,
                        const std::function<Tensors()>& whenTrue,
                        const std::function<Tensors()>& whenFalse, const Facts& results) {
  const Origin* origin = origin_;
  const Cond fails = !holds;
  Graph& first = side(holds, whenTrue);
  Graph& second = side(fails, whenFalse);
  origin_ = origin;
  return placeWithSubgraphs(
      {"If", {condition}, {{"then_branch", &first}, {"else_branch", &second}}, results.size()},
      results);
}

Tensors Emitter::loop(const Tensor& trips, const Tensor& condition, const Tensors& first,
                      const Facts& variables, const std::function<Tensors(const Tensors&)>& body,
                      const Facts& results) {
  const Origin* origin = origin_;
  Graph& graph = side(Cond(true), [&] {
    ValueIds& parameters = scope().graph.inputs;
    for (const DType dtype : {DType::Int64, DType::Bool}) {
      parameters.push_back(newValue(TensorFact(dtype, Dims())));
      model_[parameters.back()].declared = scalarType(dtype);
    }
    Tensors arguments{{*this, parameters[0]}};
    for (const Fact& variable : variables) {
      arguments.emplace_back(*this, parameters.emplace_back(newValue(variable)));
    }
    return body(arguments);
  });
  origin_ = origin;
  Tensors inputs{trips, condition};
  inputs.insert(inputs.end(), first.begin(), first.end());
  return placeWithSubgraphs({"Loop", inputs, {{"body", &graph}}, results.size()}, results);
}

}  // namespace shapeprop::onnx_side
