#include <algorithm>
#include <format>
#include <limits>
#include <ranges>

#include "csrc/shape/kernels/contents.h"
#include "export/legalize/legalize.h"

namespace shapeprop::onnx_side {
namespace {

using Replacement = std::optional<Tensors>;

template <typename Value>
Value settingOf(const Draft& draft, std::string_view name, Value otherwise) {
  const auto found = std::ranges::find(draft.settings, name, &Setting::name);
  return found == draft.settings.end() ? otherwise : std::get<Value>(found->data);
}

void drop(Draft& draft, std::string_view name) {
  std::erase_if(draft.settings, [&](const Setting& setting) { return setting.name == name; });
}

Tensor operandOf(const Draft& draft, size_t position) {
  return position < draft.inputs.size() ? draft.inputs[position] : Tensor();
}

std::optional<Axes> constantIntegers(const Tensor& tensor) {
  const auto values = knownIntegers(tensor.fact());
  return values ? constantsOf(*values) : std::nullopt;
}

[[noreturn]] void needs(int64_t opset, const Draft& draft) {
  throw Refusal(
      std::format("it needs a form of ONNX's {} that is newer; use a newer opset, {} or later",
                  draft.op, opset));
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
Replacement axesAsAttribute(Emitter& /*emit*/, Draft& draft) {
  toAttributes(draft, kSince, {"axes"});
  return {};
}

Replacement split(Emitter& /*emit*/, Draft& draft) {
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

Replacement slice(Emitter& /*emit*/, Draft& draft) {
  if (operandOf(draft, 4)) needs(10, draft);
  toAttributes(draft, 10, {"starts", "ends", "axes"});
  return {};
}

Replacement gather(Emitter& /*emit*/, Draft& draft) {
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
Replacement softmax(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const int64_t axis = settingOf<int64_t>(draft, "axis", -1);
  if (axis == -1 || axis == x.rank() - 1) return {};
  const Tensor last = emit.op(draft.op, {x.transpose(axis, -1)}, {{"axis", x.rank() - 1}});
  return Tensors{last.transpose(axis, -1)};
}

Replacement orEqual(Emitter& /*emit*/, Draft& draft) {
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  const bool isLess = draft.op == "LessOrEqual";
  if (!isFloating(a.dtype())) return Tensors{~(isLess ? a > b : a < b)};
  return Tensors{(isLess ? a < b : a > b) | equal(a, b)};
}

Replacement equalFloats(Emitter& /*emit*/, Draft& draft) {
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  if (!isFloating(a.dtype())) return {};
  const auto isNan = [](const Tensor& x) { return x.apply("IsNaN"); };
  return Tensors{~((a < b) | (a > b) | isNan(a) | isNan(b))};
}

Replacement extremum(Emitter& /*emit*/, Draft& draft) {
  if (isFloating(draft.inputs[0].dtype())) return {};
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  return Tensors{where(draft.op == "Min" ? a < b : a > b, a, b)};
}

Replacement clip(Emitter& emit, Draft& draft) {
  Tensor x = draft.inputs[0];
  const auto isFixed = [](const Tensor& bound) { return !bound || isConstant(bound.fact()); };
  if (x.dtype() == DType::Float32 && emit.opset() >= 11) return {};
  if (x.dtype() == DType::Float32 &&
      std::ranges::all_of(draft.inputs | std::views::drop(1), isFixed)) {
    toAttributes(draft, 11, {"min", "max"});
    return {};
  }
  if (operandOf(draft, 1)) x = binary("Max", x, draft.inputs[1]);
  return Tensors{operandOf(draft, 2) ? binary("Min", x, draft.inputs[2]) : x};
}

Replacement pad(Emitter& /*emit*/, Draft& draft) {
  toAttributes(draft, 11, {"pads", "value"});
  return {};
}

Replacement range(Emitter& emit, Draft& draft) {
  const Tensor& start = draft.inputs[0];
  const Tensor& step = draft.inputs[2];
  const Tensor span = (draft.inputs[1] - start).to(DType::Float32) / step.to(DType::Float32);
  const Tensor count = binary("Max", span.apply("Ceil"), 0).to(DType::Int64).reshape(Dims{1});
  const Tensor positions = emit.full(count, emit.constant(1, DType::Int64)).apply("NonZero");
  return Tensors{positions.squeeze({0}).to(start.dtype()) * step + start};
}

Replacement remainder(Emitter& /*emit*/, Draft& draft) {
  const Tensor& a = draft.inputs[0];
  const Tensor& b = draft.inputs[1];
  if (isFloating(a.dtype())) needs(10, draft);
  const Tensor rest = a - a / b * b;
  if (settingOf<int64_t>(draft, "fmod", 0) != 0) return Tensors{rest};
  return Tensors{where(~equal(rest, 0) & binary("Xor", rest < 0, b < 0), rest + b, rest)};
}

Replacement layerNormalization(Emitter& /*emit*/, Draft& draft) {
  const Tensor& given = draft.inputs[0];
  const Tensor x = bitWidth(given.dtype()) < 32 ? given.to(DType::Float32) : given;
  Axes axes;
  for (int64_t axis = settingOf<int64_t>(draft, "axis", -1); axis < 0; ++axis) axes.push_back(axis);
  const Tensor centred = x - x.reduce("ReduceMean", axes, true);
  const Tensor variance = binary("Pow", centred, 2).reduce("ReduceMean", axes, true);
  const Tensor deviation = (variance + settingOf(draft, "epsilon", 1e-5)).apply("Sqrt");
  const Tensor scaled = (centred / deviation).to(given.dtype()) * draft.inputs[1];
  return Tensors{operandOf(draft, 2) ? scaled + draft.inputs[2] : scaled};
}

Replacement triangle(Emitter& emit, Draft& draft) {
  const Tensor& x = draft.inputs[0];
  const Tensor diagonal = emit.range(x.dim(-2)).unsqueeze({1}) + draft.inputs[1];
  const Tensor columns = emit.range(x.dim(-1));
  const bool isUpper = settingOf<int64_t>(draft, "upper", 1) != 0;
  return Tensors{where(isUpper ? columns < diagonal : columns > diagonal, 0, x)};
}

Replacement resize(Emitter& emit, Draft& draft) {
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

Replacement scatter(Emitter& emit, Draft& draft) {
  if (!settingOf<std::string_view>(draft, "reduction", "").empty()) needs(16, draft);
  if (emit.opset() < 11) draft.op = "Scatter";
  return {};
}

Replacement topK(Emitter& emit, Draft& draft) {
  if (settingOf<int64_t>(draft, "largest", 1) == 0) needs(11, draft);
  drop(draft, "largest");
  const auto count = constantIntegers(draft.inputs[1]);
  if (emit.opset() == 10) return {};
  if (!count) needs(10, draft);
  draft.settings.emplace_back("k", count->front());
  draft.inputs.resize(1);
  return {};
}

struct Adapter {
  std::string_view ops;
  /// It applies below this opset.
  int64_t until;
  Replacement (*adapt)(Emitter&, Draft&);
};

const std::vector<Adapter> kAdapters{
    {"ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare", 18,
     axesAsAttribute<18>},
    {"ReduceSum Squeeze Unsqueeze", 13, axesAsAttribute<13>},
    {"Split", 13, split},
    {"Slice", 10, slice},
    {"Gather", 11, gather},
    {"Softmax LogSoftmax", 13, softmax},
    {"LessOrEqual GreaterOrEqual", 12, orEqual},
    {"Equal", 11, equalFloats},
    {"Min Max", 12, extremum},
    {"Clip", 12, clip},
    {"Pad", 11, pad},
    {"Range", 11, range},
    {"Mod", 10, remainder},
    {"LayerNormalization", 17, layerNormalization},
    {"Trilu", 14, triangle},
    {"Resize", 18, resize},
    {"ScatterElements", 16, scatter},
    {"TopK", 11, topK},
    // The last walk finds out whether a size that is 0 at run time then matters.
    {"Reshape", 14,
     [](Emitter&, Draft& draft) {
       drop(draft, "allowzero");
       return Replacement();
     }},
    {"HardSwish", 14,
     [](Emitter& emit, Draft& draft) -> Replacement {
       return Tensors{draft.inputs[0] * emit.op("HardSigmoid", draft.inputs, {{"alpha", 1.0 / 6}})};
     }},
    {"Mish", 18,
     [](Emitter&, Draft& draft) -> Replacement {
       return Tensors{draft.inputs[0] * draft.inputs[0].apply("Softplus").apply("Tanh")};
     }},
};

}  // namespace

std::optional<Tensors> adaptToOpset(Emitter& emit, Draft& draft) {
  static const auto kByOperator = [] {
    std::unordered_map<std::string_view, const Adapter*> adapters;
    for (const Adapter& adapter : kAdapters) {
      for (const auto op : std::views::split(adapter.ops, ' ')) {
        adapters[std::string_view(op.begin(), op.end())] = &adapter;
      }
    }
    return adapters;
  }();
  const auto found = kByOperator.find(draft.op);
  if (found == kByOperator.end() || emit.opset() >= found->second->until) return std::nullopt;
  return found->second->adapt(emit, draft);
}

}  // namespace shapeprop::onnx_side
