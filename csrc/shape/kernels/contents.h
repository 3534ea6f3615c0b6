#pragma once

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/scalar.h"

/// The elements of small tensors, which is how shapes travel through traces and ONNX graphs.
/// Each kernel gives nothing where the elements cannot be followed.
namespace shapeprop {

using Contents = std::optional<Facts>;
using Index = std::vector<int64_t>;

/// A 0-d tensor that holds `number`.
TensorFact scalarTensor(const Fact& number, DType dtype);
/// A 1-D int64 tensor.
TensorFact vectorTensor(const Dims& values);
/// A tensor with `number` in every element.
TensorFact filledTensor(DType dtype, const Dims& shape, const Fact& number);
/// `start, start + step, ...`
TensorFact rangeTensor(DType dtype, Expr start, Expr step, Expr length);

/// The integers that a tensor of constant size holds; a fresh symbol for each that is unknown.
/// Throws `Undecidable` if the size is not constant.
Dims integersOf(const TensorFact& tensor);
/// The only element of a tensor, or Unknown.
Fact soleElement(const TensorFact& tensor);

/// Calls `element` at each index of `shape`, if that is constant and small.
Contents tabulate(const Dims& shape, const std::function<Fact(const Index&)>& element);
/// The element that broadcasting puts at `index`, or Unknown.
Fact elementAt(const TensorFact& tensor, const Index& index);

/// The same elements in another shape, in the same order.
TensorFact reshaped(const TensorFact& tensor, std::optional<Dims> shape);
TensorFact permuted(const TensorFact& tensor, const Axes& order);
/// The caller demands that the tensor broadcasts to `shape`.
TensorFact expanded(const TensorFact& tensor, const Dims& shape);
TensorFact converted(const TensorFact& tensor, DType dtype);
/// `length` elements along `axis`, from `start` on, `step` apart.
TensorFact sliced(const TensorFact& tensor, int64_t axis, Expr start, Expr length, Expr step);
/// `numpy.take`: the dims of `indices` replace `axis`.
TensorFact gathered(const TensorFact& tensor, int64_t axis, const TensorFact& indices);

Contents concatContents(const std::vector<TensorFact>& parts, int64_t axis, const Dims& shape);
/// Folds all the elements into one.
Fact reduceContents(BinaryOp op, const TensorFact& tensor, DType dtype);

/// Sets the contents and extremes of `result`, whose shape is set, computing in `dtype`.
void computeElements(BinaryOp op, const TensorFact& a, const TensorFact& b, DType dtype,
                     TensorFact& result);
void computeElements(UnaryOp op, const TensorFact& a, TensorFact& result);

}  // namespace shapeprop
