// Between bytes and messages. Weights go round protobuf, which would copy them twice.

#include "export/proto/model_file.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <limits>

#include "export/proto/messages.h"

namespace shapeprop::onnx_side {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;
using onnx::TensorProto;

constexpr size_t kLargeTensorBytes = 1024;

[[noreturn]] void failCorrupt() {
  throw UsageError("this is not an ONNX model, or it is truncated, corrupt or nested too deeply");
}

CodedInputStream streamOf(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

void merge(google::protobuf::MessageLite& message, std::string_view bytes) {
  if (bytes.empty()) return;
  CodedInputStream input = streamOf(bytes);
  if (!message.MergeFromCodedStream(&input) || !input.ConsumedEntireMessage()) failCorrupt();
}

/// Merges `bytes` into `message`, except the length-delimited fields that `take` returns true for.
/// It is called with the field's number, its payload and the whole field.
template <typename Take>
void mergeExcept(google::protobuf::MessageLite& message, std::string_view bytes, const Take& take) {
  CodedInputStream input = streamOf(bytes);
  const auto position = [&] { return static_cast<size_t>(input.CurrentPosition()); };
  size_t merged = 0;
  while (position() < bytes.size()) {
    const size_t start = position();
    const uint32_t tag = input.ReadTag();
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) failCorrupt();
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) failCorrupt();
    const std::string_view field = bytes.substr(start, position() - start);
    const std::string_view payload = field.substr(field.size() - static_cast<size_t>(length));
    if (!take(WireFormatLite::GetTagFieldNumber(tag), payload, field)) continue;
    merge(message, bytes.substr(merged, start - merged));
    merged = position();
  }
  merge(message, bytes.substr(merged));
}

bool isTensorData(int field) {
  return field == TensorProto::kRawDataFieldNumber || field == TensorProto::kFloatDataFieldNumber ||
         field == TensorProto::kInt32DataFieldNumber ||
         field == TensorProto::kInt64DataFieldNumber ||
         field == TensorProto::kDoubleDataFieldNumber;
}

google::protobuf::ArenaOptions largeBlocks() {
  google::protobuf::ArenaOptions options;
  options.max_block_size = size_t{1} << 20;
  return options;
}

}  // namespace

std::string fieldHeader(int field, size_t length) {
  std::array<uint8_t, 16> buffer{};
  uint8_t* end = WireFormatLite::WriteTagToArray(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED,
                                                 buffer.data());
  return {buffer.data(), CodedOutputStream::WriteVarint64ToArray(length, end)};
}

Messages::Messages(std::string_view bytes)
    : arena_(largeBlocks()), root_(createIn<onnx::ModelProto>(&arena_)) {
  if (bytes.size() > kMaxMessageBytes) {
    throw UsageError("an ONNX file cannot exceed 2 GB: save its weights as external data");
  }
  mergeExcept(*root_, bytes, [&](int field, std::string_view payload, std::string_view) {
    if (field == onnx::ModelProto::kGraphFieldNumber) mergeGraph(payload);
    return field == onnx::ModelProto::kGraphFieldNumber;
  });
  if (!root_->has_graph()) throw UsageError("this is not an ONNX model: it has no graph");
}

void Messages::mergeGraph(std::string_view bytes) {
  onnx::GraphProto& graph = *root_->mutable_graph();
  mergeExcept(graph, bytes, [&](int field, std::string_view payload, std::string_view whole) {
    if (field != onnx::GraphProto::kInitializerFieldNumber) return false;
    TensorProto& tensor = *graph.add_initializer();
    if (payload.size() < kLargeTensorBytes) {
      merge(tensor, payload);
    } else {
      large_[&tensor] = whole;
      mergeExcept(tensor, payload, [](int inner, auto, auto) { return isTensorData(inner); });
    }
    return true;
  });
}

std::string Messages::serialize() {
  onnx::GraphProto& graph = *root_->unsafe_arena_release_graph();
  std::deque<std::string> small;
  std::vector<std::string_view> initializers;
  for (const TensorProto& tensor : graph.initializer()) {
    if (holdsDataOf(tensor)) {
      small.push_back(
          fieldHeader(onnx::GraphProto::kInitializerFieldNumber, tensor.ByteSizeLong()) +
          tensor.SerializeAsString());
    }
    initializers.push_back(holdsDataOf(tensor) ? small.back() : large_.at(&tensor));
  }
  graph.clear_initializer();
  const size_t structure = graph.ByteSizeLong();
  size_t length = structure;
  for (const std::string_view field : initializers) length += field.size();

  std::string bytes =
      root_->SerializeAsString() + fieldHeader(onnx::ModelProto::kGraphFieldNumber, length);
  const size_t start = bytes.size();
  if (start + length > kMaxMessageBytes) {
    throw ModelError("with its shapes the file would exceed 2 GB: save weights as external data");
  }
  bytes.reserve(start + length);
  bytes.resize(start + structure);
  std::ignore = graph.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(&bytes[start]));
  for (const std::string_view field : initializers) bytes += field;
  return bytes;
}

ModelFile::ModelFile(std::string_view bytes)
    : messages_(std::make_unique<Messages>(bytes)), model_(readModel(*messages_)) {}

ModelFile::~ModelFile() = default;

std::map<std::string, std::string> ModelFile::metadata() const {
  std::map<std::string, std::string> entries;
  for (const auto& entry : messages_->root().metadata_props()) {
    entries.emplace(entry.key(), entry.value());
  }
  return entries;
}

void ModelFile::update(const std::map<std::string, std::string>& metadata) {
  onnx::ModelProto& root = messages_->root();
  writeModel(model_);
  auto& entries = *root.mutable_metadata_props();
  for (const auto& [key, value] : metadata) {
    const auto found = std::ranges::find(entries, key, &onnx::StringStringEntryProto::key);
    onnx::StringStringEntryProto& entry = found != entries.end() ? *found : *entries.Add();
    entry.set_key(key);
    entry.set_value(value);
  }
}

std::string ModelFile::serialize(const std::map<std::string, std::string>& metadata) {
  update(metadata);
  return messages_->serialize();
}

std::string ModelFile::serializePatch(const std::map<std::string, std::string>& metadata) {
  update(metadata);
  onnx::ModelProto& root = messages_->root();
  // Within one arena, swapping copies nothing.
  onnx::ModelProto& patch = *root.New(root.GetArena());
  patch.mutable_metadata_props()->Swap(root.mutable_metadata_props());
  onnx::GraphProto& graph = *root.mutable_graph();
  patch.mutable_graph()->mutable_input()->Swap(graph.mutable_input());
  patch.mutable_graph()->mutable_output()->Swap(graph.mutable_output());
  patch.mutable_graph()->mutable_value_info()->Swap(graph.mutable_value_info());
  return patch.SerializeAsString();
}

}  // namespace shapeprop::onnx_side
