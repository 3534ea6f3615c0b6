// Lists that are open at run time: a sequence of tensors, or a vector of numbers. An operator that
// changes its list gives the new one as its last result.

#include <limits>

#include "csrc/shape/merge.h"
#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

bool holdsTensors(const Tensor& list) { return list.fact().dtype == DType::Unknown; }

/// The list, in the type of the one that it becomes.
Tensor listToChange(Op op) {
  Lowered list = op.operand(0);
  if (list.members && list.members->empty()) list.fact = op.result(op.resultCount() - 1);
  return list.materialize(op.emit);
}

Tensor lengthOf(const Tensor& list) {
  return list.apply(holdsTensors(list) ? "SequenceLength" : "Size");
}

Tensor elementAt(const Tensor& list, const Tensor& position) {
  return holdsTensors(list) ? binary("SequenceAt", list, position) : list.gather(0, position);
}

/// `list[:start] + middle + list[end:]`, for a vector.
Tensor spliced(const Tensor& list, const Tensor& start, const Tensor& middle, const Tensor& end) {
  Emitter& emit = list.emitter();
  Tensors parts{emit.op("Slice", {list, emit.size(0), start.reshape(Dims{1})}),
                emit.op("Slice", {list, end.reshape(Dims{1}),
                                  emit.size(std::numeric_limits<int64_t>::max())})};
  if (middle) parts.insert(parts.begin() + 1, middle.to(list.dtype()).reshape(Dims{1}));
  return emit.concat(parts, 0);
}

Tensor fromFront(const Tensor& list, const Tensor& position) {
  return where(position < 0, position + lengthOf(list), position);
}

Tensor without(const Tensor& list, const Tensor& position) {
  if (holdsTensors(list)) return binary("SequenceErase", list, position);
  return spliced(list, fromFront(list, position), {}, fromFront(list, position) + 1);
}

/// What is put into a sequence must be of the dtype of its other members.
Tensor fitting(Op op, const Tensor& member) {
  if (member.dtype() != dtypeOf(op.result(op.resultCount() - 1))) {
    throw Refusal("a list that is open at run time can only hold tensors of one dtype");
  }
  return member;
}

Results append(Op op) {
  const Tensor list = listToChange(op);
  if (holdsTensors(list)) return binary("SequenceInsert", list, fitting(op, op.input(1)));
  return op.emit.concat({list, op.input(1, list.dtype()).reshape(Dims{1})}, 0);
}

Tensor inserted(Op op, const Tensor& list, const Tensor& position) {
  return holdsTensors(list)
             ? op.emit.op("SequenceInsert", {list, fitting(op, op.input(2)), position})
             : spliced(list, position, op.input(2), position);
}

Results insert(Op op) {
  const Tensor list = listToChange(op);
  return inserted(op, list,
                  binary("Min", binary("Max", fromFront(list, op.input(1)), 0), lengthOf(list)));
}

Results replace(Op op) {
  const Tensor list = listToChange(op);
  return inserted(op, without(list, op.input(1)), fromFront(list, op.input(1)));
}

Results pop(Op op) {
  const Tensor list = listToChange(op);
  return Tensors{elementAt(list, op.input(1)), without(list, op.input(1))};
}

Tensor numbersOf(Op op, aten::Argument argument) {
  const Tensor list = op.input(argument);
  if (holdsTensors(list))
    throw Refusal("it needs a list of tensors whose length is fixed; stack them");
  return list;
}

Tensor countOf(const Tensor& flags) {
  return flags.to(DType::Int64).reduce("ReduceSum", {}, false);
}

Tensor areEqual(Op op) {
  const Tensor a = numbersOf(op, 0);
  const Tensor b = numbersOf(op, 1);
  const auto cut = [&](const Tensor& list, const Tensor& other) {
    return op.emit.op("Slice", {list, op.emit.size(0), other.shape()});
  };
  return equal(lengthOf(a), lengthOf(b)) & equal(countOf(~equal(cut(a, b), cut(b, a))), 0);
}

Results repeat(Op op) {
  const int list = op[0].isNumber() ? 1 : 0;
  return binary("Tile", numbersOf(op, list), binary("Max", op.input(1 - list), 0).reshape(Dims{1}));
}

Results toList(Op op) {
  if (op.input(0).rank() > 1)
    throw Refusal("it makes a list of lists at run time; index the tensor instead");
  return op.promoted(0);
}

Results concatenate(Op op) {
  Tensor list = listToChange(op);
  if (!holdsTensors(list)) return op.emit.concat({list, op.input(1, list.dtype())}, 0);
  for (const Tensor& member : op.inputs(1))
    list = binary("SequenceInsert", list, fitting(op, member));
  return list;
}

Results slice(Op op) {
  const Tensor list = numbersOf(op, 0);
  const Expr step = op.integer("step");
  if (gt(step, 0).isTrue())
    return list.slice(0, op.optionalInteger("start").value_or(0), op.optionalInteger("end"), step);
  if (!lt(step, 0).isTrue() || op.given("start") || op.given("end"))
    throw Undecidable("the step may go backwards from a bound");
  return list.slice(0, -1, -std::numeric_limits<int64_t>::max(), step);
}

Results unpack(Op op) {
  if (op.operand(0).members) {
    Results members(Tensors{});
    members.assign(op.operand(0).members->begin(), op.operand(0).members->end());
    return members;
  }
  Tensors members;
  for (size_t i = 0; i < op.resultCount(); ++i) {
    members.push_back(
        elementAt(op.input(0), op.emit.constant(static_cast<double>(i), DType::Int64)));
  }
  return members;
}

Results getItem(Op op) {
  const auto& members = op.operand(0).members;
  const auto position = op.integer(1).constant();
  if (!members || !position) return elementAt(op.input(0), op.input(1));
  return members->at(
      static_cast<size_t>(*position < 0 ? *position + std::ssize(*members) : *position));
}

const Lowerings kLists{
    aten::Operands::Script,
    {
        {"prim::ListUnpack", unpack},
        {"__getitem__.t", getItem},
        {"len.t", [](Op op) { return lengthOf(op.input(0)); }},
        {"list.t copy.t Size prim::unchecked_cast", [](Op op) { return op.operand(0); }},
        {"sum.int sum.float sum.bool",
         [](Op op) { return op.promoted(0).reduce("ReduceSum", {}, false); }},
        {"slice.t", slice,
         [](const Query& call) { return summarize(call[0].asList()).isTensor(); }},
        {"add.t", concatenate,
         [](const Query& call) {
           return !call[1].hasItems() && summarize(call[1].asList()).isTensor();
         }},
        {"extend.t", concatenate},
        {"append.t", append},
        {"insert.t", insert},
        {"_set_item.t", replace},
        {"pop.t", pop},
        {"Delete.t", [](Op op) { return without(listToChange(op), op.input(1)); }},
        {"reverse.t",
         [](Op op) {
           return numbersOf(op, 0).slice(0, -1, -std::numeric_limits<int64_t>::max(), -1);
         }},
        {"mul.left_t mul.right_ mul.t", repeat},
        {"eq.int_list eq.float_list eq.bool_list", areEqual},
        {"ne.int_list ne.float_list ne.bool_list", [](Op op) { return ~areEqual(op); }},
        {"__contains__.int_list __contains__.float_list",
         [](Op op) { return countOf(equal(op.input(0), op.input(1))) > 0; }},
        {"any.bool any.int", [](Op op) { return countOf(op.input(0, DType::Bool)) > 0; }},
        {"all.bool all.int", [](Op op) { return equal(countOf(~op.input(0, DType::Bool)), 0); }},
        {"prim::tolist", toList},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
