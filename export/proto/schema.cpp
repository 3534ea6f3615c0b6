// libonnx's own inference, for what the rules leave open.

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>

#include "csrc/shape/symbol_map.h"
#include "export/proto/messages.h"
#include "export/proto/model_file.h"

namespace shapeprop::onnx_side {
namespace {

/// False if the fact is not that of a tensor of known dtype.
bool describeInput(const Fact& fact, bool shapes, onnx::TypeProto& type) {
  if (!fact.isTensor() || onnxCode(fact.tensor().dtype) == 0) return false;
  DeclaredType declared{{}, fact.tensor().dtype, std::nullopt};
  if (shapes && fact.tensor().shape) {
    declared.dims.emplace();
    for (const Expr dim : fact.tensor().dims()) {
      declared.dims->push_back({dim.constant().value_or(-1), {}});
    }
  }
  writeType(declared, type);
  return true;
}

Fact factOf(const onnx::TypeProto& type, bool shapes) {
  const auto declared = readType(type);
  if (!declared || !declared->containers.empty()) return {};
  TensorFact tensor(declared->dtype, std::nullopt);
  if (!shapes || !declared->dims) return tensor;
  tensor.shape.emplace();
  for (const DeclaredDim& dim : *declared->dims) {
    tensor.shape->push_back(dim.size >= 0 ? dim.size : freshSize());
  }
  return tensor;
}

}  // namespace

Facts inferFromSchema(const Model& model, const GraphNode& node, bool shapes) {
  Facts results(node.outputs.size());
  const auto version = static_cast<int>(std::clamp<int64_t>(node.opset, 0, INT32_MAX));
  const onnx::OpSchema* schema =
      onnx::OpSchemaRegistry::Schema(std::string(node.op), version, std::string(node.domain));
  if (schema == nullptr || !schema->has_type_and_shape_inference_function()) return results;

  onnx::NodeProto proto;
  proto.set_op_type(std::string(node.op));
  std::deque<onnx::TypeProto> types;
  std::unordered_map<std::string, onnx::TypeProto*> typeOf;
  for (const ValueId input : node.inputs) {
    proto.add_input(input == kAbsent ? "" : std::to_string(input));
    if (input == kAbsent) continue;
    if (!describeInput(model[input].fact, shapes, types.emplace_back())) return results;
    typeOf[std::to_string(input)] = &types.back();
  }
  for (const ValueId output : node.outputs) {
    proto.add_output(output == kAbsent ? "" : std::to_string(output));
  }
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph != nullptr) return results;
    onnx::AttributeProto& copy = *proto.add_attribute() = *attribute.source;
    copy.set_name(std::string(attribute.name));
  }
  try {
    schema->Verify(proto);
    const onnx::ShapeInferenceOptions options;
    onnx::shape_inference::InferenceContextImpl context(proto, typeOf, {}, {}, options);
    schema->GetTypeAndShapeInferenceFunction()(context);
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = factOf(*context.getOutputType(i), shapes);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the results stay unknown.
  }
  return results;
}

}  // namespace shapeprop::onnx_side
