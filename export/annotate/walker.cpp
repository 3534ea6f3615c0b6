#include "export/annotate/walker.h"

#include <algorithm>
#include <limits>

#include "csrc/shape/interruption.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/limits.h"
#include "export/proto/schema.h"

namespace shapeprop::onnx_side {
namespace {

constexpr int64_t kFreeVisits = 100000;
constexpr int64_t kVisitsPerNode = 50;
constexpr int64_t kMaxNamedElements = 8;

/// Gives a symbol to each unknown element of what may be a size, a shape or a condition, so that
/// all of its uses agree.
Fact withNamedElements(const Fact& fact) {
  const TensorFact& tensor = fact.tensor();
  const DType dtype = tensor.dtype;
  if (dtype != DType::Int64 && dtype != DType::Int32 && dtype != DType::Bool) return fact;
  if (!tensor.shape || tensor.rank() > 1) return fact;
  if (tensor.contents && std::ranges::none_of(*tensor.contents, &Fact::isUnknown)) return fact;
  const auto count = tensor.rank() == 0 ? 1 : tensor.dims()[0].constant();
  if (!count || *count > (dtype == DType::Bool ? 1 : kMaxNamedElements)) return fact;
  TensorFact named = tensor;
  named.contents = tabulate(tensor.dims(), [&](const Index& at) -> Fact {
    if (Fact known = elementAt(tensor, at); !known.isUnknown()) return known;
    if (dtype == DType::Bool) return freshBool();
    using Limits = std::numeric_limits<int32_t>;
    return freshInt(dtype == DType::Int32 ? Range{Limits::min(), Limits::max()} : Range());
  });
  return named;
}

}  // namespace

Walker::Walker(Model& model, Seeds* seeds)
    : model_(model),
      seeds_(seeds),
      visitsLeft_(kFreeVisits + kVisitsPerNode * static_cast<int64_t>(model.nodeCount)) {
  SymbolMap::instance().setSiteSource([this] { return site(); });
}

Walker::~Walker() { SymbolMap::instance().setSiteSource(nullptr); }

Site siteOf(const Model& model, const GraphNode& node) {
  const bool named = !node.outputs.empty() && node.outputs.front() != kAbsent;
  return {std::string(node.op), named ? std::string(model[node.outputs.front()].name) : "", 0, ""};
}

Site Walker::site() const { return current_ == nullptr ? Site() : siteOf(model_, *current_); }

void Walker::run(const Facts& inputs) {
  try {
    walkNodes(model_.main(), inputs);
  } catch (const Contradiction& error) {
    throw ModelError("the ONNX graph cannot run for any such input: " + site().str() + ": " +
                     error.what());
  }
}

Facts Walker::walk(Graph& graph, const Facts& inputs, const Cond& reached) {
  forget(graph);
  if (visitsLeft_ < 0) throw Undecidable("loops are nested too deeply");
  const GraphNode* caller = current_;
  const size_t depth = path_.size();
  path_.push_back(reached);
  const NonzeroCounts::Scope scope(counts_);
  try {
    demand(inputs.size() == graph.inputs.size(), "a subgraph has the wrong number of inputs");
    Facts outputs = walkNodes(graph, inputs);
    path_.resize(depth);
    current_ = caller;
    return outputs;
  } catch (const Contradiction&) {
    path_.resize(depth);
    forget(graph);
    graph.reach = Reach::Fails;
    throw;
  }
}

Facts Walker::walkNodes(Graph& graph, const Facts& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) record(graph.inputs[i], inputs[i]);
  for (const Initializer& initializer : graph.initializers) {
    if (!initializer.isDefault)
      model_[initializer.value].fact = withNamedElements(initializer.fact);
  }
  for (GraphNode& node : graph.nodes) visit(node);
  graph.reach = Reach::Runs;
  Facts outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(model_[output].fact);
  return outputs;
}

void Walker::visit(GraphNode& node) {
  checkInterrupt();
  --visitsLeft_;
  current_ = &node;
  const size_t depth = path_.size();
  Fact result;
  try {
    result = apply(node);
    if (node.is("NonZero")) result = withSharedCount(node, result);
  } catch (const Undecidable&) {
    // What a body recorded may rest on a guess that was never confirmed.
    forgetSubgraphs(node);
    path_.resize(depth);
    SymbolMap::instance().markIncomplete();
    result = Fact::tuple(inferFromSchema(model_, node, false));
  }
  current_ = &node;
  counts_.note(node);
  const auto results =
      result.is(Fact::Kind::Tuple) ? std::span(result.items()) : std::span<const Fact>(&result, 1);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent)
      record(node.outputs[i], i < results.size() ? results[i] : Fact());
  }
}

Fact Walker::apply(GraphNode& node) {
  if (node.function != nullptr) {
    Facts inputs;
    for (const ValueId input : node.inputs) {
      if (input != kAbsent) inputs.push_back(model_[input].fact);
    }
    // The names inside a function are its own, and have no seeds.
    Seeds* seeds = std::exchange(seeds_, nullptr);
    const std::shared_ptr<void> restore(nullptr, [&](void*) { seeds_ = seeds; });
    return Fact::tuple(walk(*node.function, inputs, Cond(true)));
  }
  if (const Rule rule = findRule(node)) return rule(Call(model_, node, *this));
  SymbolMap::instance().markIncomplete();
  // In the default domain, libonnx's sizes are not always those that runtimes compute.
  return Fact::tuple(inferFromSchema(model_, node, !node.domain.empty()));
}

Fact Walker::withSharedCount(const GraphNode& nonZero, const Fact& result) {
  if (findRule(nonZero) == nullptr) return result;
  const Fact& mask = model_[nonZero.inputs[0]].fact;
  const Dims& dims = result.tensor().dims();
  if (!mask.isTensor() || !mask.tensor().shape || mask.tensor().contents ||
      dims[1].dependsOnlyOnInputs()) {
    return result;
  }
  return TensorFact(DType::Int64, Dims{dims[0], counts_.of(nonZero.inputs[0])});
}

void Walker::record(ValueId id, Fact fact) {
  Value& value = model_[id];
  if (seeds_ != nullptr) fact = seeds_->refine(id, std::string(value.name), fact, path_);
  // A runtime refuses a model whose declared dtypes are false, unlike its declared shapes.
  if (const auto& declared = value.declared; declared && declared->containers.empty()) {
    if (fact.isUnknown()) fact = TensorFact();
    if (fact.isTensor() && fact.tensor().dtype == DType::Unknown) {
      fact = TensorFact(declared->dtype, fact.tensor().shape);
    }
  }
  if (fact.isTensor()) demandFits(fact.tensor());
  value.fact = fact.isTensor() ? withNamedElements(fact) : std::move(fact);
}

void Walker::forget(Graph& graph) {
  for (ValueId id = graph.firstValue; id < graph.endValue; ++id) model_[id].fact = Fact();
  // A rewrite may have added values.
  forEachNode(graph, [&](const GraphNode& node) {
    for (const ValueId id : node.outputs) {
      if (id >= graph.endValue) model_[id].fact = Fact();
    }
  });
  if (seeds_ != nullptr) seeds_->forget(graph.firstValue, graph.endValue);
  graph.reach = Reach::Unknown;
  forEachNode(graph, [](const GraphNode& node) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) attribute.graph->reach = Reach::Unknown;
    }
  });
}

void Walker::forgetSubgraphs(GraphNode& node) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph != nullptr) forget(*attribute.graph);
  }
}

}  // namespace shapeprop::onnx_side
