#include "passes/generalize/rewriter.h"

#include <ATen/ops/arange.h>

#include <format>

namespace shapeprop {

using Kind = Fact::Kind;
namespace ops = c10::aten;

LiteralRewriter::LiteralRewriter(const Analysis& analysis)
    : graph_(*analysis.program.graph), start_(graph_.nodes().front()) {
  const auto inputs = graph_.inputs().slice(analysis.program.firstArgument());
  for (size_t i = 0; i < inputs.size(); ++i) {
    findSources(analysis.inputs[i].fact, [input = inputs[i]] { return input; });
  }
}

void LiteralRewriter::findSources(const Fact& fact, const std::function<Value()>& read) {
  const auto present = [this, read] {
    jit::Value* value = read();
    const auto optional = value->type()->cast<c10::OptionalType>();
    return optional ? graph_.insertUncheckedCast(value, optional->getElementType()) : value;
  };
  if (fact.is(Kind::Int)) sources_.emplace_back(fact.integer(), present);
  for (int64_t axis = 0; fact.isTensor() && fact.tensor().shape && axis < fact.tensor().rank();
       ++axis) {
    sources_.emplace_back(fact.tensor().dim(axis), [this, present, axis] {
      return graph_.insert(ops::size, {present(), axis});
    });
  }
  for (size_t i = 0; fact.hasItems() && i < fact.items().size(); ++i) {
    findSources(fact.items()[i], [this, present, i] {
      jit::Value* whole = present();
      jit::Value* index = constant(static_cast<int64_t>(i));
      const auto tuple = whole->type()->cast<c10::TupleType>();
      if (!tuple) return graph_.insert(ops::__getitem__, {whole, index});
      return graph_.insertNode(graph_.createTupleIndex(whole, index, tuple->elements()[i]))
          ->output();
    });
  }
  for (size_t i = 0; fact.is(Kind::Dict) && i < fact.record().keys.size(); ++i) {
    findSources(fact.record().values[i], [this, present, key = fact.record().keys[i]] {
      const c10::IValue value =
          key.is(Kind::Str) ? c10::IValue(key.text()) : c10::IValue(key.integer().value());
      return graph_.insert(ops::__getitem__, {present(), graph_.insertConstant(value)});
    });
  }
}

jit::Value* LiteralRewriter::symbol(Expr symbol) {
  const auto alone = [&](Expr size) { return size == symbol; };
  const auto isDirect = [&](Expr other) {
    return other != symbol &&
           std::ranges::any_of(sources_, [&](const auto& source) { return source.first == other; });
  };
  // `P` of a dim `P + T`, where `T` is a dim of its own.
  const auto offset = [&](Expr size) {
    return size.mentions(symbol) && std::ranges::all_of((size - symbol).symbols(), isDirect);
  };
  const jit::WithInsertPoint atStart(start_);
  for (const auto& [size, read] : sources_) {
    if (alone(size)) return read();
  }
  for (const auto& [size, read] : sources_) {
    if (offset(size)) return apply(Arithmetic::Subtract, read(), operand(size - symbol));
  }
  throw ModelError("cannot compute '" + symbol.str() + "' from the inputs: make it a dim of one");
}

jit::Value* LiteralRewriter::operand(Expr expr) {
  if (const auto known = computed_.find(expr); known != computed_.end()) return known->second;
  const jit::WithInsertPoint atStart(start_);
  jit::Value* value = lower(expr, *this);
  return computed_[expr] = value;
}

jit::Value* LiteralRewriter::apply(Arithmetic operation, Value a, Value b) {
  static const std::map<Arithmetic, c10::Symbol> kOperators{
      {Arithmetic::Add, ops::add},           {Arithmetic::Subtract, ops::sub},
      {Arithmetic::Multiply, ops::mul},      {Arithmetic::NonNegativeDiv, ops::floordiv},
      {Arithmetic::FloorDiv, ops::floordiv}, {Arithmetic::Mod, ops::remainder},
      {Arithmetic::Min, prim::min},          {Arithmetic::Max, prim::max}};
  return graph_.insert(kOperators.at(operation), {a, b});
}

void LiteralRewriter::rewrite(jit::Node* node, const Literal& literal, size_t reading) {
  const jit::WithInsertPoint before(node);
  jit::Value* old = node->input(literal.argument);
  const Reading& chosen = literal.readings[reading];
  // Several literals may lie in one constant, which the first of them replaces.
  constants_.try_emplace({node, literal.argument}, tensorOf(old));
  if (literal.kind == Literal::Kind::Tensor) {
    node->replaceInput(literal.argument, tensor(*literal.patterns[reading], chosen.sizes));
  } else if (literal.kind == Literal::Kind::Number) {
    node->replaceInput(literal.argument, number(node, literal, chosen));
  } else if (old->type()->kind() != c10::TypeKind::ListType) {
    node->replaceInput(literal.argument, operand(chosen.sizes.front()));
  } else {
    std::vector<Value> elements = old->node()->inputs().vec();
    if (const auto list = jit::toIValue(old)) {
      for (const int64_t element : list->toIntVector()) elements.push_back(constant(element));
    }
    for (size_t i = 0; i < chosen.sizes.size(); ++i) {
      if (chosen.sizes[i] == literal.stated[i]) continue;
      elements[literal.firstElement + i] = operand(chosen.sizes[i]);
    }
    node->replaceInput(literal.argument, list(elements));
  }
}

jit::Value* LiteralRewriter::list(const std::vector<Value>& integers) {
  return graph_.insertNode(graph_.createList(c10::IntType::get(), integers))->output();
}

jit::Value* LiteralRewriter::tensor(const Pattern& pattern, const Dims& dims) {
  // Every use gets the same tensor, as one of them may write to it.
  Value& made = tensors_[{&pattern, describe(dims)}];
  if (made != nullptr) return made;
  std::vector<Value> sizes;
  for (const Expr dim : dims) sizes.push_back(operand(dim));
  std::vector<Value> arguments{list(sizes)};
  for (const at::Tensor& table : pattern.tables) arguments.push_back(graph_.insertConstant(table));
  return made = jit::insertGraph(graph_, *pattern.graph, arguments).front();
}

jit::Value* LiteralRewriter::number(jit::Node* node, const Literal& literal,
                                    const Reading& reading) {
  jit::Value* old = node->input(literal.argument);
  const std::optional<at::Tensor>& stored = constants_.at({node, literal.argument});
  const auto [scale, power] = reading.formula;
  Value value = operand(reading.sizes.front());
  const bool isInteger = stored ? !stored->is_floating_point() : old->type() == c10::IntType::get();
  if (isInteger && power == 1 && scale == std::round(scale)) {
    if (scale != 1) value = apply(Arithmetic::Multiply, value, constant(std::llround(scale)));
  } else {
    value = graph_.insert(ops::Float, {value});
    if (power == 0) value = graph_.insert(ops::log, {value});
    if (std::abs(power) == 0.5) value = graph_.insert(ops::sqrt, {value});
    if (std::abs(power) == 2) value = graph_.insert(ops::mul, {value, value});
    if (power < 0 || scale != 1)
      value = graph_.insert(power < 0 ? ops::div : ops::mul, {scale, value});
  }
  if (!stored) return value;
  if (literal.firstElement == Literal::kEveryElement)
    return graph_.insert(ops::full_like, {old, value});
  // A Python number takes less part in type promotion than a tensor does.
  if (stored->unsafeGetTensorImpl()->is_wrapped_number() && literal.argument == 1 &&
      among(node->kind().toUnqualString(), {"add", "sub", "mul", "div", "rsub", "floor_divide"})) {
    return value;
  }
  if (stored->dim() == 0) {
    return graph_.insert(ops::scalar_tensor, {value},
                         {jit::NamedValue("dtype", stored->scalar_type())});
  }
  const at::Tensor isElement = at::arange(stored->numel(), stored->device())
                                   .view(stored->sizes())
                                   .eq(static_cast<int64_t>(literal.firstElement));
  return graph_.insert(ops::masked_fill, {old, graph_.insertConstant(isElement), value});
}

void LiteralRewriter::fix(Expr symbol, int64_t size) {
  const jit::WithInsertPoint atStart(start_);
  jit::Value* differs = graph_.insert(ops::ne, {this->symbol(symbol), size});
  jit::Node* check = graph_.insertNode(graph_.create(prim::If, {differs}, 0));
  const jit::WithInsertPoint failing(check->addBlock());
  check->addBlock();
  const std::string message = std::format("the trace holds only for {} == {}", symbol.str(), size);
  graph_.insertNode(graph_.create(
      prim::RaiseException,
      {graph_.insertConstant(message), graph_.insertConstant("builtins.ValueError")}, 0));
}

}  // namespace shapeprop
