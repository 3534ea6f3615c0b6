// Operators whose operands, attributes or meaning were others in an older opset.

#include <algorithm>
#include <format>
#include <limits>
#include <ranges>

#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/slice.h"
#include "export/legalize/legalize.h"

namespace shapeprop::onnx_side {
namespace {

void drop(Draft& draft, std::string_view name) {
  std::erase_if(draft.settings, [&](const Setting& setting) { return setting.name == name; });
}

std::optional<Axes> constantIntegers(const Tensor& tensor) {
  const auto values = knownIntegers(tensor.fact());
  return values ? constantsOf(*values) : std::nullopt;
}

/// Until `since`, these operands were attributes.
void toAttributes(Draft& draft, int64_t since, std::initializer_list<std::string_view> names) {
  for (size_t position = 1; const std::string_view name : names) {
    const Tensor operand = operandOf(draft, position++);
    if (!operand) continue;
    const Fact number =
        operand.rank() == 0 ? convert(soleElement(operand.fact()), DType::Float64) : Fact();
    if (number.is(Fact::Kind::Float) && number.real().constant()) {
      draft.settings.emplace_back(name, *number.real().constant());
    } else if (const auto values = constantIntegers(operand)) {
      draft.settings.emplace_back(name, *values);
    } else {
      needs(since, draft);
    }
  }
  draft.inputs.resize(1);
}

template <int64_t kSince>
Substitute axesAsAttribute(Emitter& /*emit*/, Draft& draft) {
  toAttributes(draft, kSince, {"axes"});
  return {};
}

Substitute split(Emitter& /*emit*/, Draft& draft) {
  if (constantIntegers(draft.inputs[1])) {
    toAttributes(draft, 13, {"split"});
    return {};
  }
  Tensors pieces;
  for (Expr start = 0; const Expr length : integersOf(draft.inputs[1].fact())) {
    pieces.push_back(
        draft.inputs[0].slice(settingOf<int64_t>(draft, "axis", 0), start, start + length));
    start = start + length;
  }
  return pieces;
}

Substitute slice(Emitter& emit, Draft& draft) {
  if (!operandOf(draft, 4) && constantIntegers(draft.inputs[1]) &&
      constantIntegers(draft.inputs[2])) {
    toAttributes(draft, 10, {"starts", "ends", "axes"});
    return {};
  }
  const auto only = [&](size_t position) {
    const auto values = knownIntegers(operandOf(draft, position).fact());
    if (!values || values->size() != 1) needs(10, draft);
    return values->front();
  };
  const Tensor& x = draft.inputs[0];
  const int64_t axis = only(3).value();
  const Expr step = operandOf(draft, 4) ? only(4) : 1;
  const auto [start, length] = shapeprop::slice(x.dim(axis), only(1), only(2), step);
  return Tensors{x.gather(axis, emit.range(length) * emit.scalar(step, DType::Int64) +
                                    emit.scalar(start, DType::Int64))};
}

Substitute gather(Emitter& /*emit*/, Draft& draft) {
  // An index could not count from the end.
  const auto& extremes = draft.inputs[1].fact().extremes;
  const auto indices = constantIntegers(draft.inputs[1]);
  const bool isPlain = indices ? std::ranges::all_of(*indices, [](int64_t i) { return i >= 0; })
                               : extremes && ge(extremes->least, 0).isTrue();
  if (isPlain || !indices) return {};
  const Tensor& index = draft.inputs[1];
  const Expr size = draft.inputs[0].dim(settingOf<int64_t>(draft, "axis", 0));
  draft.inputs[1] = where(index < 0, index + index.emitter().scalar(size, index.dtype()), index);
  return {};
}

/// It normalised over all the axes from the given one on.
Substitute softmax(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const int64_t axis = settingOf<int64_t>(draft, "axis", -1);
  if (axis == -1 || axis == x.rank() - 1) return {};
  const Tensor last = emit.op(draft.op, {x.transpose(axis, -1)}, {{"axis", x.rank() - 1}});
  return Tensors{last.transpose(axis, -1)};
}

Substitute equalFloats(Emitter& /*emit*/, Draft& draft) {
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  if (!isFloating(a.dtype())) return {};
  const auto isNan = [](const Tensor& x) { return x.apply("IsNaN"); };
  return Tensors{~((a < b) | (a > b) | isNan(a) | isNan(b))};
}

Substitute extremum(Emitter& /*emit*/, Draft& draft) {
  if (isFloating(draft.inputs[0].dtype())) return {};
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  return Tensors{where(draft.op == "Min" ? a < b : a > b, a, b)};
}

Substitute clip(Emitter& emit, Draft& draft) {
  Tensor x = draft.inputs[0];
  const auto isFixed = [](const Tensor& bound) { return !bound || isConstant(bound.fact()); };
  if (x.dtype() == DType::Float32 && emit.opset() >= 11) return {};
  const auto number = [&](size_t position) {
    return soleElement(draft.inputs[position].fact()).real().constant();
  };
  // ONNX Runtime does not load bounds that cross.
  if (x.dtype() == DType::Float32 &&
      std::ranges::all_of(draft.inputs | std::views::drop(1), isFixed) &&
      !(operandOf(draft, 1) && operandOf(draft, 2) && number(1) > number(2))) {
    toAttributes(draft, 11, {"min", "max"});
    return {};
  }
  if (operandOf(draft, 1)) x = binary("Max", x, draft.inputs[1]);
  return Tensors{operandOf(draft, 2) ? binary("Min", x, draft.inputs[2]) : x};
}

Substitute pad(Emitter& /*emit*/, Draft& draft) {
  toAttributes(draft, 11, {"pads", "value"});
  return {};
}

Substitute resize(Emitter& emit, Draft& draft) {
  if (emit.opset() < 11) {
    const bool isPlain = settingOf<std::string_view>(draft, "mode", "") == "nearest";
    if (!isPlain || !operandOf(draft, 2)) needs(11, draft);
    return emit.emitLegal({emit.opset() == 9 ? "Upsample" : "Resize",
                           {draft.inputs[0], draft.inputs[2]},
                           {{"mode", "nearest"}}});
  }
  if (settingOf<int64_t>(draft, "antialias", 0) != 0) needs(18, draft);
  for (size_t position = 1; position <= 2 && emit.opset() < 13; ++position) {
    if (!draft.inputs[position]) draft.inputs[position] = emit.floats({});
  }
  return {};
}

Substitute scatter(Emitter& emit, Draft& draft) {
  if (!settingOf<std::string_view>(draft, "reduction", "").empty()) needs(16, draft);
  if (emit.opset() < 11) draft.op = "Scatter";
  return {};
}

Substitute topK(Emitter& emit, Draft& draft) {
  const bool isAscending = settingOf<int64_t>(draft, "largest", 1) == 0;
  drop(draft, "largest");
  if (isAscending) {
    // Negation would wrap round at the least integer, and for unsigned ones.
    const DType dtype = draft.inputs[0].dtype();
    const auto reversed = [&](const Tensor& x) {
      return isFloating(dtype) ? 0 - x : -1 - x.to(DType::Int64);
    };
    draft.inputs[0] = reversed(draft.inputs[0]);
    const Tensors results = emit.emit(draft);
    return Tensors{reversed(results[0]).to(dtype), results[1]};
  }
  const auto count = constantIntegers(draft.inputs[1]);
  if (emit.opset() == 10) return {};
  if (!count || count->front() == 0) needs(10, draft);
  draft.settings.emplace_back("k", count->front());
  draft.inputs.resize(1);
  return {};
}

const Adapters kOlderForms{
    {"ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare", 18,
     axesAsAttribute<18>},
    {"ReduceSum Squeeze Unsqueeze", 13, axesAsAttribute<13>},
    {"Split", 13, split},
    {"Slice", 10, slice},
    {"Gather", 11, gather},
    {"Softmax LogSoftmax", 13, softmax},
    {"Equal", 11, equalFloats},
    {"Min Max", 12, extremum},
    {"Clip", 12, clip},
    {"Pad", 11, pad},
    {"Resize", 18, resize},
    {"ScatterElements", 16, scatter},
    {"TopK", 11, topK},
    // The last walk finds out whether a size that is 0 at run time then matters.
    {"Reshape", 14,
     [](Emitter&, Draft& draft) {
       drop(draft, "allowzero");
       return Substitute();
     }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
