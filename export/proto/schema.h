#pragma once

#include "export/ir/graph.h"

/// What libonnx's schemas say of the operators.
namespace shapeprop::onnx_side {

/// The types of one operator in one opset. Operands that share a type have one type variable.
class Schema {
 public:
  struct Parameter {
    std::string variable;
    std::set<DType> dtypes = {};
  };

  bool allows(size_t operand, DType dtype) const;
  /// Whether the operand has the type of the first result, or else of the first operand.
  bool isData(size_t operand) const;
  bool sharesType(size_t operand, size_t result) const;

  /// The last of each stands for any further ones.
  std::vector<Parameter> operands;
  std::vector<Parameter> results;
};

/// Null if that opset of the default domain has no such operator.
const Schema* findSchema(std::string_view op, int64_t opset);

/// What is wrong with the node's operands or attributes, if anything.
std::optional<std::string> checkAgainstSchema(const Model& model, const GraphNode& node);

/// What the schema infers of a node's outputs: dtypes, and with `shapes` also ranks and constant
/// dims. Unknown where there is no schema, or it fails.
Facts inferFromSchema(const Model& model, const GraphNode& node, bool shapes);

}  // namespace shapeprop::onnx_side
