// Quantisation, and the quantized layers whose weights are packed into an object. The quantized
// pools, norms and recurrent layers are filed with their float twins.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "passes/rules/convolution.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// What `__getstate__` gives for the call's packed parameters.
const Facts& packedState(const Call& call) {
  for (const Fact& argument : call.arguments()) {
    if (!argument.is(Fact::Kind::Object)) continue;
    const RecordFact& fields = argument.record();
    if (const auto state = fields.find(Fact::string("state"))) return fields.values[*state].items();
  }
  throw Undecidable("the packed parameters are not known");
}

const Fact& itemAt(const Facts& items, size_t position) {
  if (position >= items.size()) throw Undecidable("the packed parameters have an unknown format");
  return items[position];
}

/// The state is (weight, bias).
Dims linear(const Call& call) {
  const TensorFact& weight = itemAt(packedState(call), 0).tensor();
  return matmul(dimsOfLeastRank(call, 0, 1), {weight.dim(1), weight.dim(0)});
}

/// The state is ("2", [settings, weight], [bias]). The settings are the number of spatial dims,
/// then for each its stride, padding, dilation and output padding, then groups and "transposed".
/// A 1-D convolution is stored as one over an image of height 1.
Convolution unpackConvolution(const Facts& state) {
  if (itemAt(state, 0).text() != "2") throw Undecidable("the packed weights have a new format");
  const Facts& tensors = itemAt(state, 1).items();
  const auto settings = constantsOf(integersOf(itemAt(tensors, 0).tensor()));
  const Dims& weight = itemAt(tensors, 1).tensor().dims();
  const int64_t spatial = std::ssize(weight) - 2;
  if (!settings || std::ssize(*settings) != 4 * spatial + 3) {
    throw Undecidable("the settings of a convolution are not known");
  }
  const auto group = [&](int64_t index) {
    const auto first = settings->begin() + 1 + index * spatial;
    return Dims(first, first + spatial);
  };
  const bool transposed = settings->back() != 0;
  return {weight,
          group(0),
          group(1),
          group(2),
          transposed ? group(3) : Dims(),
          (*settings)[4 * spatial + 1]};
}

template <int64_t Spatial>
Dims convolve(const Call& call) {
  const Convolution settings = unpackConvolution(packedState(call));
  const Dims& input = dimsOfRank(call, 0, Spatial + 2);
  if (Spatial > 1) return settings.apply(input);
  return withoutDim(settings.apply(unsqueeze(input, {2})), 2);
}

/// The state is (version, [weight], floats, ints).
Expr embeddingWidth(const Call& call) {
  return itemAt(itemAt(packedState(call), 1).items(), 0).tensor().dim(1);
}

Dims embedding(const Call& call) {
  return dimsOfRank(call, "indices", 1, 2) + Dims{embeddingWidth(call)};
}

Dims embeddingBag(const Call& call) {
  const Dims& indices = dimsOfRank(call, "indices", 1, 2);
  const bool implicit = indices.size() == 2;
  const Expr offsets = implicit ? indices[0] : dimsOfRank(call, "offsets", 1).front();
  const Expr bags = offsets - (call.flag("include_last_offset") ? 1 : 0);
  demand(ge(bags, 0), "there is no last offset");
  return {bags, embeddingWidth(call)};
}

/// Whether operands of different shapes broadcast depends on the backend.
Dims arithmetic(const Call& call) {
  if (!call[1].isTensor() || call.takes("b")) return call.dims(call[0].isTensor() ? 0 : 1);
  if (!call[0].isTensor()) return call.dims(1);
  const auto same = [](Expr a, Expr b) { return eq(a, b).isTrue(); };
  if (!std::ranges::equal(call.dims(0), call.dims(1), same)) SymbolMap::instance().markIncomplete();
  return broadcastOperands(call);
}

Dims cat(const Call& call) { return concatList(call[0].asList(), call.constant("dim"), false); }

Dims perChannel(const Call& call) {
  const Dims channels = {call.tensor(0).dim(call.constant("axis"))};
  demandShape(call, 1, channels, "the scales and the channels");
  demandShape(call, 2, channels, "the zero points and the channels");
  return call.dims(0);
}

DType storedType(const Call& call) {
  switch (selfType(call)) {
    case DType::QInt8:
      return DType::Int8;
    case DType::QUInt8:
      return DType::UInt8;
    case DType::QInt32:
      return DType::Int32;
    default:
      return DType::Unknown;
  }
}

/// Packed 4-bit types have a shape of their own.
Dims storedShape(const Call& call) {
  if (storedType(call) == DType::Unknown) throw Undecidable("elements may share a byte");
  return call.dims(0);
}

const Rules kRules(
    Operands::Tensors,
    {
        {"quantize_per_tensor quantize_per_tensor_dynamic", likeSelf([](const Call& call) {
           const DType asked = askedOrSelf(call);
           return isQuantized(asked) ? asked : DType::Unknown;
         })},
        {"quantize_per_channel", returns(askedOrSelf, perChannel)},
        {"dequantize", likeSelf(kFloat32)},
        {"q_scale", [](const Call&) { return Real(); }},
        {"q_zero_point", [](const Call&) { return freshInt(); }},
        {"int_repr", returns(storedType, storedShape)},
        {"fake_quantize_per_tensor_affine fused_moving_avg_obs_fake_quant", likeSelf(selfType)},
        {"fake_quantize_per_channel_affine", returns(selfType, perChannel)},
        {"quantized::relu6 quantized::leaky_relu quantized::elu quantized::celu quantized::prelu "
         "quantized::hardswish quantized::sigmoid quantized::softmax quantized::threshold "
         "quantized::clamp quantized::dropout",
         likeSelf(selfType)},
        {"quantized::add quantized::add_relu quantized::mul quantized::mul_relu "
         "quantized::add_scalar quantized::add_scalar_relu quantized::mul_scalar "
         "quantized::mul_scalar_relu",
         returns(firstTensorType, arithmetic)},
        {"quantized::matmul",
         returns(selfType, [](const Call& call) { return matmul(call.dims(0), call.dims(1)); })},
        {"quantized::cat quantized::cat_relu", returns(listType, cat)},
        {"quantized::linear quantized::linear_relu quantized::linear_leaky_relu "
         "quantized::linear_tanh",
         returns(selfType, linear)},
        {"quantized::linear_dynamic quantized::linear_relu_dynamic quantized::linear_dynamic_fp16 "
         "quantized::linear_relu_dynamic_fp16",
         returns(kFloat32, linear)},
        {"quantized::conv1d quantized::conv1d_relu quantized::conv1d_dynamic "
         "quantized::conv_transpose1d quantized::conv_transpose1d_dynamic",
         returns(selfType, convolve<1>)},
        {"quantized::conv2d quantized::conv2d_relu quantized::conv2d_dynamic "
         "quantized::conv_transpose2d quantized::conv_transpose2d_dynamic",
         returns(selfType, convolve<2>)},
        {"quantized::conv3d quantized::conv3d_relu quantized::conv3d_dynamic "
         "quantized::conv_transpose3d quantized::conv_transpose3d_dynamic",
         returns(selfType, convolve<3>)},
        {"quantized::embedding_byte", returns(kFloat32, embedding)},
        {"quantized::embedding_bag_byte", returns(kFloat32, embeddingBag)},
    });

}  // namespace
}  // namespace shapeprop::aten
