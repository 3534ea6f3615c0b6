// Sequences, which are lists that never change, and optionals.

#include <numeric>

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/slice.h"
#include "csrc/shape/merge.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;

void demandTensor(const Fact& element) {
  demand(!element.is(Kind::List) && !element.is(Kind::Optional), "an element must be a tensor");
}

Fact construct(const Call& call) {
  Facts items = call.inputs();
  for (const Fact& item : items) demandTensor(item);
  return Fact::list(std::move(items));
}

Fact insert(const Call& call) {
  demandTensor(call[1]);
  const ListFact& list = call[0].asList();
  const Expr position = call.given(2) ? call.integer(2) : list.length;
  demand(ge(position, -list.length) && le(position, list.length), "the position is out of range");
  const auto at = position.constant();
  if (!list.items || !at || list.items->size() >= ListFact::kMaxAppended) {
    return ListFact::summary(list.length + 1, Merger().mergeElements(summarize(list), call[1]));
  }
  Facts items = *list.items;
  items.insert((*at < 0 ? items.end() : items.begin()) + *at, call[1]);
  return Fact::list(std::move(items));
}

Fact erase(const Call& call) {
  const ListFact& list = call[0].asList();
  const auto at = wrapIndex(call.given(1) ? call.integer(1) : -1, list.length).constant();
  if (!list.items || !at) return ListFact::summary(list.length - 1, summarize(list));
  Facts items = *list.items;
  items.erase(items.begin() + *at);
  return Fact::list(std::move(items));
}

Fact element(const Call& call) {
  const ListFact& list = call[0].asList();
  const auto at = wrapIndex(call.integer(1), list.length).constant();
  return list.items && at ? (*list.items)[static_cast<size_t>(*at)] : sample(list);
}

Fact length(const Call& call) {
  return scalarTensor(call[0].is(Kind::List) ? call[0].asList().length : freshSize(), DType::Int64);
}

Fact concatFromSequence(const Call& call) {
  const ListFact& list = call[0].asList();
  const Dims dims = concatList(list, call.number("axis"), call.flag("new_axis"));
  return TensorFact(summarize(list).tensor().dtype, dims);
}

ListFact pieceLengths(const Call& call, Expr size) {
  if (!call.given(1)) return splitEvenly(size, 1, size);
  if (call.tensor(1).rank() == 0) {
    const Expr each = call.integer(1);
    demand(gt(each, 0), "the length of a piece must be positive");
    return splitEvenly(size, each, ceilDiv(size, each));
  }
  if (!call.tensor(1).dim(0).constant()) {
    const Expr any = SymbolMap::instance().pool().wildcard({0, size.bounds().hi});
    return ListFact::summary(call.tensor(1).dim(0), elementAt(call.tensor(1), {0}).is(Kind::Int)
                                                        ? elementAt(call.tensor(1), {0})
                                                        : any);
  }
  const Dims lengths = asSizes(call.integers(1));
  unify(std::accumulate(lengths.begin(), lengths.end(), Expr(0)), size, "the parts and the whole");
  return Fact::intList(lengths).asList();
}

Fact splitToSequence(const Call& call) {
  const int64_t axis = call.number("axis", 0);
  const bool keeps = call.flag("keepdims", true);
  // ONNX ignores keepdims if the lengths are given. ONNX Runtime does not, for a scalar.
  const bool disputed = !keeps && call.given(1) && call.tensor(1).rank() == 0;
  return mapChildren(pieceLengths(call, call.tensor(0).dim(axis)), [&](const Fact& piece) -> Fact {
    if (disputed) return call.shaped(std::nullopt);
    return call.shaped(keeps || call.given(1) ? withDim(call.dims(0), axis, piece.integer())
                                              : withoutDim(call.dims(0), axis));
  });
}

Fact hasElement(const Call& call) {
  const bool absent = !call.given(0) || call[0].isNone();
  const bool open = !absent && !call[0].isTensor() && !call[0].is(Kind::List);
  return scalarTensor(open ? freshBool() : Cond(!absent), DType::Bool);
}

Fact getElement(const Call& call) {
  if (call[0].isNone()) return {};
  return call[0].is(Kind::Optional) ? call[0].inner() : call[0];
}

const Rules sequencesRules{
    {"SequenceEmpty", [](const Call&) { return Fact::list({}); }},
    {"SequenceConstruct", construct},
    {"SequenceInsert", insert},
    {"SequenceErase", erase},
    {"SequenceAt", element},
    {"SequenceLength", length},
    {"ConcatFromSequence", concatFromSequence},
    {"SplitToSequence", splitToSequence},
    {"Optional",
     [](const Call& call) { return call.given(0) ? Fact::optional(call[0]) : Fact::none(); }},
    {"OptionalHasElement", hasElement},
    {"OptionalGetElement", getElement},
};

}  // namespace
}  // namespace shapeprop::onnx_side
