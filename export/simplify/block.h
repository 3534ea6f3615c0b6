#pragma once

#include <unordered_map>

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// The new nodes of one graph. It computes nothing twice that it, or a block around it, has.
class Block {
 public:
  Block(Model& model, const Block* outer) : model_(model), outer_(outer) {}

  Model& model() const { return model_; }
  /// A tensor of which nothing is known, if the value is no tensor or is absent.
  const TensorFact& tensor(ValueId id) const;

  /// Appends the node.
  void keep(GraphNode node);
  /// Appends the node unless an equal one is in reach. Returns the outputs of the one that stays.
  ValueIds share(GraphNode node);
  /// The result of a new or shared node of the default domain.
  ValueId emit(std::string_view op, ValueIds inputs, Fact result,
               std::initializer_list<Attribute> attributes = {});
  /// The same, but always new.
  ValueId copy(ValueId id, Fact fact);
  /// `tensor` must be `isConstant`.
  ValueId constant(const TensorFact& tensor);

  /// A value in reach that holds exactly these elements.
  std::optional<ValueId> holderOf(const TensorFact& tensor) const;
  /// Offers a value to `holderOf`, if its elements are known.
  void noteContents(ValueId id);

  /// The node in reach that computes `id`, or null.
  const GraphNode* producer(ValueId id) const;
  bool computes(ValueId id) const { return producers_.contains(id); }

  std::vector<GraphNode> takeNodes();

 private:
  GraphNode newNode(std::string_view op, ValueIds inputs, Fact result);

  Model& model_;
  const Block* outer_;
  std::deque<GraphNode> nodes_;
  std::unordered_map<ValueId, const GraphNode*> producers_;
  std::unordered_map<std::string, const GraphNode*> byComputation_;
  std::unordered_map<std::string, ValueId> byContents_;
};

/// Equal for nodes that compute the same. Nothing if two runs of the node may differ, or if that
/// cannot be told.
std::optional<std::string> computationKey(const Model& model, const GraphNode& node);

/// Whether its dims and elements are all constants, of a dtype that can be written.
bool isConstant(const TensorFact& tensor);
/// The elements of an int64 tensor of constant shape, simplified, if all are known.
std::optional<Dims> knownIntegers(const TensorFact& tensor);

Attribute integerAttribute(std::string_view name, int64_t value);

}  // namespace shapeprop::onnx_side
