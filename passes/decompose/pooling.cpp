#include "passes/decompose/pooling.h"

#include "passes/specialize/scripts.h"

namespace shapeprop {
namespace {

using aten::Call;

/// Told to count the padding, ONNX Runtime also counts where a last window overhangs it.
Values withoutOverhang(const Rewrite& rewrite, int64_t axes) {
  jit::Graph& graph = rewrite.graph();
  const Axes padding = rewrite.call.axes("padding");
  if (std::ranges::count(padding, 0) == std::ssize(padding)) {
    return {graph.insert(rewrite.node->kind(),
                         {rewrite.node->input(0), rewrite.input("kernel_size"),
                          rewrite.input("stride"), rewrite.input("padding"), true, false})};
  }
  const Axes strides =
      rewrite.call.axes(rewrite.call.axes("stride").empty() ? "kernel_size" : "stride");
  Axes margins;
  Axes overhangs;
  for (int64_t axis = axes; axis-- > 0;) {
    margins.insert(margins.end(), 2, padding[axis]);
    // No window starts in the padding.
    const int64_t room = rewrite.call.axes("kernel_size")[axis] - padding[axis];
    overhangs.insert(overhangs.end(), {0, std::min(strides[axis], room) - 1});
  }
  const auto pad = [&](jit::Value* values, const Axes& widths) {
    return graph.insert(c10::aten::constant_pad_nd, {values, c10::IValue(widths)});
  };
  const auto average = [&](jit::Value* values) {
    return graph.insert(rewrite.node->kind(), {pad(values, overhangs), rewrite.input("kernel_size"),
                                               c10::IValue(strides)});
  };
  jit::Value* padded = pad(rewrite.node->input(0), margins);
  jit::Value* covered = average(graph.insert(c10::aten::ones_like, {padded}));
  return {graph.insert(c10::aten::div, {average(padded), covered})};
}

Values asBatchOfOne(const Rewrite& rewrite) {
  jit::Graph& graph = rewrite.graph();
  Values arguments = rewrite.node->inputs().vec();
  arguments[0] = graph.insert(c10::aten::unsqueeze, {arguments[0], 0});
  return {graph.insert(c10::aten::squeeze, {rewrite.repeatWith(arguments)[0], 0})};
}

/// The exporter does not let one number stand for every axis.
Values spellOut(const Rewrite& rewrite, int64_t axes) {
  Values arguments = rewrite.node->inputs().vec();
  for (size_t i = 1; axes > 1 && i < arguments.size(); ++i) {
    if (!rewrite.call[i].is(Fact::Kind::List) || rewrite.call.axes(i).size() != 1) continue;
    arguments[i] = rewrite.graph().insertConstant(Axes(axes, rewrite.call.axes(i)[0]));
  }
  return rewrite.node->inputs().equals(arguments) ? Values() : rewrite.repeatWith(arguments);
}

}  // namespace

Values decomposeRegionPool(const Rewrite& rewrite) {
  if (rewrite.call["spatial_scale"].real().constant()) return {};
  jit::Graph& graph = rewrite.graph();
  Values arguments = rewrite.node->inputs().vec();
  arguments[1] = insertScript(graph, "scaled_regions", {arguments[1], arguments[2]})[0];
  arguments[2] = graph.insertConstant(1.0);
  return rewrite.repeatWith(arguments);
}

bool lacksAdaptiveLowering(const Call& call) {
  const Dims wanted = call.integers(1);
  const Dims& dims = call.dims(0);
  if (dims.size() != wanted.size() + 2) return true;
  if (product(wanted) == 1) return false;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!isStatic({dims[i + 2], wanted[i]}) || wanted[i] == 0 || mod(dims[i + 2], wanted[i]) != 0)
      return true;
  }
  return false;
}

Values decomposePool(const Rewrite& rewrite) {
  const Call& call = rewrite.call;
  const bool average = call.takes("count_include_pad");
  if (call.given("divisor_override"))
    rewrite.refuse("ONNX has no divisor_override; scale the result instead");
  const Dims padding = call.integers("padding");
  const int64_t axes = call.name()[call.name().size() - 2] - '0';
  if (isStatic(call.integers("kernel_size") + call.integers("stride") + padding)) {
    if (call.tensor(0).shape && call.tensor(0).rank() == axes + 1) return asBatchOfOne(rewrite);
    if (Values spelled = spellOut(rewrite, axes); !spelled.empty()) return spelled;
    const bool countsOverhang = call.flag("ceil_mode") && call.flag("count_include_pad");
    return countsOverhang ? withoutOverhang(rewrite, axes) : Values();
  }
  const bool padded = std::ranges::any_of(padding, [](Expr margin) { return margin != 0; });
  const Dims spatial = subDims(call.dims(0), -axes);
  const Dims kernel = call.integers("kernel_size");
  bool global = !padded;
  for (size_t i = 0; i < spatial.size(); ++i)
    global &= eq(spatial[i], kernel[i % kernel.size()]).isTrue();
  if (!average && product(call.integers("dilation")) != 1) return {};
  jit::Graph& graph = rewrite.graph();
  const auto inputs = rewrite.node->inputs();
  if (global) {
    Axes last = allAxes(axes);
    for (int64_t& axis : last) axis -= axes;
    return {graph.insert(average ? c10::aten::mean : c10::aten::amax,
                         {inputs[0], c10::IValue(last), true})};
  }
  if (call.flag("ceil_mode") || (average && padded && !call.flag("count_include_pad"))) return {};
  return insertScript(graph, "pool",
                        {inputs[0], inputs[1], inputs[2], inputs[3], graph.insertConstant(axes),
                         graph.insertConstant(average)});
}

}  // namespace shapeprop
