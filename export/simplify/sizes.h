#pragma once

#include "csrc/expr/lowering.h"
#include "export/simplify/block.h"

namespace shapeprop::onnx_side {

/// Computes expressions at run time, each once, as int64 vectors of one element.
class SizeBuilder {
 public:
  SizeBuilder(Block& block, const SizeBuilder* outer) : block_(block), outer_(outer) {}

  /// Lets the dims of a tensor be read, where no earlier offer has them.
  void offerDims(ValueId tensor);
  /// The same for a tensor that nothing else needs: only for dims that cannot be had otherwise.
  void offerDimsReluctantly(ValueId tensor);
  /// The same in place of any earlier such offer. The tensor that was made last is the likeliest to
  /// be at hand, and reading an older one would keep a runtime from fusing it away.
  void offerLatest(ValueId tensor, const Dims& dims);
  /// Lets the element of an int64 scalar be read.
  void offerElement(ValueId tensor);
  void offerElement(ValueId tensor, Expr element) { offer(element, {tensor, std::nullopt}); }
  bool canCompute(Expr expr) const;

  /// A value that holds the elements of `tensor`, if they can all be computed.
  std::optional<ValueId> build(const TensorFact& tensor);

  // For `lower`.
  using Value = ValueId;
  ValueId constant(int64_t value);
  ValueId symbol(Expr symbol);
  ValueId operand(Expr expr);
  ValueId apply(Arithmetic operation, ValueId a, ValueId b);

 private:
  struct Source {
    ValueId tensor;
    /// Empty for the element of a scalar.
    std::optional<int64_t> axis;
    bool isProvisional = false;
  };

  void offer(Expr expr, Source source);
  const Source* sourceOf(Expr expr) const;
  ValueId read(const Source& source);
  ValueId shapeOf(ValueId tensor);
  ValueId vector(const Dims& values);
  ValueId binary(std::string_view op, ValueId a, ValueId b);
  ValueId less(ValueId a, ValueId b);
  ValueId floorDivide(ValueId a, ValueId b);
  int64_t opset() const { return block_.model().opset; }

  Block& block_;
  const SizeBuilder* outer_;
  std::unordered_map<Expr, Source> sources_;
  std::unordered_map<Expr, ValueId> computed_;
};

}  // namespace shapeprop::onnx_side
