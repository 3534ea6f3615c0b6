#pragma once

#include "export/lower/emitter.h"
#include "passes/rules/call.h"

namespace shapeprop::onnx_side {

/// What stands for a value of the flat graph. A number that its fact determines has no tensor, and
/// a list has either its members or a tensor: a sequence, or a vector of its numbers.
struct Lowered {
  // NOLINTBEGIN(google-explicit-constructor): lowerings return these directly.
  Lowered(const Tensor& tensor = {}) : tensor(tensor) {}
  // NOLINTEND(google-explicit-constructor)
  static Lowered list(const Tensors& members);

  /// A tensor, a number as a 0-d tensor, or a list as a sequence or a vector. Absent for None.
  Tensor materialize(Emitter& emit) const;

  Fact fact;
  Tensor tensor;
  std::optional<std::vector<Lowered>> members;
};

/// One for each result of an operator. One that is not used may be left out.
struct Results : std::vector<Lowered> {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(const Tensor& only) : vector{only} {}
  Results(const Lowered& only) : vector{only} {}
  Results(const Tensors& each) : vector(each.begin(), each.end()) {}
  // NOLINTEND(google-explicit-constructor)
};

/// One use of an operator, as its lowering sees it: the facts that its shape rule saw, and the
/// values.
class Operation : public aten::Call {
 public:
  using Argument = aten::Argument;

  Operation(Emitter& emit, const aten::Call& call, std::span<const Lowered* const> operands,
            Facts results, std::vector<bool> used)
      : Call(call),
        emit(emit),
        operands_(operands),
        results_(std::move(results)),
        used_(std::move(used)) {}

  /// Absent if the argument is None, or if this overload has none of that name.
  Tensor input(Argument argument) const { return operand(argument).materialize(emit); }
  Tensor input(Argument argument, DType dtype) const;
  /// The same in the dtype of the result.
  Tensor promoted(Argument argument) const { return input(argument, type()); }
  /// The members of a list of known length.
  Tensors inputs(Argument argument) const;
  const Lowered& operand(Argument argument) const;
  /// A number that must be a constant, as an attribute is.
  double number(Argument argument) const;
  /// Whether a number is this constant, or is left out.
  bool isDefault(Argument argument, double value) const;
  /// An `int[]` of constants with one for each of `count` axes, or with one for them all.
  Axes perAxis(Argument argument, int64_t count) const;

  const Fact& result(size_t position = 0) const { return results_.at(position); }
  /// The proved dtype of a result, to which it is cast if the lowering gives another.
  DType type(size_t position = 0) const;
  /// The proved dims of the first result, if they can be computed here.
  std::optional<Dims> resultDims() const;
  bool isUsed(size_t position) const { return used_.at(position); }

  Emitter& emit;

 private:
  std::span<const Lowered* const> operands_;
  Facts results_;
  std::vector<bool> used_;
};

/// The dtype of a tensor, of a number in TorchScript, or of the members of a list.
DType dtypeOf(const Fact& fact);

}  // namespace shapeprop::onnx_side
