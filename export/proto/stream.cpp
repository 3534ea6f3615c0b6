#include "export/proto/stream.h"

#include "csrc/shape/interruption.h"
#include "csrc/shape/kernels/axes.h"
#include "export/proto/messages.h"

namespace shapeprop::onnx_side {
namespace {

using onnx::TensorProto;

/// The graph itself gets the rest of the 2 GB.
constexpr size_t kMaxInlineBytes = (size_t{1} << 31) - (size_t{1} << 26);
constexpr size_t kMinExternalBytes = 1024;
/// A runtime can map data that starts on a page.
constexpr size_t kPageBytes = 4096;

size_t bytesOf(const Initializer& weight) {
  const TensorFact& tensor = weight.fact.tensor();
  return static_cast<size_t>(product(tensor.dims()).value() *
                             std::max(bitWidth(tensor.dtype) / 8, 1));
}

/// The least that has the opset, so that old runtimes load the file.
int64_t irVersionFor(int64_t opset) {
  constexpr std::array<int64_t, 8> kFirstOpsets{10, 11, 12, 15, 19, 21, 23, 24};
  return 4 + std::ranges::count_if(kFirstOpsets, [&](int64_t first) { return opset >= first; });
}

void describe(const Model& model, const Metadata& metadata, onnx::ModelProto& root) {
  root.set_ir_version(irVersionFor(model.opset));
  root.set_producer_name("shapeprop");
  root.set_producer_version(SHAPEPROP_VERSION);
  std::map<std::string_view, int64_t> opsets{{"", model.opset}};
  forEachNode(model.main(),
              [&](const GraphNode& node) { opsets.emplace(node.domain, node.opset); });
  for (const auto& [domain, version] : opsets) {
    onnx::OperatorSetIdProto& entry = *root.add_opset_import();
    entry.set_domain(std::string(domain));
    entry.set_version(version);
  }
  for (const auto& [key, value] : metadata) {
    onnx::StringStringEntryProto& entry = *root.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void referTo(const std::string& location, size_t offset, size_t length, TensorProto& tensor) {
  tensor.set_data_location(TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair{"location", location},
                                   {"offset", std::to_string(offset)},
                                   {"length", std::to_string(length)}}) {
    onnx::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

}  // namespace

bool needsExternalData(const Model& model) {
  size_t total = 0;
  for (const Initializer& weight : model.main().initializers) total += bytesOf(weight);
  return total > kMaxInlineBytes;
}

void streamModel(const Model& model, const Metadata& metadata, const ByteSink& sink,
                 const ExternalData* external) {
  google::protobuf::Arena arena;
  auto& root = *createIn<onnx::ModelProto>(&arena);
  auto& graph = *createIn<onnx::GraphProto>(&arena);
  describe(model, metadata, root);
  writeGraph(model, graph);

  // Each initializer's field up to its data, and the weight that follows if it is in this file.
  std::vector<std::pair<std::string, const Weight*>> fields;
  size_t length = graph.ByteSizeLong();
  size_t offset = 0;
  for (const Initializer& weight : model.main().initializers) {
    checkInterrupt();
    TensorProto tensor;
    tensor.set_name(std::string(model[weight.value].name));
    tensor.set_data_type(onnxCode(weight.fact.tensor().dtype));
    for (const Expr dim : weight.fact.tensor().dims()) tensor.add_dims(dim.value());
    const size_t bytes = bytesOf(weight);
    const bool isApart = external != nullptr && bytes >= kMinExternalBytes;
    if (isApart) {
      const size_t gap = (kPageBytes - offset % kPageBytes) % kPageBytes;
      external->sink(std::string(gap, '\0'));
      weight.weight->write(external->sink);
      referTo(external->location, offset + gap, bytes, tensor);
      offset += gap + bytes;
    }
    const size_t following = isApart ? 0 : bytes;
    const std::string head = tensor.SerializeAsString() +
                             (isApart ? "" : fieldHeader(TensorProto::kRawDataFieldNumber, bytes));
    fields.emplace_back(
        fieldHeader(onnx::GraphProto::kInitializerFieldNumber, head.size() + following) + head,
        isApart ? nullptr : weight.weight.get());
    length += fields.back().first.size() + following;
  }
  const std::string start =
      root.SerializeAsString() + fieldHeader(onnx::ModelProto::kGraphFieldNumber, length);
  if (start.size() + length > kMaxMessageBytes) {
    throw ModelError(
        "the file would exceed 2 GB: give a path, so that the weights can lie beside it");
  }
  sink(start + graph.SerializeAsString());
  for (const auto& [head, weight] : fields) {
    checkInterrupt();
    sink(head);
    if (weight != nullptr) weight->write(sink);
  }
}

}  // namespace shapeprop::onnx_side
