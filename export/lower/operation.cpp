#include "export/lower/operation.h"

#include <algorithm>

#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/merge.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;

bool isKnownNumber(const Emitter& emit, const Fact& fact) {
  return (fact.is(Kind::Int) && emit.knows(fact.integer())) ||
         (fact.is(Kind::Float) && fact.real().constant()) ||
         (fact.is(Kind::Bool) && fact.truth().simplified().isDecided());
}

Tensor materializeList(Emitter& emit, const Lowered& list) {
  const std::vector<Lowered>& members = list.members.value();
  const Fact element = summarize(list.fact.asList());
  const auto isKnownInteger = [&](const Lowered& member) {
    return member.fact.is(Kind::Int) && emit.knows(member.fact.integer());
  };
  Tensors parts;
  if (element.isTensor()) {
    if (members.empty())
      return emit.op("SequenceEmpty", {}, {{"dtype", onnxCode(dtypeOf(element))}});
    for (const Lowered& member : members) parts.push_back(member.materialize(emit));
    if (std::ranges::count(parts, parts[0].dtype(), &Tensor::dtype) < std::ssize(parts)) {
      throw Refusal("a list that is open at run time can only hold tensors of one dtype");
    }
    return emit.op("SequenceConstruct", parts);
  }
  if (std::ranges::all_of(members, isKnownInteger)) {
    Dims values;
    for (const Lowered& member : members) values.push_back(member.fact.integer());
    return emit.shape(values).to(element.isNumber() ? dtypeOf(element) : DType::Int64);
  }
  for (const Lowered& member : members) parts.push_back(member.materialize(emit).reshape(Dims{1}));
  return emit.concat(parts, 0);
}

}  // namespace

DType dtypeOf(const Fact& fact) {
  if (fact.is(Kind::List)) return dtypeOf(summarize(fact.asList()));
  return fact.isTensor() ? fact.tensor().dtype : scalarType(fact);
}

Lowered Lowered::list(const Tensors& members) {
  Lowered list;
  list.members.emplace(members.begin(), members.end());
  return list;
}

Tensor Lowered::materialize(Emitter& emit) const {
  if (tensor) return tensor;
  if (members) return materializeList(emit, *this);
  if (fact.isNone()) return {};
  if (fact.isNumber()) return emit.scalar(fact, dtypeOf(fact));
  throw Undecidable("an operand is not known");
}

const Lowered& Operation::operand(Argument argument) const {
  static const Lowered kNone = [] {
    Lowered none;
    none.fact = Fact::none();
    return none;
  }();
  for (size_t position = 0; position < size(); ++position) {
    if (&arguments()[position] == &(*this)[argument]) return *operands_[position];
  }
  return kNone;
}

Tensor Operation::input(Argument argument, DType dtype) const {
  const Fact& fact = (*this)[argument];
  const bool isSingle = fact.isTensor() && fact.tensor().shape == Dims();
  const Fact number = isSingle ? soleElement(fact.tensor()) : fact;
  const bool isAtHand = isSingle && dtypeOf(fact) == dtype;
  return isKnownNumber(emit, number) && !isAtHand ? emit.scalar(number, dtype)
                                                  : input(argument).to(dtype);
}

Tensors Operation::inputs(Argument argument) const {
  const Lowered& list = operand(argument);
  Tensors members;
  if (list.members) {
    for (const Lowered& member : *list.members) members.push_back(member.materialize(emit));
    return members;
  }
  for (size_t i = 0; i < elementsOf(list.fact).size(); ++i) {
    const Tensor position = emit.constant(static_cast<double>(i), DType::Int64);
    members.push_back(emit.op("SequenceAt", {list.tensor, position}));
  }
  return members;
}

double Operation::number(Argument argument) const {
  const Fact& fact = (*this)[argument];
  const Fact real = convert(fact.isTensor() ? soleElement(fact.tensor()) : fact, DType::Float64);
  if (real.is(Kind::Float) && real.real().constant()) return *real.real().constant();
  throw Undecidable("a number is not a constant");
}

bool Operation::isDefault(Argument argument, double value) const {
  const Fact& fact = (*this)[argument];
  const Fact real = convert(fact, DType::Float64);
  return fact.isNone() || (real.is(Kind::Float) && real.real().constant() == value);
}

Axes Operation::perAxis(Argument argument, int64_t count) const {
  Axes values = axes(argument);
  if (values.size() == 1) values.assign(static_cast<size_t>(count), values[0]);
  return values;
}

DType Operation::type(size_t position) const {
  const DType dtype = dtypeOf(result(position));
  if (dtype == DType::Unknown) throw Undecidable("the dtype of its result is not known");
  return dtype;
}

std::optional<Dims> Operation::resultDims() const {
  const bool isKnown = result().isTensor() && result().tensor().shape;
  return isKnown && emit.knows(result().tensor().dims()) ? result().tensor().shape : std::nullopt;
}

}  // namespace shapeprop::onnx_side
