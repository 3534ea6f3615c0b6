// Operators that an older opset lacks, from those that it has.

#include "csrc/shape/kernels/contents.h"
#include "export/legalize/legalize.h"

namespace shapeprop::onnx_side {
namespace {

Tensor fromFront(const Tensor& index, Expr size) {
  return where(index < 0, index + index.emitter().scalar(size, index.dtype()), index);
}

Substitute orEqual(Emitter& /*emit*/, Draft& draft) {
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  const bool isLess = draft.op == "LessOrEqual";
  if (!isFloating(a.dtype())) return Tensors{~(isLess ? a > b : a < b)};
  return Tensors{(isLess ? a < b : a > b) | equal(a, b)};
}

Substitute range(Emitter& emit, Draft& draft) {
  const Tensor& start = draft.inputs[0];
  const Tensor& step = draft.inputs[2];
  const Tensor span = (draft.inputs[1] - start).to(DType::Float32) / step.to(DType::Float32);
  const Tensor count = binary("Max", span.apply("Ceil"), 0).to(DType::Int64).reshape(Dims{1});
  const Tensor positions = emit.full(count, emit.constant(1, DType::Int64)).apply("NonZero");
  return Tensors{positions.squeeze({0}).to(start.dtype()) * step + start};
}

Substitute remainder(Emitter& /*emit*/, Draft& draft) {
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  if (isFloating(a.dtype())) needs(10, draft);
  const Tensor rest = a - a / b * b;
  if (settingOf<int64_t>(draft, "fmod", 0) != 0) return Tensors{rest};
  return Tensors{where(~equal(rest, 0) & binary("Xor", rest < 0, b < 0), rest + b, rest)};
}

Substitute layerNormalization(Emitter& /*emit*/, Draft& draft) {
  const Tensor& given = draft.inputs[0];
  const Tensor x = bitWidth(given.dtype()) < 32 ? given.to(DType::Float32) : given;
  Axes axes;
  for (int64_t axis = settingOf<int64_t>(draft, "axis", -1); axis < 0; ++axis) axes.push_back(axis);
  const Tensor centred = x - x.reduce("ReduceMean", axes, true);
  const Tensor variance = binary("Pow", centred, 2).reduce("ReduceMean", axes, true);
  const Tensor deviation = (variance + settingOf(draft, "epsilon", 1e-5)).apply("Sqrt");
  const Tensor scaled = (centred / deviation).to(given.dtype()) * draft.inputs[1];
  return Tensors{operandOf(draft, 2) ? scaled + draft.inputs[2] : scaled};
}

Substitute triangle(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const Tensor diagonal = emit.range(x.dim(-2)).unsqueeze({1}) + draft.inputs[1];
  const Tensor columns = emit.range(x.dim(-1));
  const bool isUpper = settingOf<int64_t>(draft, "upper", 1) != 0;
  return Tensors{where(isUpper ? columns < diagonal : columns > diagonal, 0, x)};
}

Substitute dropout(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const Tensor kept = 1 - draft.inputs[1];
  const Tensor chance = emit.full(x.shape(), kept.like(0)).apply("RandomUniformLike");
  return Tensors{x * where(chance < kept, 1 / kept, 0).to(x.dtype())};
}

Substitute quantization(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  if (emit.opset() >= 10 && draft.inputs[1].rank() == 0) return {};
  const auto along = [&](const Tensor& each) {
    if (each.rank() == 0) return each.to(DType::Float32);
    return each.to(DType::Float32)
        .reshape(
            withDim(Dims(x.dims().size(), 1), settingOf<int64_t>(draft, "axis", 1), each.dim(0)));
  };
  const Tensor scale = along(draft.inputs[1]);
  const Tensor zero = along(draft.inputs[2]);
  if (draft.op == "DequantizeLinear") return Tensors{(x.to(DType::Float32) - zero) * scale};
  const double least = isUnsigned(draft.inputs[2].dtype()) ? 0 : -128;
  const Tensor levels =
      emit.op("Clip", {(x / scale).apply("Round") + zero, x.like(least), x.like(least + 255)});
  return Tensors{levels.to(draft.inputs[2].dtype())};
}

Substitute gatherByTuples(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const int64_t count = draft.inputs[1].dim(-1).value();
  Tensor position = emit.constant(0, DType::Int64);
  for (int64_t axis = 0; axis < count; ++axis) {
    const Tensor index = draft.inputs[1].gather(-1, emit.scalar(Expr(axis), DType::Int64));
    position = position * emit.scalar(x.dim(axis), DType::Int64) + fromFront(index, x.dim(axis));
  }
  return Tensors{x.reshape(Dims{product(subDims(x.dims(), 0, count))} + subDims(x.dims(), count))
                     .gather(0, position)};
}

Substitute gatherElements(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const Tensor& index = draft.inputs[1];
  Tensor position = emit.constant(0, DType::Int64);
  for (const int64_t axis : allAxes(x.rank())) {
    const Tensor own = axis == settingOf<int64_t>(draft, "axis", 0)
                           ? index.to(DType::Int64)
                           : emit.range(index.dim(axis))
                                 .reshape(withDim(Dims(x.dims().size(), 1), axis, index.dim(axis)));
    position = position * emit.scalar(x.dim(axis), DType::Int64) + own;
  }
  return Tensors{x.reshape({product(x.dims())}).gather(0, position)};
}

/// Its cost grows with the square of the length.
Substitute cumulativeSum(Emitter& emit, Draft& draft) {
  const Tensor x =
      draft.inputs[0].transpose(soleElement(draft.inputs[1].fact()).integer().value(), -1);
  const Tensor places = emit.range(x.dim(-1));
  const Tensor terms = where(places > places.unsqueeze({1}), 0, x.unsqueeze({-2}));
  return Tensors{terms.reduce("ReduceSum", {-1}, false)
                     .transpose(soleElement(draft.inputs[1].fact()).integer().value(), -1)};
}

Substitute round(Emitter& /*emit*/, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const Tensor below = x.apply("Floor");
  const Tensor isOdd = (below * 0.5).apply("Floor") * 2 < below;
  return Tensors{where((x - below > 0.5) | (isOdd & ~(x - below < 0.5)), below + 1, below)};
}

const Adapters kMissingOperators{
    {"LessOrEqual GreaterOrEqual", 12, orEqual},
    {"Range", 11, range},
    {"Mod", 10, remainder},
    {"LayerNormalization", 17, layerNormalization},
    {"Trilu", 14, triangle},
    {"Dropout", 12, dropout},
    {"QuantizeLinear DequantizeLinear", 13, quantization},
    {"GatherND", 11, gatherByTuples},
    {"GatherElements", 11, gatherElements},
    {"CumSum", 11, cumulativeSum},
    {"Round", 11, round},
    {"Einsum", 12,
     [](Emitter&, Draft& draft) -> Substitute {
       return Tensors{
           multiplyOut(settingOf<std::string_view>(draft, "equation", ""), draft.inputs)};
     }},
    {"HardSwish", 14,
     [](Emitter& emit, Draft& draft) -> Substitute {
       return Tensors{draft.inputs[0] * emit.op("HardSigmoid", draft.inputs, {{"alpha", 1.0 / 6}})};
     }},
    {"Mish", 18,
     [](Emitter&, Draft& draft) -> Substitute {
       return Tensors{draft.inputs[0] * draft.inputs[0].apply("Softplus").apply("Tanh")};
     }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
