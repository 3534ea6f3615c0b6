// Operators that make a tensor from numbers and shapes.

#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/slice.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Fact constant(const Call& call) {
  if (call.has("value")) return call.attribute("value").value;
  if (call.has("sparse_value")) return call.attribute("sparse_value").value;
  if (call.has("value_int")) return scalarTensor(Expr(call.number("value_int")), DType::Int64);
  if (call.has("value_ints")) return vectorTensor(call.integers("value_ints", 0).value());
  if (call.has("value_float")) {
    return scalarTensor(Real(call.attribute("value_float").real), DType::Float32);
  }
  if (call.has("value_floats")) {
    const auto values = call.attribute("value_floats").reals;
    TensorFact result(DType::Float32, Dims{std::ssize(values)});
    result.contents = tabulate(
        result.dims(), [&](const Index& at) { return Real(values[static_cast<size_t>(at[0])]); });
    return result;
  }
  if (call.has("value_string")) return TensorFact(DType::String, Dims());
  demand(call.has("value_strings"), "it has no value");
  return TensorFact(DType::String, Dims{std::ssize(call.attribute("value_strings").texts)});
}

Fact constantOfShape(const Call& call) {
  const Dims shape = asSizes(call.integers(0));
  if (!call.has("value")) return filledTensor(DType::Float32, shape, Real(0));
  const TensorFact& value = call.attribute("value").value.tensor();
  return filledTensor(value.dtype, shape, soleElement(value));
}

Fact shape(const Call& call) {
  if (!call.tensor(0).shape) return TensorFact(DType::Int64, freshSizes(1));
  const Dims& dims = call.dims(0);
  return vectorTensor(subDims(dims, call.number("start", 0), call.number("end", std::ssize(dims))));
}

Fact size(const Call& call) {
  return scalarTensor(call.tensor(0).shape ? product(call.dims(0)) : freshSize(), DType::Int64);
}

Expr floatRangeLength(const Call& call) {
  const auto operand = [&](size_t input) {
    const Fact element = soleElement(call.tensor(input));
    return element.is(Fact::Kind::Float) ? element.real() : Real();
  };
  const auto length = [&](DType subtractIn, DType divideIn) {
    const Real span = Real::add(operand(1), -operand(0), subtractIn);
    return Real::divide(span, operand(2), divideIn).rounded(Rounding::Ceil);
  };
  // Runtimes differ in the precision that they use.
  const DType own = call.dtype(0);
  const auto count = length(own, own);
  const bool agreed = count && count == length(own, DType::Float64) &&
                      count == length(DType::Float64, DType::Float64);
  return agreed ? max(*count, 0) : freshSize();
}

Fact range(const Call& call) {
  if (!isInteger(call.dtype(0))) return call.shaped(Dims{floatRangeLength(call)});
  const Expr start = call.integer(0);
  const Expr step = call.integer(2);
  return rangeTensor(call.dtype(0), start, step, rangeLength(start, call.integer(1), step));
}

Fact random(const Call& call) {
  const Axes shape = call.numbers("shape");
  return TensorFact(call.dtype("dtype", DType::Float32), asSizes({shape.begin(), shape.end()}));
}

Fact oneHot(const Call& call) {
  const int64_t axis = call.number("axis", -1);
  const Dims dims = withDim(unsqueeze(call.dims(0), {axis}), axis, call.integer(1));
  return TensorFact(call.dtype(2), asSizes(dims));
}

Fact multinomial(const Call& call) {
  return TensorFact(call.dtype("dtype", DType::Int32),
                    asSizes({call.dims(0, 2)[0], call.number("sample_size", 1)}));
}

const Rules factoriesRules{
    {"Constant", constant}, {"ConstantOfShape", constantOfShape},
    {"Shape", shape},       {"Size", size},
    {"Range", range},       {"RandomNormal RandomUniform", random},
    {"OneHot", oneHot},     {"Multinomial", multinomial},
};

}  // namespace
}  // namespace shapeprop::onnx_side
