// Normalisation. The JIT half has already centred each operand that a runtime's kernel would be
// inaccurate on.

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

/// The argument, or this number in each element if it is None.
Tensor orFilled(Op op, const char* name, const Dims& dims, double number) {
  return op.given(name) ? op.promoted(name)
                        : op.emit.full(op.emit.shape(dims), op.emit.constant(number, op.type()));
}

Results batchNorm(Op op) {
  Tensor x = op.input(0);
  const Dims channels{x.dim(1)};
  const Tensor scale = orFilled(op, "weight", channels, 1);
  const Tensor shift = orFilled(op, "bias", channels, 0);
  Tensor mean = op.promoted("running_mean");
  Tensor variance = op.promoted("running_var");
  if (op.flag("training")) {
    Axes others = allAxes(x.rank());
    others.erase(others.begin() + 1);
    const Tensor centred = x - x.reduce("ReduceMean", others, true);
    mean = x.reduce("ReduceMean", others, false);
    variance = (centred * centred).reduce("ReduceMean", others, false);
  }
  return op.emit.op("BatchNormalization", {x, scale, shift, mean, variance},
                    {{"epsilon", op.number("eps")}});
}

Results layerNorm(Op op) {
  const Tensor x = op.input(0);
  const int64_t count = std::ssize(op.integers("normalized_shape"));
  const Dims dims = x.fact().shape ? subDims(x.dims(), -count) : op.integers("normalized_shape");
  // Runtimes fuse only a node that has a bias.
  return op.emit.op("LayerNormalization",
                    {x, orFilled(op, "weight", dims, 1), orFilled(op, "bias", dims, 0)},
                    {{"axis", -count}, {"epsilon", op.number("eps")}});
}

Results instanceNorm(Op op) {
  const Tensor x = op.input(0);
  if (!op.flag("use_input_stats")) throw Undecidable("its statistics are not known");
  return op.emit.op("InstanceNormalization",
                    {x, orFilled(op, "weight", {x.dim(1)}, 1), orFilled(op, "bias", {x.dim(1)}, 0)},
                    {{"epsilon", op.number("eps")}});
}

Results weightNorm(Op op) {
  const Tensor direction = op.input("v");
  Axes others = allAxes(direction.rank());
  if (op.constant("dim") != -1) std::erase(others, direction.axis(op.constant("dim")));
  const Tensor length =
      others.empty() ? direction.apply("Abs") : direction.reduce("ReduceL2", others, true);
  const Tensor scale = op.input("g");
  // torch's fused kernel does not broadcast, but reads a scale for each norm.
  if (op.constant("dim") != -1 && !eq(product(scale.dims()), product(length.dims())).isTrue())
    throw Refusal("it does not have one scale for each norm; write out its arithmetic");
  return direction * ((op.constant("dim") == -1 ? scale : scale.reshape(length.dims())) / length);
}

const Lowerings kNormalization{
    aten::Operands::Tensors,
    {
        {"batch_norm", batchNorm, [](const aten::Call& call) { return call.flag("training"); }},
        {"layer_norm", layerNorm, always},
        {"instance_norm", instanceNorm, always},
        {"_weight_norm", weightNorm},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
