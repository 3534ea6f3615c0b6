#pragma once

#include <deque>

#include "csrc/shape/kernels/axes.h"
#include "export/ir/attributes.h"
#include "export/lower/tensor.h"
#include "export/simplify/sizes.h"

namespace shapeprop::onnx_side {

/// Thrown by a lowering that cannot express its operator. The text is the reason, and then the
/// cure.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An ONNX node that is yet to be made.
struct Draft {
  std::string_view op;
  Tensors inputs;
  Settings settings = {};
  size_t resultCount = 1;
  /// The fact of its first result, where the caller knows it better than the operator's rule.
  std::optional<TensorFact> result = {};
};

/// What lowerings write to. It computes nothing twice, and leaves out what the facts show to do
/// nothing. An integer stays an `Expr` until a node needs it.
class Emitter {
 public:
  /// The opset that lowerings are written for. The legalizer adapts them to the model's.
  static constexpr int64_t kOpset = 18;

  /// Fills the main graph of `model`, which must have its opset and no graph yet.
  explicit Emitter(Model& model);

  Model& model() const { return model_; }
  int64_t opset() const { return model_.opset; }
  /// The source of the nodes that are emitted from now on.
  void setOrigin(const Origin* origin) { origin_ = origin; }

  Tensor input(std::string_view name, const TensorFact& fact);
  Tensor weight(std::string_view name, const TensorFact& fact, std::shared_ptr<const Weight> data);
  /// Ends the main graph, and returns its outputs, each of which has a node of its own.
  Tensors finish(const Tensors& outputs);

  Tensor op(std::string_view type, Tensors inputs, Settings settings = {});
  Tensors emit(Draft draft);
  /// The same, for the legalizer: the node must be valid in the model's opset as it stands.
  Tensors emitLegal(const Draft& draft);
  /// A node of another domain. Nothing is known of its results but the draft's `result`.
  Tensors emitCustom(std::string_view domain, int64_t version, const Draft& draft);
  /// splice.cpp: copies the graph of another model, which must outlive this one.
  Tensors splice(const Model& fragment, const Tensors& inputs);
  /// The node in reach that computes the tensor, or null.
  const GraphNode* producer(const Tensor& tensor) const {
    return scopes_.back().block.producer(tensor.id());
  }

  /// A 0-d tensor.
  Tensor constant(double number, DType dtype);
  /// The same of a number that is constant, or an integer that the emitter `knows`.
  Tensor scalar(const Fact& number, DType dtype);
  /// A tensor whose dims and contents are all constants.
  Tensor constant(const TensorFact& tensor);
  Tensor floats(const std::vector<double>& values, DType dtype = DType::Float32);
  /// A 1-D int64 tensor. Throws `Undecidable` unless the emitter `knows` each element.
  Tensor shape(const Dims& values);
  Tensor integers(const Axes& values) { return shape({values.begin(), values.end()}); }
  Tensor size(Expr value) { return shape({value}); }
  /// `number`, which is 0-d, in every element. `dims` is a 1-D tensor.
  Tensor full(const Tensor& dims, const Tensor& number);
  /// 0, 1, ..., count - 1
  Tensor range(Expr count);
  Tensor concat(const Tensors& parts, int64_t axis);

  /// Whether the sizes and numbers in scope determine it.
  bool knows(Expr value) const;
  bool knows(const Dims& values) const;
  /// Says that a tensor has these dims, or that its one element is this integer.
  void learnDims(const Tensor& tensor, const Dims& dims);
  void learnInteger(const Tensor& tensor, Expr value);
  /// A value with this fact that nothing computes, so that lowering can go on after a refusal.
  Tensor placeholder(const Fact& fact);

  /// `holds` is what the condition is known to mean.
  Tensors branch(const Tensor& condition, const Cond& holds,
                 const std::function<Tensors()>& whenTrue,
                 const std::function<Tensors()>& whenFalse, const Facts& results);
  /// `body` takes the index and the `variables`, and gives the next condition and their next
  /// values.
  Tensors loop(const Tensor& trips, const Tensor& condition, const Tensors& first,
               const Facts& variables, const std::function<Tensors(const Tensors&)>& body,
               const Facts& results);

 private:
  class Splicer;

  struct Scope {
    Scope(Model& model, Graph& graph, const Scope* outer);

    Graph& graph;
    Block block;
    SizeBuilder sizes;
  };

  Scope& scope() { return scopes_.back(); }
  ValueId newValue(Fact fact);
  GraphNode nodeOf(const Draft& draft);
  Tensors place(GraphNode node);
  /// Gives the results the facts that the operator's rule, or else its schema, infers.
  void infer(const GraphNode& node);
  Tensors placeWithSubgraphs(const Draft& draft, const Facts& results);
  void open();
  Graph& close(const Tensors& outputs);
  Graph& side(const Cond& holds, const std::function<Tensors()>& body);

  Model& model_;
  std::deque<Scope> scopes_;
  const Origin* origin_ = nullptr;
};

}  // namespace shapeprop::onnx_side
