#pragma once

#include "csrc/shape/kernels/axes.h"
#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

class Emitter;

/// A value of the graph that is being emitted: a tensor, a sequence of them, or an absent operand.
/// Its methods and operators emit nodes. They promote no types: a number takes the tensor's.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Emitter& emitter, ValueId id) : emitter_(&emitter), id_(id) {}

  explicit operator bool() const { return id_ != kAbsent; }
  ValueId id() const { return id_; }
  Emitter& emitter() const { return *emitter_; }

  /// Nothing is known of a value that is no tensor.
  const TensorFact& fact() const;
  DType dtype() const { return fact().dtype; }
  // These throw `Undecidable` if the rank is unknown.
  const Dims& dims() const { return fact().dims(); }
  int64_t rank() const { return fact().rank(); }
  Expr dim(int64_t axis) const { return fact().dim(axis); }
  /// Counted from the front if the rank is known, since runtimes and old opsets mishandle others.
  int64_t axis(int64_t position) const;

  /// An operator that takes this tensor alone.
  Tensor apply(std::string_view op) const;
  Tensor to(DType dtype) const;
  /// A 0-d tensor of this one's dtype.
  Tensor like(double number) const;
  /// Its dims at run time, whatever its rank.
  Tensor shape() const;

  Tensor reshape(const Dims& target) const;
  Tensor reshape(const Tensor& target) const;
  Tensor expand(const Dims& target) const;
  /// `axes` are positions in the result.
  Tensor unsqueeze(Axes axes) const;
  Tensor squeeze(Axes axes) const;
  Tensor permute(Axes order) const;
  Tensor transpose(int64_t first, int64_t second) const;
  /// As Python slices, to the end if there is none.
  Tensor slice(int64_t along, Expr start, std::optional<Expr> end = {}, Expr step = 1) const;
  Tensor gather(int64_t along, const Tensor& indices) const;
  /// By `ReduceSum` or the like. No axes mean all.
  Tensor reduce(std::string_view op, Axes axes, bool keepDims) const;
  /// Applies a `reduction` along one axis, also to a tensor of open rank that turns out to be 0-d.
  Tensor reduceWith(const std::function<Tensor(const Tensor&)>& reduction, bool keepDims) const;

 private:
  Emitter* emitter_ = nullptr;
  ValueId id_ = kAbsent;
};

using Tensors = std::vector<Tensor>;

/// An operand of the operators below.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Tensor& tensor) : tensor(tensor) {}
  Operand(double number) : number(number) {}
  // NOLINTEND(google-explicit-constructor)

  Tensor tensor;
  double number = 0;
};

/// At least one operand is a tensor.
Tensor binary(std::string_view op, const Operand& a, const Operand& b);
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

inline Tensor operator+(const Operand& a, const Operand& b) { return binary("Add", a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return binary("Sub", a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return binary("Mul", a, b); }
/// Truncates integers.
inline Tensor operator/(const Operand& a, const Operand& b) { return binary("Div", a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return binary("Less", a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return binary("Greater", a, b); }
inline Tensor operator&(const Tensor& a, const Tensor& b) { return binary("And", a, b); }
inline Tensor operator|(const Tensor& a, const Tensor& b) { return binary("Or", a, b); }
inline Tensor operator~(const Tensor& a) { return a.apply("Not"); }
inline Tensor equal(const Operand& a, const Operand& b) { return binary("Equal", a, b); }

}  // namespace shapeprop::onnx_side
