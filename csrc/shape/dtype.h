#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace shapeprop {

/// Numbered as `c10::ScalarType`, since TorchScript passes dtypes as those integers. Types that
/// only ONNX has start at 100.
enum class DType : int8_t {
  Unknown = -1,
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Complex32 = 8,
  Complex64 = 9,
  Complex128 = 10,
  Bool = 11,
  QInt8 = 12,
  QUInt8 = 13,
  QInt32 = 14,
  BFloat16 = 15,
  Float8E5M2 = 23,
  Float8E4M3FN = 24,
  Float8E5M2FNUZ = 25,
  Float8E4M3FNUZ = 26,
  UInt16 = 27,
  UInt32 = 28,
  UInt64 = 29,
  Float8E8M0 = 44,
  String = 100,
  UInt4,
  Int4,
  Float4E2M1,
  UInt2,
  Int2,
};

/// The short name that specs use: "f32".
std::string_view shortName(DType dtype);
/// The name in the `torch` module: "float32".
std::string_view torchName(DType dtype);
/// Takes either name and the usual aliases, in any letter case, with or without "torch.".
std::optional<DType> parseDType(std::string_view text);

DType fromTorchCode(int64_t code);
DType fromOnnxCode(int64_t code);
/// 0, which is `UNDEFINED`, if ONNX has no such type.
int onnxCode(DType dtype);

/// Not counting bool.
bool isInteger(DType dtype);
bool isUnsigned(DType dtype);
bool isFloating(DType dtype);
bool isComplex(DType dtype);
bool isQuantized(DType dtype);
int bitWidth(DType dtype);

/// The type of a complex number's parts; any other type is its own.
DType realOf(DType dtype);
/// Unknown unless `dtype` is complex or has a complex counterpart.
DType complexOf(DType dtype);

/// `torch.promote_types`. Unknown where torch has no answer.
DType promote(DType a, DType b);

}  // namespace shapeprop
