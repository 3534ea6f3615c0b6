#include "export/driver/evaluation.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/where.h>

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/scalar.h"

namespace shapeprop {
namespace {

using namespace onnx_side;
using Operands = const std::vector<at::Tensor>&;

Axes integersOf(const at::Tensor& vector) {
  const at::Tensor packed = vector.contiguous();
  return {packed.const_data_ptr<int64_t>(), packed.const_data_ptr<int64_t>() + packed.numel()};
}

at::Tensor slice(Operands x) {
  at::Tensor result = x[0];
  for (int64_t i = 0; i < x[1].numel(); ++i) {
    const auto at = [&](size_t operand, int64_t otherwise) {
      return operand < x.size() && x[operand].defined() ? x[operand][i].item<int64_t>() : otherwise;
    };
    result = result.slice(at(3, i), at(1, 0), at(2, 0), at(4, 1));
  }
  return result;
}

bool slicesForwards(const Model& model, const GraphNode& node) {
  if (node.inputs.size() < 5) return node.inputs.size() >= 3;
  const auto& steps = model[node.inputs[4]].fact.tensor().contents;
  return steps && std::ranges::all_of(
                      *steps, [](const Fact& step) { return gt(step.integer(), 0).isTrue(); });
}

/// Those that need no attribute, and whose float results round as a runtime's do.
const std::unordered_map<std::string_view, Evaluation> kPlain{
    {"Add", [](Operands x) { return x[0] + x[1]; }},
    {"Sub", [](Operands x) { return x[0] - x[1]; }},
    {"Mul", [](Operands x) { return x[0] * x[1]; }},
    {"Div",
     [](Operands x) { return x[0].is_floating_point() ? x[0] / x[1] : x[0].div(x[1], "trunc"); }},
    {"Neg", [](Operands x) { return x[0].neg(); }},
    {"Sqrt", [](Operands x) { return x[0].sqrt(); }},
    {"Exp", [](Operands x) { return x[0].exp(); }},
    {"Sigmoid", [](Operands x) { return x[0].sigmoid(); }},
    {"Tanh", [](Operands x) { return x[0].tanh(); }},
    {"Where", [](Operands x) { return at::where(x[0], x[1], x[2]); }},
    {"Cast", [](Operands x) { return x[0]; }}};

Evaluation untyped(const Model& model, const GraphNode& node, const Axes& dims) {
  if (const auto found = kPlain.find(node.op); found != kPlain.end()) return found->second;
  if (node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze") || node.is("Flatten")) {
    return [=](Operands x) { return x[0].reshape(dims); };
  }
  if (node.is("Expand")) return [=](Operands x) { return x[0].expand(dims); };
  if (node.is("ConstantOfShape")) {
    return [=, value = tensorOf(node.find("value")->value.tensor())](Operands) {
      return value.reshape({}).expand(dims);
    };
  }
  if (node.is("Transpose")) {
    const auto order = node.find("perm")->integers;
    return [order = Axes(order.begin(), order.end())](Operands x) { return x[0].permute(order); };
  }
  if (node.is("Slice") && slicesForwards(model, node)) return slice;
  if (node.is("ReduceL2") && node.inputs.size() == 2) {
    return [=](Operands x) { return x[0].norm(2, integersOf(x[1])).reshape(dims); };
  }
  const int64_t axis = node.find("axis") != nullptr ? node.find("axis")->integer : 0;
  if (node.is("Concat")) return [=](Operands x) { return at::cat(x, axis); };
  if (!node.is("Gather")) return {};
  return [=](Operands x) {
    const at::Tensor indices = x[1].flatten();
    return x[0]
        .index_select(axis, at::where(indices.lt(0), indices + x[0].size(axis), indices))
        .reshape(dims);
  };
}

}  // namespace

at::Tensor tensorOf(const TensorFact& constant) {
  at::Tensor tensor =
      at::empty(constantsOf(constant.dims()).value(), static_cast<at::ScalarType>(constant.dtype));
  for (int64_t i = 0; const Fact& element : constant.contents.value()) {
    const Fact number = element.is(Fact::Kind::Bool) ? convert(element, DType::Int64) : element;
    tensor.view(-1)[i++].fill_(number.is(Fact::Kind::Float)
                                   ? at::Scalar(number.real().constant().value())
                                   : at::Scalar(number.integer().constant().value()));
  }
  return tensor;
}

Evaluation evaluationOf(const Model& model, const GraphNode& node) {
  const Fact& result = model[node.outputs.at(0)].fact;
  if (!node.domain.empty() || node.outputs.size() > 1 || !result.isTensor() ||
      !result.tensor().shape)
    return {};
  const auto dims = constantsOf(result.tensor().dims());
  const Evaluation evaluate = dims ? untyped(model, node, *dims) : Evaluation();
  if (!evaluate) return {};
  return [=, dtype = static_cast<at::ScalarType>(result.tensor().dtype)](Operands x) {
    return evaluate(x).to(dtype);
  };
}

}  // namespace shapeprop
