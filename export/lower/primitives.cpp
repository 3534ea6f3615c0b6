// The operators of passes/scripts/primitives.cpp.

#include <bit>
#include <numbers>

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

/// Up to here a product with a table of sines is faster than ONNX Runtime's `DFT`.
constexpr int64_t kMaxTabledPoints = 512;
constexpr int64_t kHasDft = 17;

/// The table is computed as the file is loaded or run, since it grows with the square of its size.
Tensors transformByTable(Op op) {
  const Tensor re = op.input("re");
  const Tensor im = op.input("im");
  const Tensor points = op.input("points");
  const Tensor steps = binary(
      "Mod", op.emit.range(re.dim(-1)).unsqueeze({1}) * op.emit.range(op.integer("bins")), points);
  const DType wide = promote(re.dtype(), DType::Float32);
  const Tensor turn = steps.to(wide) * (-2 * std::numbers::pi / points.to(wide));
  const auto times = [&](const Tensor& x, std::string_view wave) {
    return binary("MatMul", x.to(wide), turn.apply(wave));
  };
  if (!im) return {times(re, "Cos"), times(re, "Sin")};
  return {times(re, "Cos") - times(im, "Sin"), times(re, "Sin") + times(im, "Cos")};
}

Results fourier(Op op) {
  const Expr points = op.integer("points");
  const auto fixed = points.constant();
  if (op.emit.opset() < kHasDft || (fixed && *fixed <= kMaxTabledPoints))
    return transformByTable(op);
  // In float32, ONNX Runtime loses digits at any other length.
  const bool isPowerOfTwo = fixed && std::has_single_bit(static_cast<uint64_t>(*fixed));
  const DType dtype = isPowerOfTwo ? promote(op.type(), DType::Float32) : DType::Float64;
  const Dims outer = subDims(op.dims("re"), 0, -1);
  const Expr length = op.dims("re").back();
  Tensors parts;
  for (const Tensor& part : {op.input("re", dtype), op.input("im").to(dtype)}) {
    if (part) parts.push_back(part.reshape({product(outer), length, 1}));
  }
  const Tensor signal = op.emit.op(
      "Pad", {op.emit.concat(parts, 2), op.emit.shape({0, 0, 0, 0, points - length, 0})});
  const Tensor spectrum = signal.apply("DFT").slice(1, 0, op.integer("bins"));
  const auto partOf = [&](int64_t which) {
    return spectrum.gather(2, op.emit.scalar(Expr(which), DType::Int64))
        .reshape(outer + Dims{op.integer("bins")});
  };
  return Tensors{partOf(0), partOf(1)};
}

Lowering quantization(std::string_view type) {
  return [=](Op op) {
    const Tensor scale = op.input("scale");
    const Settings settings =
        scale.rank() == 0 ? Settings() : Settings{{"axis", op.input(0).axis(op.constant("axis"))}};
    return op.emit.op(type, {op.input(0), scale, op.input("zero")}, settings);
  };
}

const Lowerings kPrimitives{
    aten::Operands::Tensors,
    {
        {"shapeprop::fourier", fourier},
        {"shapeprop::integer_matmul",
         [](Op op) {
           return op.emit.op("MatMulInteger", {op.input(0), op.input(1), op.input(2), op.input(3)});
         }},
        {"shapeprop::quantize", quantization("QuantizeLinear")},
        {"shapeprop::dequantize", quantization("DequantizeLinear")},
        {"shapeprop::refuse", [](Op op) -> Results { throw Refusal(op.text(0)); }},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
