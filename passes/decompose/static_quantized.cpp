// The float twins of operators on quantized tensors. Results are no longer rounded, but they keep
// their range: a ReLU is often nothing but a range that starts at zero.

#include <torch/csrc/jit/frontend/error_report.h>

#include <regex>

#include "passes/decompose/quantized.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool isOutputSetting(const std::string& name, const aten::Call& call) {
  if (call.takes("output_scale")) return name == "output_scale" || name == "output_zero_point";
  return name == "scale" || name == "zero_point";
}

jit::Value* limitRange(const Rewrite& rewrite, jit::Value* values) {
  const aten::Call& call = rewrite.call;
  const bool prefixed = call.takes("output_scale");
  const Fact& scale = call[prefixed ? "output_scale" : "scale"];
  const Fact& zero = call[prefixed ? "output_zero_point" : "zero_point"];
  const DType dtype =
      rewrite.result().isTensor() ? rewrite.result().tensor().dtype : DType::Unknown;
  if (scale.isNone() || dtype == DType::QInt32) return values;
  const auto single = [](const Fact& fact) {
    const bool holdsOne =
        fact.isTensor() && fact.tensor().contents && fact.tensor().contents->size() == 1;
    return holdsOne ? fact.tensor().contents->front() : fact;
  };
  const Fact step = single(scale);
  const Fact origin = single(zero);
  if (!step.is(Fact::Kind::Float) || !step.real().constant() || !origin.is(Fact::Kind::Int) ||
      !origin.integer().constant() || !isQuantized(dtype)) {
    rewrite.refuse("its scale, its zero point or its dtype is not a constant");
  }
  const int64_t lowest = (dtype == DType::QInt8 ? -128 : 0) - origin.integer().constant().value();
  const double size = step.real().constant().value();
  return rewrite.graph().insert(op::clamp, {values, static_cast<double>(lowest) * size,
                                            static_cast<double>(lowest + 255) * size});
}

/// A 1-D convolution is packed as one over an image of height 1.
jit::Value* convolution(const Rewrite& rewrite, Unpacker& unpacker, const std::string& name) {
  jit::Graph& graph = rewrite.graph();
  const jit::Object packed = unpacker.objectOf(rewrite.call[1]);
  const Values parts = unpacker.floats(graph, packed);
  const auto setting = [&](const char* method) { return packed.get_method(method)({}); };
  const bool isLine = name.ends_with("1d");
  jit::Value* input = rewrite.node->input(0);
  jit::Value* result = graph.insert(
      op::convolution, {isLine ? graph.insert(op::unsqueeze, {input, 2}) : input, parts[0],
                        parts[1], setting("stride"), setting("padding"), setting("dilation"),
                        setting("transpose"), setting("output_padding"), setting("groups")});
  return isLine ? graph.insert(op::squeeze, {result, 2}) : result;
}

/// For an operator that takes the arguments of its float twin, and the output's scale and zero.
jit::Value* sameCall(const Rewrite& rewrite, const std::string& name) {
  std::vector<jit::NamedValue> arguments;
  const std::vector<std::string>& names = rewrite.op.signature.arguments;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!isOutputSetting(names[i], rewrite.call) && names[i] != "inplace") {
      arguments.emplace_back(rewrite.node->input(i));
    }
  }
  try {
    return rewrite.graph().insert(c10::Symbol::aten(name), arguments);
  } catch (const jit::ErrorReport&) {
    rewrite.refuse("it has no float form; export without --dequantize");
  }
}

jit::Value* floatTwin(const Rewrite& rewrite, Unpacker& unpacker, const std::string& name) {
  jit::Graph& graph = rewrite.graph();
  const auto inputs = rewrite.node->inputs();
  if (name == "quantize_per_tensor" || name == "dropout") return inputs[0];
  if (name == "linear") {
    const Values parts = unpacker.floats(graph, unpacker.objectOf(rewrite.call[1]));
    return graph.insert(op::linear, {inputs[0], parts[0], parts[1]});
  }
  if (std::regex_match(name, std::regex("conv(_transpose)?[123]d"))) {
    return convolution(rewrite, unpacker, name);
  }
  if (name.starts_with("batch_norm")) {
    return graph.insert(op::batch_norm, {inputs[0], inputs[1], inputs[2], inputs[3], inputs[4],
                                         false, 0.0, inputs[5], false});
  }
  if (name == "instance_norm") {
    return graph.insert(op::instance_norm, {inputs[0], inputs[1], inputs[2], c10::IValue(),
                                            c10::IValue(), true, 0.0, inputs[3], false});
  }
  return sameCall(rewrite, name);
}

}  // namespace

Values dequantize(const Rewrite& rewrite, Unpacker& unpacker) {
  const std::string& qualified = rewrite.call.name();
  if (qualified == "aten::dequantize") return {rewrite.node->input(0)};
  if (qualified == "aten::int_repr" || qualified.starts_with("aten::q_")) {
    rewrite.refuse("it reads how a tensor is quantized; export without --dequantize");
  }
  if (!qualified.starts_with("quantized::") && !qualified.starts_with("aten::quantize")) return {};
  static const std::regex kDecoration(R"(^\w+::(quantized_)?|_scalar|_relu$|_dynamic$)");
  const std::string name = qualified.ends_with("leaky_relu") && !qualified.ends_with("_leaky_relu")
                               ? "leaky_relu"
                               : std::regex_replace(qualified, kDecoration, "");
  jit::Value* result = floatTwin(rewrite, unpacker, name);
  if (qualified.ends_with("_relu") && name != "leaky_relu")
    result = rewrite.graph().insert(op::relu, {result});
  return {limitRange(rewrite, result)};
}

}  // namespace shapeprop
