// Types and constant tensors, between messages and facts.

#include <bit>
#include <cstring>

#include "csrc/shape/kernels/axes.h"
#include "export/proto/messages.h"

namespace shapeprop::onnx_side {
namespace {

using onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "raw_data is little-endian");

/// Enough for scales and regions. Longer float tensors are weights.
constexpr int64_t kMaxFloatContents = 16;

[[noreturn]] void failMalformed(const TensorProto& tensor, const char* fault) {
  const std::string name = tensor.name().empty() ? "a constant" : "'" + tensor.name() + "'";
  throw UsageError("the tensor " + name + " " + fault);
}

/// Checks the dims, and counts the elements.
int64_t countOf(const google::protobuf::RepeatedField<int64_t>& dims, const TensorProto& tensor) {
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (dim < 0) failMalformed(tensor, "has a negative dim");
    if (__builtin_mul_overflow(count, dim, &count)) {
      failMalformed(tensor, "has a size that overflows 64 bits");
    }
  }
  return count;
}

template <typename Element>
Fact factOf(Element element, DType dtype) {
  if constexpr (std::is_floating_point_v<Element>) {
    return Real(element);
  } else {
    return dtype == DType::Bool ? Fact::boolean(element != 0) : Fact(Expr(element));
  }
}

template <typename Element, typename Field>
Facts elementsOf(const TensorProto& tensor, const Field& typed, size_t count) {
  const bool raw = !tensor.raw_data().empty();
  if (raw ? tensor.raw_data().size() != count * sizeof(Element)
          : static_cast<size_t>(typed.size()) != count) {
    failMalformed(tensor, "has not as much data as its dims say");
  }
  const DType dtype = fromOnnxCode(tensor.data_type());
  Facts elements;
  elements.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    Element element{};
    if (raw) {
      std::memcpy(&element, tensor.raw_data().data() + i * sizeof(Element), sizeof(Element));
    } else {
      element = static_cast<Element>(typed[static_cast<int>(i)]);
    }
    elements.push_back(factOf(element, dtype));
  }
  return elements;
}

std::optional<Facts> contentsOf(const TensorProto& tensor, DType dtype, int64_t count) {
  if (count > (isFloating(dtype) ? kMaxFloatContents : TensorFact::kMaxContents)) return {};
  const auto size = static_cast<size_t>(count);
  switch (dtype) {
    case DType::Int64:
      return elementsOf<int64_t>(tensor, tensor.int64_data(), size);
    case DType::Int32:
      return elementsOf<int32_t>(tensor, tensor.int32_data(), size);
    case DType::Bool:
      return elementsOf<uint8_t>(tensor, tensor.int32_data(), size);
    case DType::Float32:
      return elementsOf<float>(tensor, tensor.float_data(), size);
    case DType::Float64:
      return elementsOf<double>(tensor, tensor.double_data(), size);
    default:
      return std::nullopt;
  }
}

void writeDims(const std::vector<DeclaredDim>& dims, onnx::TensorShapeProto& shape) {
  if (shape.dim_size() != std::ssize(dims)) shape.clear_dim();
  shape.mutable_dim()->Reserve(static_cast<int>(dims.size()));
  for (int axis = 0; const DeclaredDim& dim : dims) {
    auto& written = axis < shape.dim_size() ? *shape.mutable_dim(axis) : *shape.add_dim();
    if (dim.size >= 0) {
      written.set_dim_value(dim.size);
    } else if (!dim.name.empty()) {
      // The name may be a view of the very string that it would replace.
      if (written.dim_param() != dim.name) written.set_dim_param(std::string(dim.name));
    } else {
      written.clear_value();
    }
    ++axis;
  }
}

}  // namespace

std::optional<DeclaredType> readType(const onnx::TypeProto& type) {
  DeclaredType declared;
  const onnx::TypeProto* inner = &type;
  while (inner->has_sequence_type() || inner->has_optional_type()) {
    const bool isSequence = inner->has_sequence_type();
    declared.containers.push_back(isSequence ? Container::Sequence : Container::Optional);
    inner = isSequence ? &inner->sequence_type().elem_type() : &inner->optional_type().elem_type();
  }
  if (!inner->has_tensor_type()) return std::nullopt;
  declared.dtype = fromOnnxCode(inner->tensor_type().elem_type());
  if (!inner->tensor_type().has_shape()) return declared;
  declared.dims.emplace();
  for (const auto& dim : inner->tensor_type().shape().dim()) {
    declared.dims->push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
  }
  return declared;
}

void writeType(const DeclaredType& declared, onnx::TypeProto& type) {
  onnx::TypeProto* inner = &type;
  for (const Container container : declared.containers) {
    inner = container == Container::Sequence ? inner->mutable_sequence_type()->mutable_elem_type()
                                             : inner->mutable_optional_type()->mutable_elem_type();
  }
  auto& tensor = *inner->mutable_tensor_type();
  if (const int code = onnxCode(declared.dtype)) tensor.set_elem_type(code);
  if (declared.dims) {
    writeDims(*declared.dims, *tensor.mutable_shape());
  } else {
    tensor.clear_shape();
  }
}

TensorFact readTensor(const TensorProto& tensor, bool withData) {
  const int64_t count = countOf(tensor.dims(), tensor);
  TensorFact fact(fromOnnxCode(tensor.data_type()),
                  Dims(tensor.dims().begin(), tensor.dims().end()));
  if (withData && tensor.data_location() != TensorProto::EXTERNAL && !tensor.has_segment()) {
    fact.contents = contentsOf(tensor, fact.dtype, count);
  }
  return fact;
}

TensorFact readTensor(const onnx::SparseTensorProto& tensor) {
  countOf(tensor.dims(), tensor.values());
  return {fromOnnxCode(tensor.values().data_type()),
          Dims(tensor.dims().begin(), tensor.dims().end())};
}

void writeTensor(const TensorFact& fact, TensorProto& tensor) {
  tensor.set_data_type(onnxCode(fact.dtype));
  for (const Expr dim : fact.dims()) tensor.add_dims(dim.constant().value());
  std::string& raw = *tensor.mutable_raw_data();
  const auto append = [&](auto number, size_t width) {
    raw.append(reinterpret_cast<const char*>(&number), width);
  };
  for (const Fact& element : fact.contents.value()) {
    if (fact.dtype == DType::Bool) {
      raw.push_back(element.truth().simplified().isTrue() ? 1 : 0);
    } else if (fact.dtype == DType::Float32) {
      append(static_cast<float>(element.real().constant().value()), sizeof(float));
    } else if (fact.dtype == DType::Float64) {
      append(element.real().constant().value(), sizeof(double));
    } else {
      append(element.integer().constant().value(), static_cast<size_t>(bitWidth(fact.dtype) / 8));
    }
  }
}

}  // namespace shapeprop::onnx_side
