#include "export/simplify/sizes.h"

#include <algorithm>

#include "csrc/shape/kernels/contents.h"

namespace shapeprop::onnx_side {
namespace {

// The first opsets with Mod, and with Min and Max of integers.
constexpr int64_t kHasMod = 10;
constexpr int64_t kHasIntegerExtrema = 12;

TensorFact oneInteger() { return {DType::Int64, Dims{1}}; }

}  // namespace

void SizeBuilder::offer(Expr expr, Source source) {
  // A congruence rewrites `H` to `32*q`, and `q` is spelled `H//32`: both forms are needed.
  for (const Expr form : {expr, expr.simplified()}) {
    if (!form.isConstant() && sourceOf(form) == nullptr) sources_.emplace(form, source);
  }
}

void SizeBuilder::offerDims(ValueId tensor) {
  const Dims dims = block_.tensor(tensor).shape.value_or(Dims());
  for (int64_t axis = 0; const Expr dim : dims) offer(dim, {tensor, axis++});
}

void SizeBuilder::offerDimsReluctantly(ValueId tensor) {
  const Dims dims = block_.tensor(tensor).shape.value_or(Dims());
  for (int64_t axis = 0; const Expr dim : dims) {
    if (!canCompute(dim.simplified())) offer(dim, {tensor, axis});
    ++axis;
  }
}

void SizeBuilder::offerLatest(ValueId tensor, const Dims& dims) {
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    for (const Expr form : {dims[axis], dims[axis].simplified()}) {
      const Source* earlier = form.isConstant() ? nullptr : sourceOf(form);
      if (!form.isConstant() && (earlier == nullptr || earlier->isProvisional)) {
        sources_.insert_or_assign(form, Source{tensor, axis, true});
      }
    }
  }
}

void SizeBuilder::offerElement(ValueId tensor) {
  const TensorFact& fact = block_.tensor(tensor);
  if (knownIntegers(fact) && fact.contents->size() == 1) {
    offer(soleElement(fact).integer(), {tensor, std::nullopt});
  }
}

const SizeBuilder::Source* SizeBuilder::sourceOf(Expr expr) const {
  const auto found = sources_.find(expr);
  if (found != sources_.end()) return &found->second;
  return outer_ != nullptr ? outer_->sourceOf(expr) : nullptr;
}

bool SizeBuilder::canCompute(Expr expr) const {
  if (expr.isConstant() || sourceOf(expr) != nullptr) return true;
  const Node& node = *expr.node();
  if (node.op == Op::Symbol) return node.isQuotient() && canCompute(Expr::of(node.symbol.base));
  bool possible = true;
  node.forEachChild(
      [&](const Node& child) { possible = possible && canCompute(Expr::of(&child)); });
  return possible;
}

std::optional<ValueId> SizeBuilder::build(const TensorFact& tensor) {
  const auto values = knownIntegers(tensor);
  const auto computable = [&](Expr value) { return canCompute(value); };
  if (!values || values->empty() || tensor.rank() > 1 ||
      !std::ranges::all_of(*values, computable)) {
    return std::nullopt;
  }
  if (tensor.rank() == 1) return vector(*values);
  return block_.emit("Squeeze", {operand(values->front())}, tensor);
}

ValueId SizeBuilder::vector(const Dims& values) {
  if (values.size() == 1) return operand(values.front());
  ValueIds pieces;
  for (auto next = values.begin(); next != values.end();) {
    if (next->isConstant()) {
      const auto end = std::find_if_not(next, values.end(), std::mem_fn(&Expr::isConstant));
      pieces.push_back(block_.constant(vectorTensor({next, end})));
      next = end;
      continue;
    }
    const Source* source = sourceOf(*next);
    if (source != nullptr && source->axis && block_.tensor(source->tensor).shape &&
        std::ranges::equal(block_.tensor(source->tensor).dims(), values, {}, &Expr::simplified)) {
      return shapeOf(source->tensor);
    }
    pieces.push_back(operand(*next++));
  }
  return block_.emit("Concat", pieces, vectorTensor(values), {integerAttribute("axis", 0)});
}

ValueId SizeBuilder::shapeOf(ValueId tensor) {
  return block_.emit("Shape", {tensor}, vectorTensor(block_.tensor(tensor).dims()));
}

ValueId SizeBuilder::read(const Source& source) {
  if (!source.axis) {
    if (block_.tensor(source.tensor).shape == Dims{1}) return source.tensor;
    return block_.emit("Reshape", {source.tensor, constant(1)}, oneInteger());
  }
  // ONNX Runtime's transformer optimizer misreads a `Shape` with `start` and `end`.
  return block_.emit("Gather", {shapeOf(source.tensor), constant(*source.axis)}, oneInteger());
}

ValueId SizeBuilder::constant(int64_t value) { return block_.constant(vectorTensor({value})); }

ValueId SizeBuilder::symbol(Expr symbol) { return read(*sourceOf(symbol)); }

ValueId SizeBuilder::operand(Expr expr) {
  for (const SizeBuilder* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->computed_.find(expr);
    if (found != scope->computed_.end()) return found->second;
  }
  const Source* source = sourceOf(expr);
  const ValueId value = source != nullptr ? read(*source) : lower(expr, *this);
  computed_.emplace(expr, value);
  // Later rewrites look at the elements, as when they ask whether a step is positive.
  if (!block_.tensor(value).contents) block_.model()[value].fact = vectorTensor({expr});
  return value;
}

ValueId SizeBuilder::binary(std::string_view op, ValueId a, ValueId b) {
  return block_.emit(op, {a, b}, oneInteger());
}

ValueId SizeBuilder::less(ValueId a, ValueId b) {
  return block_.emit("Less", {a, b}, TensorFact(DType::Bool, Dims{1}));
}

/// ONNX's Div truncates, which is one too many if the remainder's sign is not the divisor's.
ValueId SizeBuilder::floorDivide(ValueId a, ValueId b) {
  if (opset() >= kHasMod) return binary("Div", binary("Sub", a, binary("Mod", a, b)), b);
  const ValueId quotient = binary("Div", a, b);
  const ValueId rest = binary("Sub", a, binary("Mul", quotient, b));
  const ValueId zero = constant(0);
  const ValueId signedRest =
      block_.emit("Where", {less(b, zero), binary("Sub", zero, rest), rest}, oneInteger());
  return block_.emit("Where",
                     {less(signedRest, zero), binary("Sub", quotient, constant(1)), quotient},
                     oneInteger());
}

ValueId SizeBuilder::apply(Arithmetic operation, ValueId a, ValueId b) {
  switch (operation) {
    case Arithmetic::Add:
      return binary("Add", a, b);
    case Arithmetic::Subtract:
      return binary("Sub", a, b);
    case Arithmetic::Multiply:
      return binary("Mul", a, b);
    case Arithmetic::NonNegativeDiv:
      return binary("Div", a, b);
    case Arithmetic::FloorDiv:
      return floorDivide(a, b);
    case Arithmetic::Mod:
      if (opset() >= kHasMod) return binary("Mod", a, b);
      return binary("Sub", a, binary("Mul", floorDivide(a, b), b));
    case Arithmetic::Min:
    case Arithmetic::Max:
      break;
  }
  const bool least = operation == Arithmetic::Min;
  if (opset() >= kHasIntegerExtrema) return binary(least ? "Min" : "Max", a, b);
  return block_.emit("Where", {less(a, b), least ? a : b, least ? b : a}, oneInteger());
}

}  // namespace shapeprop::onnx_side
