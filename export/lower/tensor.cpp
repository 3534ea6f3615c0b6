#include "export/lower/tensor.h"

#include <algorithm>
#include <format>
#include <limits>

#include "csrc/shape/kernels/contents.h"
#include "export/lower/emitter.h"

namespace shapeprop::onnx_side {

const TensorFact& Tensor::fact() const {
  static const TensorFact unknown;
  if (!*this) return unknown;
  const Fact& fact = emitter_->model()[id_].fact;
  return fact.isTensor() ? fact.tensor() : unknown;
}

int64_t Tensor::axis(int64_t position) const {
  return fact().shape ? static_cast<int64_t>(normalizeAxis(position, rank())) : position;
}

Tensor Tensor::apply(std::string_view op) const { return emitter_->op(op, {*this}); }

Tensor Tensor::to(DType target) const {
  if (!*this || dtype() == target) return *this;
  if (target == DType::Unknown) throw Undecidable("a dtype is not known");
  if (onnxCode(target) == 0 || isComplex(target)) {
    throw Refusal(std::format("ONNX cannot compute in {}", torchName(target)));
  }
  return emitter_->op("Cast", {*this}, {{"to", onnxCode(target)}});
}

Tensor Tensor::like(double number) const { return emitter_->constant(number, dtype()); }

Tensor Tensor::shape() const {
  return fact().shape && emitter_->knows(dims()) ? emitter_->shape(dims()) : apply("Shape");
}

Tensor Tensor::reshape(const Dims& target) const {
  Dims latest;
  std::ranges::transform(target, std::back_inserter(latest), &Expr::simplified);
  Draft draft{"Reshape", {*this}, {}, 1, reshaped(fact(), latest)};
  draft.result->layout = {};
  if (const Tensors lean = emitter_->emitLegal(draft); !lean.empty()) return lean.front();
  // Before `allowzero`, a 0 would copy the operand's dim.
  if (emitter_->opset() < 14 && product(latest) == 0)
    return emitter_->full(emitter_->shape(latest), like(0));
  draft.inputs.push_back(emitter_->shape(latest));
  const auto mayBeZero = [](Expr dim) { return !ge(dim, 1).isTrue(); };
  if (std::ranges::any_of(latest, mayBeZero)) draft.settings.emplace_back("allowzero", 1);
  return emitter_->emit(std::move(draft)).front();
}

Tensor Tensor::reshape(const Tensor& target) const {
  return emitter_->op("Reshape", {*this, target}, {{"allowzero", 1}});
}

Tensor Tensor::expand(const Dims& target) const {
  Dims lean = target;
  for (int64_t back = 1; fact().shape && back <= std::min(rank(), std::ssize(lean)); ++back) {
    if (eq(lean.end()[-back], dim(-back)).isTrue()) lean.end()[-back] = 1;
  }
  return emitter_->op("Expand", {*this, emitter_->shape(lean)});
}

Tensor Tensor::unsqueeze(Axes axes) const {
  if (axes.empty()) return *this;
  for (int64_t& each : axes) {
    if (fact().shape) each = static_cast<int64_t>(normalizeAxis(each, rank() + std::ssize(axes)));
  }
  return emitter_->op("Unsqueeze", {*this, emitter_->integers(axes)});
}

Tensor Tensor::squeeze(Axes axes) const {
  if (axes.empty()) return *this;
  for (int64_t& each : axes) each = axis(each);
  return emitter_->op("Squeeze", {*this, emitter_->integers(axes)});
}

Tensor Tensor::permute(Axes order) const {
  for (int64_t& each : order) each = static_cast<int64_t>(normalizeAxis(each, std::ssize(order)));
  if (std::ranges::is_sorted(order)) return *this;
  return emitter_->op("Transpose", {*this}, {{"perm", order}});
}

Tensor Tensor::transpose(int64_t first, int64_t second) const {
  Axes order = allAxes(rank());
  if (order.empty()) return *this;
  std::swap(order[normalizeAxis(first, rank())], order[normalizeAxis(second, rank())]);
  return permute(order);
}

Tensor Tensor::slice(int64_t along, Expr start, std::optional<Expr> end, Expr step) const {
  const Expr last = end.value_or(std::numeric_limits<int64_t>::max());
  return emitter_->op(
      "Slice", {*this, emitter_->size(start), emitter_->size(last), emitter_->size(axis(along)),
                step == 1 ? Tensor() : emitter_->size(step)});
}

Tensor Tensor::gather(int64_t along, const Tensor& indices) const {
  const Tensor wide = indices.dtype() == DType::Int32 ? indices : indices.to(DType::Int64);
  return emitter_->op("Gather", {*this, wide}, {{"axis", axis(along)}});
}

Tensor Tensor::reduce(std::string_view op, Axes axes, bool keepDims) const {
  // A 0-d tensor may be reduced along an axis that it does not have.
  if (fact().shape && rank() == 0) axes.clear();
  for (int64_t& each : axes) each = axis(each);
  const auto apply = [&](const Tensor& x) {
    Tensor along = axes.empty() ? Tensor() : emitter_->integers(axes);
    if (std::ranges::any_of(axes, [](int64_t each) { return each < 0; })) {
      // ONNX Runtime ignores a negative axis of an empty tensor.
      along = binary("Mod", along, x.shape().apply("Shape"));
    }
    return emitter_->op(op, {x, along}, {{"keepdims", keepDims}});
  };
  return axes.size() == 1 ? reduceWith(apply, keepDims) : apply(*this);
}

Tensor Tensor::reduceWith(const std::function<Tensor(const Tensor&)>& reduction,
                          bool keepDims) const {
  if (fact().shape) return reduction(*this);
  const Tensor result = reduction(emitter_->op("Expand", {*this, emitter_->size(1)}));
  if (!keepDims) return result;
  const Tensor rank = shape().apply("Shape");
  return result.reshape(emitter_->op("Slice", {result.shape(), emitter_->size(0), rank}));
}

namespace {

Tensors tensorsOf(const Operand& a, const Operand& b) {
  return {a.tensor ? a.tensor : b.tensor.like(a.number),
          b.tensor ? b.tensor : a.tensor.like(b.number)};
}

}  // namespace

Tensor binary(std::string_view op, const Operand& a, const Operand& b) {
  const Tensors operands = tensorsOf(a, b);
  return operands[0].emitter().op(op, operands);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  const Tensors operands = tensorsOf(a, b);
  return condition.emitter().op("Where", {condition, operands[0], operands[1]});
}

}  // namespace shapeprop::onnx_side
