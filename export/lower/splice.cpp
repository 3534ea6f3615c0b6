// Copies what a user's symbolic function made into the graph that is being emitted.

#include <algorithm>

#include "csrc/shape/symbol_map.h"
#include "export/lower/emitter.h"
#include "export/proto/schema.h"

namespace shapeprop::onnx_side {

class Emitter::Splicer {
 public:
  Splicer(Emitter& emit, const Model& fragment) : emit_(emit), fragment_(fragment) {}

  Tensors copy(const Graph& graph, const Tensors& inputs) {
    if (!graph.initializers.empty() || graph.inputs.size() < inputs.size()) {
      throw Refusal("its symbolic function makes an input or a weight; use a Constant node");
    }
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      if (graph.inputs[i] == kAbsent) continue;
      values_[graph.inputs[i]] = i < inputs.size() ? inputs[i] : Tensor();
      if (&graph == &fragment_.main())
        learnNames(fragment_[graph.inputs[i]], values_[graph.inputs[i]]);
    }
    for (const GraphNode& node : graph.nodes) {
      const Tensors results =
          node.function != nullptr ? copy(*node.function, copiesOf(node.inputs)) : copy(node);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] == kAbsent) continue;
        values_[node.outputs[i]] = results.at(i);
        if (!node.domain.empty()) adoptDeclared(fragment_[node.outputs[i]], results[i]);
      }
    }
    return copiesOf(graph.outputs);
  }

 private:
  Tensors copiesOf(const ValueIds& foreign) const {
    Tensors copies;
    for (const ValueId id : foreign) copies.push_back(values_.at(id));
    return copies;
  }

  Tensors copy(const GraphNode& foreign) {
    GraphNode node =
        emit_.nodeOf({foreign.op, copiesOf(foreign.inputs), {}, foreign.outputs.size()});
    node.domain = foreign.domain;
    if (!node.domain.empty()) node.opset = foreign.opset;
    node.attributes.assign(foreign.attributes.begin(), foreign.attributes.end());
    bool hasSubgraphs = false;
    for (Attribute& attribute : node.attributes) {
      if (attribute.graph == nullptr) continue;
      attribute = attributeOf(emit_.model_, {attribute.name, &copySubgraph(*attribute.graph)});
      hasSubgraphs = true;
    }
    if (!hasSubgraphs) emit_.infer(node);
    const auto fault = node.domain.empty() && !hasSubgraphs ? checkAgainstSchema(emit_.model_, node)
                                                            : std::nullopt;
    if (fault) throw Refusal("its symbolic function makes an invalid ONNX node (" + *fault + ")");
    return emit_.place(std::move(node));
  }

  Graph& copySubgraph(const Graph& foreign) {
    return emit_.side(Cond(true), [&] {
      Tensors parameters;
      for (const ValueId id : foreign.inputs) {
        const ValueId own = emit_.scope().graph.inputs.emplace_back(emit_.newValue({}));
        emit_.model_[own].declared = fragment_[id].declared;
        parameters.emplace_back(emit_, own);
      }
      return copy(foreign, parameters);
    });
  }

  void learnNames(const Value& foreign, const Tensor& own) {
    if (!foreign.declared || !foreign.declared->dims || !own.fact().shape) return;
    const std::vector<DeclaredDim>& dims = *foreign.declared->dims;
    for (size_t axis = 0; axis < std::min(dims.size(), own.dims().size()); ++axis) {
      if (!dims[axis].name.empty()) named_.try_emplace(dims[axis].name, own.dims()[axis]);
    }
  }

  /// What the function said with `setType`, of a value that nothing else is known of.
  void adoptDeclared(const Value& foreign, const Tensor& made) {
    if (made.fact().shape || !foreign.declared || !foreign.declared->containers.empty()) return;
    TensorFact tensor(made.dtype() != DType::Unknown ? made.dtype() : foreign.declared->dtype,
                      std::nullopt);
    if (foreign.declared->dims) {
      tensor.shape.emplace();
      for (const auto& [size, name] : *foreign.declared->dims) {
        tensor.shape->push_back(size >= 0               ? size
                                : named_.contains(name) ? named_.at(name)
                                                        : freshSize());
      }
    }
    emit_.model_[made.id()].fact = std::move(tensor);
  }

  Emitter& emit_;
  const Model& fragment_;
  std::unordered_map<ValueId, Tensor> values_{{kAbsent, {}}};
  std::unordered_map<std::string_view, Expr> named_;
};

Tensors Emitter::splice(const Model& fragment, const Tensors& inputs) {
  return Splicer(*this, fragment).copy(fragment.main(), inputs);
}

}  // namespace shapeprop::onnx_side
