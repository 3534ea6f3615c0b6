// Operators that make a tensor from sizes and numbers.

#include "csrc/shape/scalar.h"
#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

Tensor shapeOfResult(Op op) {
  if (const auto dims = op.resultDims()) return op.emit.shape(*dims);
  return op.takes("size") ? op.input("size") : op.input(0).shape();
}

Tensor filled(Op op, const Tensor& number) {
  const Tensor value = number.reshape(Dims());
  return op.resultDims() == Dims() ? value : op.emit.full(shapeOfResult(op), value);
}

Lowering filledWith(double number) {
  return [=](Op op) { return filled(op, op.emit.constant(number, op.type())); };
}

/// Of integers. The JIT half counts the steps of any other range in double.
Results arange(Op op) {
  const auto bound = [&](const char* name, double otherwise) {
    if (!op.takes(name)) return op.emit.constant(otherwise, DType::Int64);
    if (!op[name].is(Fact::Kind::Int) && !wholeNumber(op[name]))
      throw Undecidable("a bound is not known to be whole");
    return op.input(name, DType::Int64);
  };
  return op.emit.op("Range", {bound("start", 0), bound("end", 0), bound("step", 1)});
}

bool hasFloatBounds(const aten::Call& call) {
  const auto isInteger = [&](const char* name) {
    return !call.takes(name) || call[name].is(Fact::Kind::Int);
  };
  return !isInteger("start") || !isInteger("end") || !isInteger("step");
}

Results eye(Op op) {
  const Dims dims = op.resultDims().value();
  return equal(op.emit.range(dims[0]).unsqueeze({1}), op.emit.range(dims[1]));
}

Tensor randomNumbers(Op op, std::string_view distribution) {
  const DType dtype = op.type() == DType::Float64 ? DType::Float64 : DType::Float32;
  return op.emit.full(shapeOfResult(op), op.emit.constant(0, dtype)).apply(distribution);
}

Results bernoulli(Op op) {
  const Tensor uniform = randomNumbers(op, "RandomUniformLike");
  return uniform < op.input(op.takes("p") ? aten::Argument("p") : 0, uniform.dtype());
}

const Lowerings kFactories{
    aten::Operands::Tensors,
    {
        {"zeros zeros_like new_zeros zero empty empty_like new_empty", filledWith(0)},
        {"ones ones_like new_ones", filledWith(1)},
        {"full full_like new_full", [](Op op) { return filled(op, op.promoted("fill_value")); }},
        {"fill", [](Op op) { return filled(op, op.promoted(1)); }},
        {"scalar_tensor tensor as_tensor prim::NumToTensor", [](Op op) { return op.promoted(0); }},
        {"_shape_as_tensor", [](Op op) { return op.input(0).shape(); }},
        {"arange", arange, hasFloatBounds},
        {"eye", eye},
        {"rand rand_like", [](Op op) { return randomNumbers(op, "RandomUniformLike"); }},
        {"randn randn_like", [](Op op) { return randomNumbers(op, "RandomNormalLike"); }},
        {"bernoulli", bernoulli},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
