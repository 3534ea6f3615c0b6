#include "csrc/shape/dtype.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

namespace shapeprop {
namespace {

enum class Category : uint8_t { Other, Bool, Unsigned, Signed, Floating, Complex, Quantized };

struct Entry {
  DType dtype;
  std::string_view shortName;
  std::string_view torchName;
  std::string_view alias;
  Category category;
  int bits;
  int onnx;
};

using enum Category;

constexpr auto kEntries = std::to_array<Entry>({
    {DType::Unknown, "?", "unknown", "?", Other, 0, 0},
    {DType::Float32, "f32", "float32", "float", Floating, 32, 1},
    {DType::Int64, "i64", "int64", "long", Signed, 64, 7},
    {DType::Bool, "bool", "bool", "boolean", Bool, 8, 9},
    {DType::Float64, "f64", "float64", "double", Floating, 64, 11},
    {DType::Float16, "f16", "float16", "half", Floating, 16, 10},
    {DType::BFloat16, "bf16", "bfloat16", "bf16", Floating, 16, 16},
    {DType::Int32, "i32", "int32", "int", Signed, 32, 6},
    {DType::Int16, "i16", "int16", "short", Signed, 16, 5},
    {DType::Int8, "i8", "int8", "char", Signed, 8, 3},
    {DType::UInt8, "u8", "uint8", "byte", Unsigned, 8, 2},
    {DType::UInt16, "u16", "uint16", "ushort", Unsigned, 16, 4},
    {DType::UInt32, "u32", "uint32", "uint", Unsigned, 32, 12},
    {DType::UInt64, "u64", "uint64", "ulong", Unsigned, 64, 13},
    {DType::Complex32, "c32", "complex32", "chalf", Complex, 32, 0},
    {DType::Complex64, "c64", "complex64", "cfloat", Complex, 64, 14},
    {DType::Complex128, "c128", "complex128", "cdouble", Complex, 128, 15},
    {DType::QInt8, "qi8", "qint8", "qi8", Quantized, 8, 0},
    {DType::QUInt8, "qu8", "quint8", "qu8", Quantized, 8, 0},
    {DType::QInt32, "qi32", "qint32", "qi32", Quantized, 32, 0},
    {DType::Float8E4M3FN, "f8e4m3fn", "float8_e4m3fn", "f8e4m3fn", Floating, 8, 17},
    {DType::Float8E4M3FNUZ, "f8e4m3fnuz", "float8_e4m3fnuz", "f8e4m3fnuz", Floating, 8, 18},
    {DType::Float8E5M2, "f8e5m2", "float8_e5m2", "f8e5m2", Floating, 8, 19},
    {DType::Float8E5M2FNUZ, "f8e5m2fnuz", "float8_e5m2fnuz", "f8e5m2fnuz", Floating, 8, 20},
    {DType::Float8E8M0, "f8e8m0", "float8_e8m0fnu", "f8e8m0", Floating, 8, 24},
    {DType::String, "str", "string", "str", Other, 0, 8},
    {DType::UInt4, "u4", "uint4", "u4", Unsigned, 4, 21},
    {DType::Int4, "i4", "int4", "i4", Signed, 4, 22},
    {DType::Float4E2M1, "f4e2m1", "float4_e2m1", "f4e2m1", Floating, 4, 23},
    {DType::UInt2, "u2", "uint2", "u2", Unsigned, 2, 25},
    {DType::Int2, "i2", "int2", "i2", Signed, 2, 26},
});

template <typename Test>
const Entry& entryWhere(const Test& test) {
  const auto* found = std::ranges::find_if(kEntries, test);
  return found == kEntries.end() ? kEntries.front() : *found;
}

const Entry& entryOf(DType dtype) {
  return entryWhere([&](const Entry& entry) { return entry.dtype == dtype; });
}

/// The types of torch's promotion table.
bool promotes(DType dtype) {
  return dtype >= DType::UInt8 && dtype <= DType::BFloat16 && !isQuantized(dtype);
}

}  // namespace

std::string_view shortName(DType dtype) { return entryOf(dtype).shortName; }
std::string_view torchName(DType dtype) { return entryOf(dtype).torchName; }
int onnxCode(DType dtype) { return entryOf(dtype).onnx; }
int bitWidth(DType dtype) { return entryOf(dtype).bits; }
bool isUnsigned(DType dtype) { return entryOf(dtype).category == Unsigned; }
bool isInteger(DType dtype) { return entryOf(dtype).category == Signed || isUnsigned(dtype); }
bool isFloating(DType dtype) { return entryOf(dtype).category == Floating; }
bool isComplex(DType dtype) { return entryOf(dtype).category == Complex; }
bool isQuantized(DType dtype) { return entryOf(dtype).category == Quantized; }

std::optional<DType> parseDType(std::string_view text) {
  std::string name(text);
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const std::string_view prefix : {"torch.", "numpy.", "np."}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (name.starts_with("fp")) name.erase(1, 1);
  const Entry& found = entryWhere([&](const Entry& entry) {
    return name == entry.shortName || name == entry.torchName || name == entry.alias;
  });
  return found.dtype == DType::Unknown ? std::nullopt : std::optional(found.dtype);
}

DType fromTorchCode(int64_t code) {
  if (code >= static_cast<int64_t>(DType::String)) return DType::Unknown;
  return entryWhere([&](const Entry& entry) { return static_cast<int64_t>(entry.dtype) == code; })
      .dtype;
}

DType fromOnnxCode(int64_t code) {
  return entryWhere([&](const Entry& entry) { return entry.onnx == code; }).dtype;
}

DType realOf(DType dtype) {
  if (dtype == DType::Complex32) return DType::Float16;
  if (dtype == DType::Complex64) return DType::Float32;
  return dtype == DType::Complex128 ? DType::Float64 : dtype;
}

DType complexOf(DType dtype) {
  if (realOf(dtype) == DType::Float16) return DType::Complex32;
  if (realOf(dtype) == DType::Float32) return DType::Complex64;
  return realOf(dtype) == DType::Float64 ? DType::Complex128 : DType::Unknown;
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (!promotes(a) || !promotes(b)) return DType::Unknown;
  if (isComplex(a) || isComplex(b)) return complexOf(promote(realOf(a), realOf(b)));
  if (a == DType::Bool || b == DType::Bool) return a == DType::Bool ? b : a;
  if (isFloating(a) != isFloating(b)) return isFloating(a) ? a : b;
  if (bitWidth(a) != bitWidth(b)) return bitWidth(a) > bitWidth(b) ? a : b;
  // Neither holds the other: uint8 with int8, or float16 with bfloat16.
  return isFloating(a) ? DType::Float32 : DType::Int16;
}

}  // namespace shapeprop
