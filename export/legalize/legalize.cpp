#include "export/legalize/legalize.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "export/proto/schema.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

using enum DType;

/// The types that a schema allows, but for which ONNX Runtime 1.26 has no CPU kernel. Floats are
/// not listed: to narrow one would change the result.
bool lacksKernel(std::string_view op, DType dtype) {
  static const std::unordered_map<std::string_view, std::vector<DType>> kGaps{
      {"ArgMax", {Int16}},
      {"ArgMin", {Int16}},
      {"Clip", {Int16}},
      {"Col2Im", {Bool, UInt8, Int8, Int16, Int32, Int64, Float16}},
      {"Max", {Int16}},
      {"Min", {Int16}},
      {"Pad", {Int16}},
      {"Einsum", {UInt8, Int8, Int16}},
      {"NonZero", {Int8, Int16}},
      {"Pow", {UInt8, Int8, Int16}},
      {"Relu", {Int16, Int64}},
      {"Resize", {Bool, Int16, Int64}},
      {"ScatterElements", {Bool}},
      {"Trilu", {UInt8, Int8, Int16, Int32}},
      {"Unique", {Bool, UInt8, Int16, Int32, Float16}},
      {"Where", {Bool, Int8, Int16}}};
  const auto found = kGaps.find(op);
  return found != kGaps.end() && std::ranges::count(found->second, dtype) > 0;
}

/// No float holds every integer, and ONNX Runtime has these only in float32.
bool takesOnlyFloats(std::string_view op) {
  return op.starts_with("Conv") || op.ends_with("AveragePool");
}

/// The types that hold its values, best first. A double holds an int64 only up to 2^53.
std::vector<DType> widerThan(DType dtype) {
  if (isFloating(dtype)) return bitWidth(dtype) < 32 ? std::vector{Float32} : std::vector<DType>();
  if (dtype == Bool || bitWidth(dtype) < 32) return {Int32, Int64, Float32};
  return dtype == Int32 ? std::vector{Int64, Float64} : std::vector{Float64};
}

[[noreturn]] void refuse(const Emitter& emit, const Draft& draft, size_t operand) {
  const DType dtype = operand < draft.inputs.size() ? draft.inputs[operand].dtype() : Unknown;
  const std::string what = std::format("{}{}{}", draft.op, dtype == Unknown ? "" : " of ",
                                       dtype == Unknown ? "" : torchName(dtype));
  for (int64_t opset = emit.opset() + 1; opset <= kNewestOpset; ++opset) {
    const Schema* schema = findSchema(draft.op, opset);
    if (schema != nullptr && (dtype == Unknown || schema->allows(operand, dtype))) {
      throw Refusal(std::format("it needs ONNX's {}; use a newer opset, {} or later", what, opset));
    }
  }
  throw Refusal(std::format("ONNX has no {}; compute it in another dtype", what));
}

std::unordered_map<std::string_view, Adapter>& adapters() {
  static std::unordered_map<std::string_view, Adapter> byOperator;
  return byOperator;
}

Substitute adaptToOpset(Emitter& emit, Draft& draft) {
  const auto found = adapters().find(draft.op);
  if (found == adapters().end() || emit.opset() >= found->second.until) return std::nullopt;
  return found->second.adapt(emit, draft);
}

}  // namespace

Adapters::Adapters(std::initializer_list<Adapter> entries) {
  for (const Adapter& adapter : entries) {
    for (const auto op : std::views::split(adapter.ops, ' '))
      adapters()[std::string_view(op.begin(), op.end())] = adapter;
  }
}

void needs(int64_t opset, const Draft& draft) {
  throw Refusal(
      std::format("it needs a form of ONNX's {} that is newer; use a newer opset, {} or later",
                  draft.op, opset));
}

Tensors legalize(Emitter& emit, Draft draft) {
  if (auto replaced = avoidFaultyKernel(emit, draft)) return *std::move(replaced);
  if (const Tensor replaced = spellOutInFloat64(draft)) return {replaced};
  avoidFaultyFusion(draft);
  if (auto replaced = adaptToOpset(emit, draft)) return *std::move(replaced);
  const Schema* schema = findSchema(draft.op, emit.opset());
  if (schema == nullptr) refuse(emit, draft, SIZE_MAX);
  std::vector<DType> narrow(draft.resultCount, Unknown);
  for (size_t i = 0; i < draft.inputs.size(); ++i) {
    const auto runs = [&](DType dtype) {
      return schema->allows(i, dtype) && !(schema->isData(i) && lacksKernel(draft.op, dtype));
    };
    const DType own = draft.inputs[i].dtype();
    if (isComplex(own)) throw Refusal("ONNX cannot do that to a complex tensor");
    if (own == Unknown || runs(own)) continue;
    if (draft.op == "Cast" || (!isFloating(own) && takesOnlyFloats(draft.op)))
      refuse(emit, draft, i);
    const std::vector<DType> candidates = widerThan(own);
    const auto wide = std::ranges::find_if(candidates, runs);
    if (wide == candidates.end()) refuse(emit, draft, i);
    draft.inputs[i] = draft.inputs[i].to(*wide);
    draft.result.reset();
    for (size_t result = 0; result < narrow.size(); ++result) {
      if (schema->sharesType(i, result)) narrow[result] = own;
    }
  }
  Tensors results = emit.emitLegal(draft);
  for (size_t i = 0; i < results.size(); ++i) {
    if (narrow[i] != Unknown) results[i] = results[i].to(narrow[i]);
  }
  return results;
}

}  // namespace shapeprop::onnx_side
