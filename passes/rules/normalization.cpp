// Normalisation layers.

#include "csrc/shape/kernels/broadcast.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

void demandOnePerChannel(const Call& call, Expr channels) {
  for (const char* name : {"weight", "bias", "running_mean", "running_var", "mean", "var"}) {
    const Fact& operand = call[name];
    if (operand.isTensor() && operand.tensor().shape) {
      unify(channels, product(operand.tensor().dims()), "the channels and their parameters");
    } else if (!operand.isNone()) {
      SymbolMap::instance().markIncomplete();
    }
  }
}

/// That training needs more than one value for each channel is a check of `torch.nn.functional`,
/// which a script keeps and a trace drops. The operators run without it.
Dims perChannel(const Call& call) {
  unless(isEmpty(call.dims(0)), [&] { demandOnePerChannel(call, dimsOfLeastRank(call, 0, 2)[1]); });
  return call.dims(0);
}

/// The saved statistics are empty outside training.
Shapes nativeBatchNorm(const Call& call) {
  const Dims input = dimsOfLeastRank(call, 0, 2);
  // The kernel reads its parameters unchecked.
  SymbolMap::instance().markIncomplete();
  const bool training = call.flag("training") || call.name() == "aten::_batch_norm_with_update";
  const Dims saved = {training ? input[1] : 0};
  return {input, saved, saved, {0}};
}

/// Statistics have the type of the parameters, which may be wider than the input's.
DType statisticsType(const Call& call) {
  const DType self = selfType(call);
  return bitWidth(self) >= 32 ? self : DType::Unknown;
}

Dims groupNorm(const Call& call) {
  const Expr channels = call.takes("C") ? call.integer("C") : dimsOfLeastRank(call, 0, 2)[1];
  const Expr groups = call.integer(call.takes("group") ? "group" : "num_groups");
  demand(ge(groups, 1), "the number of groups must be positive");
  demand(eq(mod(channels, groups), 0), "the channels do not divide into the groups");
  demandOnePerChannel(call, channels);
  return call.dims(0);
}

Shapes nativeGroupNorm(const Call& call) {
  const Dims saved = {call.integer("N"), call.integer("group")};
  unify(product(call.dims(0)), call.integer("N") * call.integer("C") * call.integer("HxW"),
        "the stated and the real number of elements");
  return {groupNorm(call), saved, saved};
}

Dims layerNorm(const Call& call) {
  const Dims normalized = call.integers("normalized_shape");
  demand(!normalized.empty(), "there must be a dim to normalise");
  const int64_t count = std::ssize(normalized);
  const Dims& input = dimsOfLeastRank(call, 0, count);
  const Dims last = unifyShapes(subDims(input, -count), normalized, "the normalised dims");
  demandShape(call, "weight", last, "the weight and the normalised dims");
  demandShape(call, "bias", last, "the bias and the normalised dims");
  return subDims(input, 0, -count) + last;
}

Shapes nativeLayerNorm(const Call& call) {
  const Dims shape = layerNorm(call);
  const int64_t count = std::ssize(call.integers("normalized_shape"));
  const Dims saved = subDims(shape, 0, -count) + Dims(count, 1);
  return {shape, saved, saved};
}

/// The fused kernel gives `v`'s shape, and the general one broadcasts.
Dims weightNorm(const Call& call) {
  const Dims& v = call.dims(0);
  const Dims& g = call.dims(1);
  const auto fits = [](Expr scale, Expr size) { return scale == 1 || eq(scale, size).isTrue(); };
  if (g.empty() || std::ranges::equal(g, v, fits)) return v;
  throw Undecidable("the scale may not fit the weight");
}

Dims renorm(const Call& call) {
  const Dims& dims = dimsOfLeastRank(call, 0, 2);
  normalizeAxis(call.constant("dim"), dims);
  if (!isEmpty(dims).isFalse()) SymbolMap::instance().markIncomplete();
  return dims;
}

const Rules kRules(
    Operands::Tensors,
    {
        {"batch_norm instance_norm", returns(selfType, perChannel, Memory::LikeOperandsInBuffer)},
        {"quantized_batch_norm quantized::batch_norm quantized::batch_norm_relu "
         "quantized::batch_norm1d quantized::batch_norm1d_relu quantized::batch_norm2d "
         "quantized::batch_norm2d_relu quantized::batch_norm3d quantized::batch_norm3d_relu "
         "quantized::instance_norm",
         returns(selfType, perChannel)},
        {"native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training",
         returnsEach({selfType, statisticsType, statisticsType}, nativeBatchNorm)},
        {"_batch_norm_with_update _batch_norm_no_update",
         returnsEach({selfType, statisticsType, statisticsType, always<DType::UInt8>},
                     nativeBatchNorm)},
        {"group_norm quantized::group_norm",
         returns(selfType, groupNorm, Memory::LikeOperandsInBuffer)},
        {"native_group_norm",
         returnsEach({selfType, statisticsType, statisticsType}, nativeGroupNorm)},
        {"layer_norm", returns(selfType, layerNorm, Memory::Packed)},
        {"rms_norm quantized::layer_norm",
         returns(selfType, layerNorm, Memory::LikeOperandsInBuffer)},
        {"native_layer_norm",
         returnsEach({selfType, statisticsType, statisticsType}, nativeLayerNorm)},
        {"_weight_norm", returns(selfType, weightNorm)},
        {"renorm", returns(selfType, renorm)},
    });

}  // namespace
}  // namespace shapeprop::aten
