#pragma once

#include "export/lower/emitter.h"

/// What the nodes that have been emitted tell of a tensor.
namespace shapeprop::onnx_side {

/// The node that computes a tensor, if it has the operator that is asked for.
class Maker {
 public:
  Maker(const Tensor& made, std::string_view op) : made_(made) {
    const GraphNode* node = made ? made.emitter().producer(made) : nullptr;
    if (node != nullptr && node->is(op)) node_ = node;
  }
  explicit operator bool() const { return node_ != nullptr; }
  /// Absent if there is no such node or operand.
  Tensor operator[](size_t position) const {
    return node_ != nullptr && position < node_->inputs.size()
               ? Tensor(made_.emitter(), node_->inputs[position])
               : Tensor();
  }
  const Attribute* attribute(std::string_view name) const { return node_->find(name); }
  /// Whether it joins two tensors along their last axis.
  bool joinsTwo() const {
    return node_ != nullptr && node_->inputs.size() == 2 &&
           attribute("axis")->integer == made_.rank() - 1;
  }

 private:
  Tensor made_;
  const GraphNode* node_ = nullptr;
};

/// Its one element, if that is a constant.
std::optional<double> numberIn(const Tensor& x);

/// Whether the elements of an input, an infinity or a logarithm reach it without passing a learned
/// layer. Only then may they be anything at all.
bool carriesRawValues(const Tensor& x);

/// Within the defaults of the domain.
bool mayBeZero(Expr size);

}  // namespace shapeprop::onnx_side
