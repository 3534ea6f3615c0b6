// Views of part of a tensor, and lists of such views.

#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/slice.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// The `_copy` twin of a view lays its elements out anew.
TensorFact laidOut(const Call& call, TensorFact view) {
  if (call.name().ends_with("_copy")) view.layout = {};
  return view;
}

TensorFact part(const Call& call, int64_t axis, Expr start, Expr length, Expr step = 1) {
  return laidOut(call, sliced(call.tensor(0), axis, start, length, step));
}

TensorFact sliceAxis(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr size = call.tensor(0).dim(axis);
  const Expr step = call.integer("step");
  demand(ge(step, 1), "the step of a slice must be positive");
  const auto isOpen = [&](const char* end) { return !call[end].isNone() && !call[end].isNumber(); };
  if (isOpen("start") || isOpen("end")) {
    return {selfType(call), withDim(call.dims(0), axis, freshSize(size))};
  }
  const Slice taken = slice(size, call.optionalInteger("start"), call.optionalInteger("end"), step);
  return part(call, axis, taken.start, taken.length, step);
}

TensorFact narrow(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr size = call.tensor(0).dim(axis);
  const Fact& first = call["start"];
  if (first.isTensor()) dimsOfRank(call, "start", 0);
  Expr start = first.isTensor() ? integersOf(first.tensor()).at(0) : first.integer();
  const Expr length = call.integer("length");
  demand(ge(length, 0), "the length is negative");
  demand(ge(start, -size), "the start is out of range");
  start = select(lt(start, 0), start + size, start);
  demand(le(start + length, size), "the range ends past the dim");
  return part(call, axis, start, length);
}

TensorFact selected(const Call& call, int64_t axis, Expr index) {
  const TensorFact row = part(call, axis, index, 1);
  TensorFact result = reshaped(row, withoutDim(row.dims(), axis));
  result.layout.offset = row.layout.offset;
  if (row.layout.strides) result.layout.strides = withoutDim(*row.layout.strides, axis);
  result.layout.defaultStrides |= row.layout.contiguous && call.tensor(0).layout.defaultStrides;
  return result;
}

TensorFact selectIndex(const Call& call) {
  const int64_t axis = call.constant("dim");
  return selected(call, axis, wrapIndex(call.integer("index"), call.tensor(0).dim(axis)));
}

Dims unfold(const Call& call) {
  const int64_t axis = call.constant("dimension");
  const Expr size = sizeAlong(call.dims(0), axis);
  const Expr window = call.integer("size");
  const Expr step = call.integer("step");
  demand(ge(window, 0) && le(window, size), "the window does not fit in the dim");
  demand(ge(step, 1), "the step must be positive");
  return resizedAlong(call.dims(0), axis, floorDiv(size - window, step) + 1) + Dims{window};
}

Dims diagonal(const Call& call) {
  const TensorFact& self = call.tensor(0);
  const Axes axes = {call.constant("dim1"), call.constant("dim2")};
  const Expr offset = call.integer("offset");
  const Expr length = min(self.dim(axes[0]) + min(offset, 0), self.dim(axes[1]) - max(offset, 0));
  return reduce(self.dims(), axes, false) + Dims{max(length, 0)};
}

/// Self with `src` in place of a view of it.
template <Dims (*View)(const Call&)>
Dims scatterInto(const Call& call) {
  demandShape(call, "src", View(call), "the source and the part that it replaces");
  return call.dims(0);
}

Dims sliceShape(const Call& call) { return sliceAxis(call).dims(); }
Dims selectShape(const Call& call) { return selectIndex(call).dims(); }

Dims stridedSizes(const Call& call) { return sizesOf(call, "size"); }

Dims scatterStrided(const Call& call) {
  SymbolMap::instance().markIncomplete();
  return scatterInto<stridedSizes>(call);
}

/// Demands as many pieces as the caller unpacks, which settles a count that depends on sizes.
Expr pieceCount(const Call& call, Expr count) {
  const auto unpacked = call.unpackedLength();
  if (!unpacked) return count;
  unify(count, *unpacked, "the numbers of pieces and of variables");
  return *unpacked;
}

/// The count, if it is constant and small enough to list the pieces.
std::optional<int64_t> listable(Expr count) {
  const auto value = count.constant();
  return value && *value <= static_cast<int64_t>(ListFact::kMaxAppended) ? value : std::nullopt;
}

Fact pieces(const Call& call, int64_t axis, const ListFact& lengths) {
  if (!lengths.items) {
    const Dims shape = withDim(call.dims(0), axis, lengths.element.integer());
    return ListFact::summary(lengths.length, TensorFact(selfType(call), shape));
  }
  Facts results;
  Expr start = 0;
  for (const Fact& length : *lengths.items) {
    results.emplace_back(part(call, axis, start, length.integer()));
    start = start + length.integer();
  }
  return Fact::list(std::move(results));
}

Fact splitBySizes(const Call& call) {
  const int64_t axis = call.constant("dim");
  if (!call.tensor(0).shape) {
    SymbolMap::instance().markIncomplete();
    return Fact::list(Facts(call[1].items().size(), TensorFact(selfType(call), std::nullopt)));
  }
  const Expr size = call.tensor(0).dim(axis);
  if (!call[1].asList().length.constant()) {
    SymbolMap::instance().markIncomplete();
    const Expr any = SymbolMap::instance().pool().wildcard({0, size.bounds().hi});
    return pieces(call, axis, ListFact::summary(call[1].asList().length, any));
  }
  const Dims lengths = sizesOf(call, 1);
  Expr total = 0;
  for (const Expr length : lengths) total = total + length;
  unify(total, size, "the sum of the pieces and the dim");
  return pieces(call, axis, Fact::intList(lengths).asList());
}

Fact split(const Call& call) {
  if (call[1].is(Fact::Kind::List)) return splitBySizes(call);
  const int64_t axis = call.constant("dim");
  const Expr size = call.tensor(0).dim(axis);
  const Expr each = call.integer(1);
  demand(ge(each, min(size, 1)), "the size of a piece must be positive");
  const Expr count = pieceCount(call, max(ceilDiv(size, max(each, 1)), 1));
  return pieces(call, axis, splitEvenly(size, each, count));
}

Fact chunk(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr size = call.tensor(0).dim(axis);
  const Expr chunks = call.integer("chunks");
  demand(ge(chunks, 1), "the number of chunks must be positive");
  const Expr each = ceilDiv(size, chunks);
  const Cond all = eq(size, 0) || lt(each * (chunks - 1), size);
  Expr count = chunks;
  if (call.unpackedLength() && call.unpackedLength() == chunks.constant()) {
    demand(all, "the dim is too small for so many chunks");
  } else if (!all.isTrue()) {
    count = pieceCount(call, select(eq(size, 0), chunks, ceilDiv(size, max(each, 1))));
  }
  return pieces(call, axis, splitEvenly(size, each, count));
}

Fact splitInSections(const Call& call, int64_t axis, Expr sections) {
  const Expr size = call.tensor(0).dim(axis);
  demand(ge(sections, 1), "the number of sections must be positive");
  const auto count = listable(pieceCount(call, sections));
  if (!count) {
    const Expr any = SymbolMap::instance().pool().wildcard({0, size.bounds().hi});
    const bool even = eq(mod(size, sections), 0).isTrue();
    return pieces(call, axis, ListFact::summary(sections, even ? floorDiv(size, sections) : any));
  }
  Dims lengths;
  for (int64_t i = 0; i < *count; ++i) lengths.push_back(ceilDiv(size - i, *count));
  return pieces(call, axis, Fact::intList(lengths).asList());
}

Fact tensorSplit(const Call& call, int64_t axis) {
  const Fact& how = call[1];
  const Dims values = how.isTensor() ? integersOf(how.tensor()) : call.integers(1);
  if (how.isNumber() || (how.isTensor() && dimsOfRank(call, 1, 0, 1).empty())) {
    return splitInSections(call, axis, values.front());
  }
  Facts results;
  for (size_t i = 0; i <= values.size(); ++i) {
    const Slice taken = slice(call.tensor(0).dim(axis), i > 0 ? values[i - 1] : 0,
                              i < values.size() ? std::optional(values[i]) : std::nullopt);
    results.emplace_back(part(call, axis, taken.start, taken.length));
  }
  return Fact::list(std::move(results));
}

/// `vsplit`, `hsplit` and `dsplit`, whose sections must be equal.
template <int64_t Axis>
Fact splitAlong(const Call& call) {
  const int64_t axis = Axis == 1 && call.tensor(0).rank() == 1 ? 0 : Axis;
  if (Axis == 0) dimsOfLeastRank(call, 0, 2);
  if (call[1].isNumber()) {
    demand(ge(call.integer(1), 1), "the number of sections must be positive");
    demand(eq(mod(call.tensor(0).dim(axis), call.integer(1)), 0), "the sections are not equal");
  }
  return tensorSplit(call, axis);
}

Fact unbind(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Expr size = pieceCount(call, call.tensor(0).dim(axis));
  const auto count = listable(size);
  if (!count) {
    return ListFact::summary(size, TensorFact(selfType(call), withoutDim(call.dims(0), axis)));
  }
  Facts rows;
  for (int64_t i = 0; i < *count; ++i) rows.emplace_back(selected(call, axis, i));
  return Fact::list(std::move(rows));
}

/// Keeps the dtype of the pieces when nothing else can be said of them.
Rule list(Fact (*rule)(const Call&)) {
  return [rule](const Call& call) -> Fact {
    try {
      return rule(call);
    } catch (const Undecidable&) {
      SymbolMap::instance().markIncomplete();
      return ListFact::summary(freshSize(), TensorFact(selfType(call), std::nullopt));
    }
  };
}

const Rules kRules(Operands::Tensors,
                   {
                       {"slice slice_copy", typed(selfType, sliceAxis)},
                       {"narrow narrow_copy", typed(selfType, narrow)},
                       {"select select_copy", typed(selfType, selectIndex)},
                       {"unfold unfold_copy", returns(selfType, unfold)},
                       {"diagonal diagonal_copy linalg_diagonal", returns(selfType, diagonal)},
                       {"slice_scatter", returns(selfType, scatterInto<sliceShape>)},
                       {"select_scatter", returns(selfType, scatterInto<selectShape>)},
                       {"diagonal_scatter", returns(selfType, scatterInto<diagonal>)},
                       {"as_strided_scatter", returns(selfType, scatterStrided)},
                       {"split split_copy unsafe_split split_with_sizes split_with_sizes_copy "
                        "unsafe_split_with_sizes",
                        list(split)},
                       {"chunk unsafe_chunk", list(chunk)},
                       {"tensor_split", list([](const Call& call) {
                          return tensorSplit(call, call.constant("dim"));
                        })},
                       {"vsplit", list(splitAlong<0>)},
                       {"hsplit", list(splitAlong<1>)},
                       {"dsplit", list(splitAlong<2>)},
                       {"unbind unbind_copy", list(unbind)},
                   });

}  // namespace
}  // namespace shapeprop::aten
