#include "export/proto/schema.h"

#include <onnx/checker.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <format>
#include <mutex>

#include "csrc/shape/symbol_map.h"
#include "export/proto/messages.h"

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

const onnx::OpSchema* onnxSchema(std::string_view op, int64_t opset, std::string_view domain) {
  const auto version = static_cast<int>(std::clamp<int64_t>(opset, 0, INT32_MAX));
  return onnx::OpSchemaRegistry::Schema(std::string(op), version, std::string(domain));
}

/// Its values go by their numbers.
onnx::NodeProto protoOf(const GraphNode& node) {
  onnx::NodeProto proto;
  proto.set_op_type(std::string(node.op));
  for (const ValueId id : node.inputs) proto.add_input(id == kAbsent ? "" : std::to_string(id));
  for (const ValueId id : node.outputs) proto.add_output(id == kAbsent ? "" : std::to_string(id));
  for (const Attribute& attribute : node.attributes)
    writeAttribute(attribute, *proto.add_attribute());
  return proto;
}

std::vector<Schema::Parameter> parametersOf(
    const std::vector<onnx::OpSchema::FormalParameter>& formals) {
  std::vector<Schema::Parameter> parameters;
  for (const auto& formal : formals) {
    Schema::Parameter& parameter = parameters.emplace_back(formal.GetTypeStr());
    for (int code = 1; code <= onnx::TensorProto::DataType_MAX; ++code) {
      std::string type = std::format("tensor({})", onnx::TensorProto::DataType_Name(code));
      std::ranges::transform(type, type.begin(), [](unsigned char c) { return std::tolower(c); });
      const auto isIt = [&](const onnx::DataType allowed) { return *allowed == type; };
      if (std::ranges::any_of(formal.GetTypes(), isIt)) parameter.dtypes.insert(fromOnnxCode(code));
    }
  }
  return parameters;
}

const Schema::Parameter& parameterAt(const std::vector<Schema::Parameter>& parameters,
                                     size_t position) {
  return parameters.at(std::min(position, parameters.size() - 1));
}

}  // namespace

bool Schema::allows(size_t operand, DType dtype) const {
  return operands.empty() || parameterAt(operands, operand).dtypes.contains(dtype);
}

bool Schema::isData(size_t operand) const {
  const bool passesType =
      std::ranges::count(operands, results[0].variable, &Parameter::variable) > 0;
  return parameterAt(operands, operand).variable == (passesType ? results : operands)[0].variable;
}

bool Schema::sharesType(size_t operand, size_t result) const {
  return parameterAt(operands, operand).variable == parameterAt(results, result).variable;
}

const Schema* findSchema(std::string_view op, int64_t opset) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int64_t>, std::optional<Schema>> known;
  const std::scoped_lock lock(mutex);
  const auto [entry, isNew] = known.try_emplace({std::string(op), opset});
  const onnx::OpSchema* found = isNew ? onnxSchema(op, opset, "") : nullptr;
  if (found != nullptr && !found->Deprecated()) {
    entry->second = Schema{parametersOf(found->inputs()), parametersOf(found->outputs())};
  }
  return entry->second ? &*entry->second : nullptr;
}

std::optional<std::string> checkAgainstSchema(const Model& model, const GraphNode& node) {
  const Schema* types = findSchema(node.op, node.opset);
  if (types == nullptr) return std::format("opset {} has no {}", node.opset, node.op);
  std::map<std::string_view, DType> bound;
  for (size_t i = 0; i < node.inputs.size() && !types->operands.empty(); ++i) {
    const Fact& fact = node.inputs[i] == kAbsent ? Fact() : model[node.inputs[i]].fact;
    const DType dtype = fact.isTensor() ? fact.tensor().dtype : DType::Unknown;
    if (dtype == DType::Unknown) continue;
    const DType shared =
        bound.try_emplace(parameterAt(types->operands, i).variable, dtype).first->second;
    if (!types->allows(i, dtype) || shared != dtype) {
      return std::format("operand {} of {} cannot be {}", i, node.op, torchName(dtype));
    }
  }
  try {
    onnxSchema(node.op, node.opset, "")->Verify(protoOf(node));
  } catch (const onnx::checker::ValidationError& error) {
    return error.what();
  }
  return std::nullopt;
}

Facts inferFromSchema(const Model& model, const GraphNode& node, bool shapes) {
  Facts results(node.outputs.size());
  const onnx::OpSchema* schema = onnxSchema(node.op, node.opset, node.domain);
  if (schema == nullptr || !schema->has_type_and_shape_inference_function()) return results;
  std::deque<onnx::TypeProto> types;
  std::unordered_map<std::string, onnx::TypeProto*> typeOf;
  for (const ValueId input : node.inputs) {
    if (input == kAbsent) continue;
    if (!describeInput(model[input].fact, shapes, types.emplace_back())) return results;
    typeOf[std::to_string(input)] = &types.back();
  }
  if (std::ranges::any_of(node.attributes, &Attribute::graph)) return results;
  onnx::NodeProto proto = protoOf(node);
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
