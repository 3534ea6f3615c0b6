// Cutting tensors along an axis, joining them, and padding them.

#include <algorithm>

#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

Results slice(Op op) {
  return op.input(0).slice(op.constant("dim"), op.optionalInteger("start").value_or(0),
                           op.optionalInteger("end"), op.integer("step"));
}

Results narrow(Op op) {
  const Tensor x = op.input(0);
  const int64_t axis = op.constant("dim");
  const Expr start = op.integer("start");
  const Expr first = select(lt(start, 0), start + x.dim(axis), start);
  return x.slice(axis, first, first + op.integer("length"));
}

/// The lengths of the pieces. Of an empty axis torch makes one piece, and ONNX would make none.
Tensor piecesOf(const Tensor& x, int64_t axis, const Tensor& longest) {
  Emitter& emit = x.emitter();
  const Tensor size = x.shape().gather(0, emit.scalar(Expr(axis), DType::Int64));
  const Tensor starts =
      emit.op("Range", {size.like(0), binary("Max", size, 1), binary("Max", longest, 1)});
  return binary("Min", size - starts, longest);
}

Results split(Op op) {
  const Tensor x = op.input(0);
  const int64_t axis = x.axis(op.constant("dim"));
  if (!op.result().hasItems()) {
    if (!op.name().starts_with("aten::split"))
      throw Undecidable("the number of pieces is not fixed");
    const Tensor lengths = op[1].is(Fact::Kind::Int) ? piecesOf(x, axis, op.input(1)) : op.input(1);
    return op.emit.op("SplitToSequence", {x, lengths}, {{"axis", axis}});
  }
  Dims lengths;
  for (const Fact& piece : op.result().items()) lengths.push_back(piece.tensor().dim(axis));
  if (!op.emit.knows(lengths) && op[1].is(Fact::Kind::List)) lengths = op.integers(1);
  if (lengths.size() < 2) return Lowered::list(Tensors(lengths.size(), x));
  return Lowered::list(
      op.emit.emit({"Split", {x, op.emit.shape(lengths)}, {{"axis", axis}}, lengths.size()}));
}

/// With indices, the pieces may overlap.
Results splitAtIndices(Op op) {
  Tensors pieces;
  Expr start = 0;
  for (const Expr end : op.integers(1)) {
    pieces.push_back(op.input(0).slice(op.constant("dim"), std::exchange(start, end), end));
  }
  pieces.push_back(op.input(0).slice(op.constant("dim"), start));
  return Lowered::list(pieces);
}

Results unbind(Op op) {
  const Tensor x = op.input(0);
  const int64_t axis = x.axis(op.constant("dim"));
  if (!op.result().hasItems()) {
    return op.emit.op("SplitToSequence", {x}, {{"axis", axis}, {"keepdims", 0}});
  }
  Tensors pieces;
  for (int64_t i = 0; i < std::ssize(op.result().items()); ++i) {
    pieces.push_back(x.gather(axis, op.emit.scalar(Expr(i), DType::Int64)));
  }
  return Lowered::list(pieces);
}

Tensors membersAs(Op op) {
  Tensors members = op.inputs(0);
  for (Tensor& member : members) member = member.to(op.type());
  return members;
}

Tensor joinSequence(Op op, bool newAxis) {
  return op.emit.op("ConcatFromSequence", {op.input(0)},
                    {{"axis", op.constant("dim")}, {"new_axis", newAxis}});
}

Results concatenate(Op op) {
  if (!op.operand(0).members) return joinSequence(op, false);
  Tensors parts = membersAs(op);
  // A vector with no elements may stand beside tensors of any rank.
  const auto isIgnored = [](const Tensor& part) { return part.fact().shape == Dims{0}; };
  if (std::ranges::all_of(parts, isIgnored)) return parts.at(0);
  std::erase_if(parts, isIgnored);
  return op.emit.concat(parts, op.constant("dim"));
}

Results stack(Op op) {
  if (!op.operand(0).members) return joinSequence(op, true);
  Tensors parts = membersAs(op);
  for (Tensor& part : parts) part = part.unsqueeze(op.axes("dim"));
  return op.emit.concat(parts, op.constant("dim"));
}

/// `hstack` or `vstack`, which first give each tensor `least` dims.
Lowering stackAtLeast(int64_t least) {
  return [=](Op op) {
    Tensors parts = membersAs(op);
    for (Tensor& part : parts)
      part = part.unsqueeze(allAxes(std::max<int64_t>(least - part.rank(), 0)));
    return op.emit.concat(parts, least == 1 && parts.at(0).rank() > 1 ? 1 : 0);
  };
}

Results roll(Op op) {
  const Axes axes = op.axes("dims");
  const Dims shifts = op.integers("shifts");
  const Tensor given = op.input(0);
  Tensor x = axes.empty() ? given.reshape({product(given.dims())}) : given;
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t axis = axes.empty() ? 0 : axes[i];
    const Dims dims = x.dims();
    // A slice clamps its ends and counts from the back, so a short shift needs no remainder.
    const Expr cut = le(abs(shifts[i]), x.dim(axis)).isTrue()
                         ? -shifts[i]
                         : mod(-shifts[i], max(x.dim(axis), 1));
    x = op.emit.concat({x.slice(axis, cut), x.slice(axis, 0, cut)}, axis);
    op.emit.learnDims(x, dims);
  }
  return x.reshape(given.dims());
}

Tensor padAsOnnx(const Tensor& x, const Dims& widths, std::string_view mode, const Tensor& value) {
  Dims pads(2 * static_cast<size_t>(x.rank()), 0);
  for (size_t i = 0; i < widths.size(); ++i) {
    pads[(i % 2 + 1) * static_cast<size_t>(x.rank()) - 1 - i / 2] = widths[i];
  }
  if (pads.empty()) return x;
  return x.emitter().op("Pad", {x, x.emitter().shape(pads), value}, {{"mode", mode}});
}

/// torch cuts first.
Tensor padCircularly(Tensor x, const Dims& widths) {
  for (int64_t i = 0; 2 * i < std::ssize(widths); ++i) {
    const int64_t axis = -1 - i;
    x = x.emitter().concat(
        {x.slice(axis, x.dim(axis) - widths[2 * i]), x, x.slice(axis, 0, widths[2 * i + 1])}, axis);
  }
  return x;
}

Results pad(Op op, std::string_view mode) {
  const Dims widths = op.integers(1);
  Dims added;
  Dims cut;
  for (const Expr width : widths) {
    added.push_back(max(width, 0));
    cut.push_back(min(width, 0));
  }
  const Tensor x = op.input(0);
  const Tensor value = op.isDefault("value", 0) ? Tensor() : op.promoted("value");
  if (mode == "circular") return padCircularly(padAsOnnx(x, cut, "constant", {}), added);
  // ONNX cuts before it mirrors or repeats an edge, and torch after.
  if (mode == "constant") return padAsOnnx(x, widths, mode, value);
  return padAsOnnx(padAsOnnx(x, added, mode == "reflect" ? mode : "edge", {}), cut, "constant", {});
}

Lowering triangle(bool isUpper) {
  return [=](Op op) {
    return op.emit.op("Trilu", {op.input(0), op.input("diagonal")}, {{"upper", isUpper}});
  };
}

bool hasOpenCount(const Query& call) { return !call.result.hasItems(); }

/// Puts `values` at these positions along an axis, at the cost of one copy of `x`.
Tensor overwrite(const Tensor& x, int64_t axis, const Tensor& positions, const Tensor& values) {
  if (axis == 0) return x.emitter().op("ScatterND", {x, positions.unsqueeze({1}), values});
  const Tensor spread = positions.reshape(withDim(Dims(x.dims().size(), 1), axis, values.dim(axis)))
                            .expand(values.dims());
  return x.emitter().op("ScatterElements", {x, spread, values}, {{"axis", axis}});
}

Results scatterSelected(Op op) {
  const Tensor x = op.input(0);
  const int64_t axis = x.axis(op.constant("dim"));
  return overwrite(x, axis, op.input("index").reshape(Dims{1}),
                   op.promoted("src").unsqueeze({axis}));
}

Results scatterSlice(Op op) {
  const Tensor x = op.input(0);
  const int64_t axis = x.axis(op.constant("dim"));
  const Tensor positions = op.emit.range(x.dim(axis))
                               .slice(0, op.optionalInteger("start").value_or(0),
                                      op.optionalInteger("end"), op.integer("step"));
  return overwrite(x, axis, positions, op.promoted("src"));
}

/// A script joins the pieces, which copies `x` twice, but keeps its elements known and costs
/// nothing for each that is written.
bool suitsConcat(const Query& call) {
  if (call.opset < 11 || call.tensor(0).contents) return true;
  if (call.takes("index") || call.integer("step") != 1) return false;
  const Expr length = call.tensor("src").dim(call.constant("dim"));
  return length != 1 || call.tensor(0).dim(call.constant("dim")) == 1;
}

const Lowerings kSlices{
    aten::Operands::Tensors,
    {
        {"slice", slice},
        {"narrow narrow_copy", narrow},
        {"select", [](Op op) { return op.input(0).gather(op.constant("dim"), op.input("index")); }},
        {"split.Tensor unsafe_split.Tensor tensor_split.sections", split, hasOpenCount},
        {"split split_with_sizes unsafe_split_with_sizes", split},
        {"tensor_split.indices", splitAtIndices},
        {"unbind", unbind},
        {"select_scatter", scatterSelected, suitsConcat},
        {"slice_scatter", scatterSlice, suitsConcat},
        {"narrow.Tensor", {}, always},
        {"cat concat concatenate", concatenate},
        {"stack", stack},
        {"hstack", stackAtLeast(1)},
        {"vstack row_stack", stackAtLeast(2)},
        {"roll", roll},
        {"constant_pad_nd", [](Op op) { return pad(op, "constant"); }},
        {"pad", [](Op op) { return pad(op, op.text("mode")); }},
        {"reflection_pad1d reflection_pad2d reflection_pad3d",
         [](Op op) { return pad(op, "reflect"); }},
        {"replication_pad1d replication_pad2d replication_pad3d",
         [](Op op) { return pad(op, "replicate"); }},
        {"tril", triangle(false)},
        {"triu", triangle(true)},
        {"chunk unsafe_chunk", split, hasOpenCount},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
