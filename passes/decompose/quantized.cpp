#include "passes/decompose/quantized.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>

#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

struct Unpacked {
  at::Tensor weight;
  std::optional<at::Tensor> bias;
};

Unpacked unpack(const jit::Object& packed) {
  const c10::IValue parts = packed.get_method("unpack")({});
  const auto& elements = parts.toTupleRef().elements();
  return {elements[0].toTensor().detach(), elements[1].toOptional<at::Tensor>()};
}

/// "encoder.fc" for "encoder.fc._packed_params._packed_params".
std::string layerName(const std::string& path) {
  return path.substr(0, path.find("_packed_params"));
}

}  // namespace

jit::Object Unpacker::objectOf(const Fact& packed) const {
  const ModelState::Entry* entry = state_.find(packed.id());
  if (entry == nullptr || !entry->value.isObject()) throw Undecidable("the weights are not known");
  return {entry->value.toObject()};
}

jit::Value* Unpacker::weight(jit::Graph& graph, const jit::Object& packed, const std::string& part,
                             const at::Tensor& values) {
  const auto path = names_.find(packed._ivalue().get());
  if (path == names_.end()) return graph.insertConstant(values.detach().contiguous());
  std::string name = layerName(path->second);
  name += (name.empty() || name.ends_with('.') ? "" : ".") + part;
  // A layer that is called twice keeps one copy of its weights.
  const at::Tensor& held = made_.try_emplace(name, values.detach().contiguous()).first->second;
  names_[held.unsafeGetTensorImpl()] = name;
  return insertTensor(graph, held);
}

bool Unpacker::isHalf(const jit::Object& packed) { return !unpack(packed).weight.is_quantized(); }

Values Unpacker::floats(jit::Graph& graph, const jit::Object& packed) {
  const auto [weights, bias] = unpack(packed);
  return {weight(graph, packed, "weight", weights.dequantize()),
          bias ? weight(graph, packed, "bias", *bias) : graph.insertConstant({})};
}

Values Unpacker::dequantized(jit::Graph& graph, const jit::Object& packed,
                             std::optional<double> inputScale, bool isLine) {
  static const c10::Symbol kDequantize = c10::Symbol::fromQualString("shapeprop::dequantize");
  const auto [weights, bias] = unpack(packed);
  const bool perTensor = weights.qscheme() == at::kPerTensorAffine;
  const at::Tensor integers =
      isLine && weights.dim() == 4 ? weights.int_repr().squeeze(2) : weights.int_repr();
  const at::Tensor scale =
      (perTensor ? at::scalar_tensor(weights.q_scale()) : weights.q_per_channel_scales())
          .to(at::kFloat);
  const at::Tensor zero =
      perTensor ? at::scalar_tensor(weights.q_zero_point()) : weights.q_per_channel_zero_points();
  const auto restore = [&](const std::string& part, const at::Tensor& levels,
                           const at::Tensor& step, const at::Tensor& origin, int64_t axis) {
    return graph.insert(
        kDequantize,
        {weight(graph, packed, part + "_integers", levels),
         weight(graph, packed, part + "_scale", step),
         weight(graph, packed, part + "_zero_point", origin.to(levels.scalar_type())), axis});
  };
  jit::Value* restored =
      restore("weight", integers, scale, zero, perTensor ? 0 : weights.q_per_channel_axis());
  if (!bias) return {restored, graph.insertConstant({})};
  const at::Tensor step = scale.mul(inputScale.value_or(0));
  const at::Tensor levels = bias->detach().div(step).round();
  if (!levels.abs().lt(1 << 30).all().item<bool>())
    return {restored, weight(graph, packed, "bias", *bias)};
  // A layer that is called on inputs with other steps needs its bias in each.
  const auto [known, isNew] = biasNames_.try_emplace({packed._ivalue().get(), inputScale.value()});
  if (isNew) {
    const int earlier = biasCounts_[packed._ivalue().get()]++;
    known->second = earlier == 0 ? "bias" : "bias_" + std::to_string(earlier);
  }
  return {restored, restore(known->second, levels.to(at::kInt), step, zero.mul(0), 0)};
}

jit::Value* Unpacker::integers(jit::Graph& graph, const jit::Object& packed, bool reduceRange) {
  const auto [weights, bias] = unpack(packed);
  const bool perTensor = weights.qscheme() == at::kPerTensorAffine;
  const at::Tensor scale =
      perTensor ? at::scalar_tensor(weights.q_scale()) : weights.q_per_channel_scales();
  const at::Tensor zero =
      perTensor ? at::scalar_tensor(weights.q_zero_point()) : weights.q_per_channel_zero_points();
  const Values parts{weight(graph, packed, "weight_integers", weights.int_repr().t()),
                     weight(graph, packed, "weight_zero_point", zero.to(at::kChar)),
                     weight(graph, packed, "weight_scale", scale.to(at::kFloat)),
                     weight(graph, packed, "bias", bias.value_or(at::zeros({weights.size(0)}))),
                     graph.insertConstant(reduceRange ? 127 : 255)};
  return graph.insertNode(graph.createTuple(parts))->output();
}

jit::Value* Unpacker::table(jit::Graph& graph, const jit::Object& packed) {
  // The state is (version, [weight], floats, ints).
  const c10::IValue state = packed.get_method("__getstate__")({});
  return weight(graph, packed, "weight",
                state.toTupleRef().elements()[1].toTensorVector().at(0).dequantize());
}

Unpacker::Cell Unpacker::cell(const jit::Object& packed) {
  // The state is (kind, biases, floats, [reduce range], [input layer, hidden layer]).
  const c10::IValue state = packed.get_method("__getstate__")({});
  const std::vector<c10::IValue> parts = state.toTupleRef().elements().vec();
  const auto layers = parts[4].toListRef();
  if (layers.size() != 2) throw Undecidable("the weights have an old format");
  if (const auto path = names_.find(packed._ivalue().get()); path != names_.end()) {
    const std::string name = path->second;
    names_[layers[0].internalToPointer()] = name + ".input";
    names_[layers[1].internalToPointer()] = name + ".hidden";
  }
  // Keeps the two objects, whose addresses are now names, from being freed.
  cells_.push_back(state);
  const std::vector<int64_t> settings = parts[3].toIntVector();
  return {layers[0].toObject(), layers[1].toObject(), !settings.empty() && settings[0] != 0};
}

bool hasQuantizedLayers(jit::Graph& graph) {
  return std::ranges::any_of(allNodes(graph.block()), [](const jit::Node* node) {
    const std::string_view name = node->kind().toQualString();
    return name.starts_with("quantized::") || name.starts_with("aten::quantize");
  });
}

bool decomposeQuantized(const Analysis& analysis, OperatorCache& operators, bool inFloat,
                        WeightNames& names) {
  Unpacker unpacker(analysis.state, names);
  StaticQuantization rest(unpacker, inFloat);
  const bool changed = rewriteNodes(analysis, operators, [&](const Rewrite& rewrite) {
    const Values values = decomposeDynamic(rewrite, unpacker, inFloat);
    return values.empty() ? rest(rewrite) : values;
  });
  replaceViewsByReshapes(analysis);
  return changed;
}

}  // namespace shapeprop
