// A quantized tensor is held as the floats that it stands for, which runtimes recognise by the pair
// of `QuantizeLinear` and `DequantizeLinear` that makes them.

#include <ATen/ops/quantize_per_tensor.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/jit/frontend/error_report.h>

#include <regex>

#include "csrc/shape/kernels/contents.h"
#include "passes/decompose/quantized.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/script_call.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool holdsQuantized(const Fact& fact) {
  return fact.isTensor() ? isQuantized(fact.tensor().dtype)
                         : std::ranges::any_of(membersOf(fact), holdsQuantized);
}

bool isOutputSetting(const std::string& name, const aten::Call& call) {
  if (call.takes("output_scale")) return name == "output_scale" || name == "output_zero_point";
  return name == "scale" || name == "zero_point";
}

/// Whether the operator only moves or picks elements, so that its result needs no rounding.
bool keepsSteps(const Rewrite& rewrite) {
  static const std::regex kNames(
      "aten::(relu|clone|cat|stack|index|index_select|gather|repeat|max|min|sort|topk|flip|channel_"
      "shuffle|"
      "pixel_(un)?shuffle|(adaptive_)?max_pool.*|upsample_nearest.*|(reflection|replication)_pad."
      "d)");
  return !rewrite.op.aliases.at(0).empty() || std::regex_match(rewrite.call.name(), kNames);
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
    rewrite.refuse("it has no float form; leave that layer unquantized");
  }
}

}  // namespace

const StaticQuantization::Grid* StaticQuantization::gridOf(jit::Value* operand) const {
  jit::Node* maker = operand->node();
  if (maker->kind() == prim::ListConstruct && !maker->inputs().empty())
    return gridOf(maker->input(0));
  const auto found = grids_.find(maker->kind() == prim::ListUnpack ? maker->input() : operand);
  return found == grids_.end() ? nullptr : &found->second;
}

StaticQuantization::Grid StaticQuantization::gridOfResult(const Rewrite& rewrite) const {
  const aten::Call& call = rewrite.call;
  const std::vector<std::string>& names = rewrite.op.signature.arguments;
  const auto stated = std::ranges::find_if(
      names, [](const std::string& name) { return name.find("zero_point") != std::string::npos; });
  if (stated != names.end()) {
    const auto number = [&](auto name) {
      const Fact& fact = call[name->c_str()];
      return fact.isTensor() ? soleElement(fact.tensor()) : fact;
    };
    const Fact scale = number(stated - 1);
    const Fact zero = number(stated);
    if (scale.is(Fact::Kind::Float) && scale.real().constant() && zero.is(Fact::Kind::Int) &&
        zero.integer().constant()) {
      return {*scale.real().constant(), *zero.integer().constant(),
              rewrite.result().tensor().dtype};
    }
    if (!scale.isNone()) rewrite.refuse("its scale or its zero point is not a constant");
  }
  const Grid* given = gridOf(rewrite.node->input(call[0].isNumber() ? 1 : 0));
  if (given == nullptr) {
    rewrite.refuse(
        "the scale of its operand depends on a branch or a loop; quantize it again first");
  }
  // These choose the steps of their result from those of their operand alone, so ask them.
  static const std::regex kChoosers("aten::(sigmoid|tanh|hardsigmoid)|quantized::(add|mul).*");
  if (!std::regex_match(call.name(), kChoosers)) return {given->scale, given->zero, given->dtype};
  jit::Stack stack;
  for (jit::Value* operand : rewrite.node->inputs()) {
    const auto value = gridOf(operand) != nullptr
                           ? at::quantize_per_tensor(at::zeros({1}), given->scale, given->zero,
                                                     static_cast<at::ScalarType>(given->dtype))
                           : jit::toIValue(operand);
    if (!value) rewrite.refuse("its second operand is not a constant");
    stack.push_back(*value);
  }
  rewrite.node->getOperation()(stack);
  return {stack[0].toTensor().q_scale(), stack[0].toTensor().q_zero_point(), given->dtype};
}

Values StaticQuantization::weightsOf(const Rewrite& rewrite, bool isLine) {
  jit::Graph& graph = rewrite.graph();
  const jit::Object packed = unpacker_.objectOf(rewrite.call[1]);
  if (inFloat_) {
    Values parts = unpacker_.floats(graph, packed);
    if (isLine) parts[0] = graph.insert(op::squeeze, {parts[0], 2});
    return parts;
  }
  const Grid* grid = gridOf(rewrite.node->input(0));
  return unpacker_.dequantized(graph, packed,
                               grid != nullptr ? std::optional(grid->scale) : std::nullopt, isLine);
}

jit::Value* StaticQuantization::floatTwin(const Rewrite& rewrite, const std::string& name) {
  jit::Graph& graph = rewrite.graph();
  const auto inputs = rewrite.node->inputs();
  if (name == "quantize_per_tensor" || name == "dropout") return inputs[0];
  if (name.starts_with("linear")) {
    const Values parts = weightsOf(rewrite, false);
    jit::Value* result = graph.insert(op::linear, {inputs[0], parts[0], parts[1]});
    return name == "linear_tanh"    ? graph.insert(op::tanh, {result})
           : name == "linear_leaky" ? graph.insert(op::leaky_relu, {result, inputs.back()})
                                    : result;
  }
  if (name.starts_with("conv")) {
    // A 1-D convolution is packed as one over an image of height 1.
    const bool isLine = name.ends_with("1d");
    const Values parts = weightsOf(rewrite, isLine);
    const jit::Object packed = unpacker_.objectOf(rewrite.call[1]);
    const auto setting = [&](const char* method) {
      const c10::IValue value = packed.get_method(method)({});
      return isLine && value.isIntList() ? c10::IValue(Axes{value.toIntVector().back()}) : value;
    };
    return graph.insert(
        op::convolution,
        {inputs[0], parts[0], parts[1], setting("stride"), setting("padding"), setting("dilation"),
         setting("transpose"), setting("output_padding"), setting("groups")});
  }
  if (name.starts_with("batch_norm")) {
    return graph.insert(op::batch_norm, {inputs[0], inputs[1], inputs[2], inputs[3], inputs[4],
                                         false, 0.0, inputs[5], false});
  }
  if (name == "instance_norm") {
    return graph.insert(op::instance_norm, {inputs[0], inputs[1], inputs[2], c10::IValue(),
                                            c10::IValue(), true, 0.0, inputs[3], false});
  }
  if (name == "prelu") return graph.insert(op::prelu, {inputs[0], inputs[1]});
  return sameCall(rewrite, name);
}

jit::Value* StaticQuantization::round(const Rewrite& rewrite, jit::Value* values, Grid grid) {
  static const c10::Symbol kQuantize = c10::Symbol::fromQualString("shapeprop::quantize");
  static const c10::Symbol kDequantize = c10::Symbol::fromQualString("shapeprop::dequantize");
  jit::Graph& graph = rewrite.graph();
  const bool isSigned = grid.dtype == DType::QInt8;
  if (!inFloat_ && !isSigned && grid.dtype != DType::QUInt8) {
    rewrite.refuse("ONNX quantizes only to 8 bits; use --dequantize");
  }
  if (!inFloat_) {
    jit::Value* scale = graph.insertConstant(at::scalar_tensor(grid.scale, at::kFloat));
    jit::Value* zero =
        insertCast(graph, graph.insertConstant(at::scalar_tensor(grid.zero, at::kLong)),
                   isSigned ? DType::Int8 : DType::UInt8);
    grid.integers = graph.insert(kQuantize, {values, scale, zero, 0});
    values = graph.insert(kDequantize, {grid.integers, scale, zero, 0});
    const jit::use_list uses = rewrite.node->output(0)->uses();
    for (const auto& [user, position] : uses) {
      if (isOnlyReturned(user)) user->replaceInput(position, grid.integers);
    }
  } else if (grid.dtype != DType::QInt32 && !keepsSteps(rewrite)) {
    // A ReLU is often nothing but a range that starts at zero.
    const auto lowest = static_cast<double>((isSigned ? -128 : 0) - grid.zero);
    values = graph.insert(op::clamp, {values, lowest * grid.scale, (lowest + 255) * grid.scale});
  }
  grids_[rewrite.node->output(0)] = grid;
  return values;
}

Values StaticQuantization::read(const Rewrite& rewrite) const {
  const Grid* grid = gridOf(rewrite.node->input(0));
  const std::string& name = rewrite.call.name();
  if (grid != nullptr && name == "aten::q_scale")
    return {rewrite.graph().insertConstant(grid->scale)};
  if (grid != nullptr && name == "aten::q_zero_point")
    return {rewrite.graph().insertConstant(grid->zero)};
  if (grid != nullptr && name == "aten::int_repr" && grid->integers != nullptr)
    return {grid->integers};
  rewrite.refuse(
      inFloat_ ? "it reads how a tensor is quantized; export without --dequantize"
               : "it reads how a tensor is quantized, which is not known; dequantize it first");
}

Values StaticQuantization::operator()(const Rewrite& rewrite) {
  jit::Node* node = rewrite.node;
  jit::Graph& graph = rewrite.graph();
  const std::string& qualified = rewrite.call.name();
  if (rewrite.op.operands != aten::Operands::Tensors) return {};
  if (qualified == "aten::int_repr" || qualified.starts_with("aten::q_")) return read(rewrite);
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    const auto weight =
        holdsQuantized(rewrite.call[i]) ? jit::toIValue(node->input(i)) : std::nullopt;
    if (weight && weight->isTensor())
      node->replaceInput(i, graph.insertConstant(weight->toTensor().dequantize()));
  }
  if (qualified == "aten::dequantize") return {node->input(0)};
  const bool isOwn =
      qualified.starts_with("quantized::") || qualified.starts_with("aten::quantize");
  if (!isOwn && !holdsQuantized(rewrite.result())) return {};
  if (!isOwn && keepsSteps(rewrite) &&
      (!rewrite.result().isTensor() || gridOf(node->input(0)) == nullptr)) {
    if (const Grid* grid = gridOf(node->input(0)))
      grids_[node->output(0)] = {grid->scale, grid->zero, grid->dtype};
    return {};
  }
  if (qualified.ends_with("_dynamic") && !inFloat_) {
    rewrite.refuse("it quantizes its input at run time; use --dequantize");
  }
  static const std::regex kDecoration(R"(^\w+::(quantized_)?|_scalar|_relu$|_dynamic$)");
  const bool isLeaky = qualified.ends_with("::leaky_relu");
  const std::string name = isLeaky ? "leaky_relu" : std::regex_replace(qualified, kDecoration, "");
  Values results;
  if (isOwn) {
    results = {floatTwin(rewrite, name)};
    if (qualified.ends_with("_relu") && !qualified.ends_with("leaky_relu"))
      results[0] = graph.insert(op::relu, {results[0]});
  } else {
    results = node->kind() == op::view
                  ? Values{graph.insert(op::reshape, {node->input(0), node->input(1)})}
                  : rewrite.repeatWith(node->inputs().vec());
  }
  if (holdsQuantized(rewrite.result()))
    results[0] = round(rewrite, results[0], gridOfResult(rewrite));
  return results;
}

void decomposeObservers(jit::Graph& graph, BackEnd& backEnd) {
  static const c10::Symbol kObserved = c10::Symbol::aten("fused_moving_avg_obs_fake_quant");
  for (jit::Node* node : allNodes(graph.block())) {
    if (node->kind() != kObserved || backEnd.isLoweredByUser(node)) continue;
    {
      const InsertBefore here(node);
      node->output()->replaceAllUsesWith(
          insertScriptFor(node, "observed_fake_quantize", node->inputs())[0]);
    }
    node->destroy();
  }
}

}  // namespace shapeprop
