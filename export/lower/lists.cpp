// Lists that are open at run time: a sequence of tensors, or a vector of numbers. An operator that
// changes its list gives the new one as its last result.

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

Tensor sequenceToChange(Op op) {
  const Tensor list = listToChange(op);
  if (!holdsTensors(list)) {
    throw Refusal(
        "it changes a list that depends on data, a branch or a loop; keep its contents in a "
        "tensor");
  }
  return list;
}

/// What is put into a sequence must be of the dtype of its other members.
Tensor memberFor(Op op, aten::Argument argument) {
  const Tensor member = op.input(argument);
  if (member.dtype() != dtypeOf(op.result(op.resultCount() - 1))) {
    throw Refusal("a list that is open at run time can only hold tensors of one dtype");
  }
  return member;
}

Results append(Op op) {
  const Tensor list = listToChange(op);
  if (holdsTensors(list)) return binary("SequenceInsert", list, memberFor(op, 1));
  return op.emit.concat({list, op.input(1, list.dtype()).reshape(Dims{1})}, 0);
}

Results insert(Op op) {
  const Tensor list = sequenceToChange(op);
  const Tensor length = lengthOf(list);
  const Tensor position = op.input(1);
  const Tensor fromFront =
      where(position < 0, binary("Max", position + length, 0), binary("Min", position, length));
  return op.emit.op("SequenceInsert", {list, memberFor(op, 2), fromFront});
}

Results replace(Op op) {
  const Tensor list = sequenceToChange(op);
  const Tensor position = where(op.input(1) < 0, op.input(1) + lengthOf(list), op.input(1));
  return op.emit.op("SequenceInsert",
                    {binary("SequenceErase", list, position), memberFor(op, 2), position});
}

Results pop(Op op) {
  const Tensor list = sequenceToChange(op);
  return Tensors{elementAt(list, op.input(1)), binary("SequenceErase", list, op.input(1))};
}

Results concatenate(Op op) {
  Tensor list = listToChange(op);
  if (!holdsTensors(list)) return op.emit.concat({list, op.input(1, list.dtype())}, 0);
  for (const Tensor& member : op.inputs(1)) list = binary("SequenceInsert", list, member);
  return list;
}

Results slice(Op op) {
  const Tensor list = op.input(0);
  if (holdsTensors(list) || !gt(op.integer("step"), 0).isTrue())
    throw Undecidable("the length of the list is not fixed");
  return list.slice(0, op.optionalInteger("start").value_or(0), op.optionalInteger("end"),
                    op.integer("step"));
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
        {"list.t copy.t prim::unchecked_cast", [](Op op) { return op.operand(0); }},
        {"sum.int sum.float sum.bool",
         [](Op op) { return op.promoted(0).reduce("ReduceSum", {}, false); }},
        {"slice.t", slice, always},
        {"add.t extend.t", concatenate},
        {"append.t", append},
        {"insert.t", insert},
        {"_set_item.t", replace},
        {"pop.t", pop},
        {"Delete.t",
         [](Op op) { return binary("SequenceErase", sequenceToChange(op), op.input(1)); }},
        {"mul.left_t mul.right_",
         Refuse{"it repeats a list a number of times that is not fixed; use a tensor's repeat"}},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
