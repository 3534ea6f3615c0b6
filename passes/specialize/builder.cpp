#include "passes/specialize/builder.h"

#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using c10::TypeKind;

/// Whether a value of this type can stand in wherever the same object is expected.
bool isExact(const c10::Type& type) {
  return !type.isUnionType() && type.kind() != TypeKind::OptionalType &&
         type.kind() != TypeKind::AnyType && type.kind() != TypeKind::InterfaceType;
}

/// The one member of an optional or a union that is of this kind, or else `type` itself.
c10::TypePtr narrowed(const c10::TypePtr& type, TypeKind kind) {
  if (!type->isUnionType()) return type;
  const auto members = type->containedTypes();
  const auto isOfKind = [&](const c10::TypePtr& member) { return member->kind() == kind; };
  return std::ranges::count_if(members, isOfKind) == 1 ? *std::ranges::find_if(members, isOfKind)
                                                       : type;
}

}  // namespace

Builder::Builder(const Analysis& analysis) : analysis_(analysis), graph_(*analysis.program.graph) {}

Builder::Scope::~Scope() {
  for (; builder_.undo_.size() > size_; builder_.undo_.pop_back()) {
    if (const auto* expr = std::get_if<Expr>(&builder_.undo_.back())) {
      builder_.numbers_.erase(*expr);
    } else {
      builder_.objects_.erase(std::get<ObjectId>(builder_.undo_.back()));
    }
  }
}

void Builder::addSource(Expr expr, const Source& source) {
  for (const Expr form : {expr, latest(expr)}) {
    if (!form.isConstant() && numbers_.try_emplace(form, source).second) undo_.emplace_back(form);
  }
}

void Builder::offer(jit::Value* value, const Fact& fact) {
  if (!isExact(*value->type())) return;
  if (fact.is(Kind::Int) && value->type()->kind() == TypeKind::IntType) {
    addSource(fact.integer(), {value});
  }
  if (fact.id() != 0 && objects_.try_emplace(fact.id(), value).second)
    undo_.emplace_back(fact.id());
  if (!fact.isTensor() || !fact.tensor().shape) return;
  // A size that follows from the inputs is read there, not from what a lowering made of them.
  for (int64_t axis = 0; axis < fact.tensor().rank(); ++axis) {
    const Expr dim = fact.tensor().dim(axis);
    if (dim.isSymbol() || !dim.dependsOnlyOnInputs() || value->node()->kind() == prim::Param) {
      addSource(dim, {nullptr, value, axis});
    }
  }
}

jit::Value* Builder::find(const Fact& fact) const {
  if (fact.is(Kind::Int)) {
    const auto found = numbers_.find(latest(fact.integer()));
    return found == numbers_.end() ? nullptr : found->second.value;
  }
  const auto found = objects_.find(fact.id());
  return found == objects_.end() ? nullptr : found->second;
}

jit::Value* Builder::constant(const c10::IValue& value, const c10::TypePtr& type) {
  const jit::WithInsertPoint top(graph_.block()->nodes().front());
  if (value.isTensor()) return insertTensor(graph_, value.toTensor())->setType(type);
  if (!value.isObject()) return graph_.insertConstant(value)->setType(type);
  jit::Node* node = graph_.insertNode(graph_.create(prim::Constant));
  return node->ival_(c10::attr::value, value)->output()->setType(type);
}

jit::Value* Builder::constant(int64_t value) {
  Value& made = integers_[value];
  if (made == nullptr) made = constant(value, c10::IntType::get());
  return made;
}

jit::Value* Builder::call(c10::Symbol kind, at::ArrayRef<Value> inputs, const c10::TypePtr& type) {
  if (std::ranges::find(inputs, nullptr) != inputs.end()) return nullptr;
  return graph_.insertNode(graph_.create(kind, inputs))->output()->setType(type);
}

jit::Value* Builder::apply(Arithmetic operation, Value a, Value b) {
  static const std::map<Arithmetic, c10::Symbol> kKinds{
      {Arithmetic::Add, c10::aten::add},
      {Arithmetic::Subtract, c10::aten::sub},
      {Arithmetic::Multiply, c10::aten::mul},
      {Arithmetic::FloorDiv, c10::aten::floordiv},
      {Arithmetic::Mod, c10::aten::remainder},
      {Arithmetic::NonNegativeDiv, c10::aten::floordiv},
      {Arithmetic::Min, prim::min},
      {Arithmetic::Max, prim::max}};
  return call(kKinds.at(operation), {a, b}, c10::IntType::get());
}

jit::Value* Builder::operand(Expr expr) {
  if (expr.isConstant()) return constant(expr.value());
  const auto found = numbers_.find(expr);
  if (found == numbers_.end()) {
    Value made = lower(expr, *this);
    if (made != nullptr) addSource(expr, {made});
    return made;
  }
  Source& source = found->second;
  if (source.value == nullptr) {
    // Read at once, before anything can change the tensor's shape in place.
    jit::Node* producer = source.tensor->node();
    jit::Node* const user = graph_.insertPoint();
    const jit::WithInsertPoint early(producer->next());
    source.value = call(c10::aten::size, {source.tensor, graph_.insertConstant(source.axis)},
                        c10::IntType::get());
    source.value->node()->copyMetadata(user);
  }
  return source.value;
}

jit::Value* Builder::buildCondition(const Cond& condition) {
  const auto type = c10::BoolType::get();
  if (condition.isDecided()) return constant(condition.isTrue(), type);
  if (condition.parts().empty()) {
    // The other parts of a condition may be what keeps a divisor from being 0.
    if (condition.expr().hasSymbolicDivisor()) return nullptr;
    const c10::Symbol equality =
        condition.kind() == Cond::Kind::Zero ? c10::aten::eq : c10::aten::ne;
    return call(condition.kind() == Cond::Kind::NonNegative ? c10::aten::ge : equality,
                {operand(condition.expr()), constant(0)}, type);
  }
  Value result = buildCondition(condition.parts().front());
  for (const Cond& part : condition.parts().subspan(1)) {
    result = call(condition.kind() == Cond::Kind::All ? c10::aten::__and__ : c10::aten::__or__,
                  {result, buildCondition(part)}, type);
  }
  return result;
}

jit::Value* Builder::buildObject(const Fact& fact) {
  const ModelState::Entry* entry = analysis_.backEnd ? analysis_.state.find(fact.id()) : nullptr;
  // Packed parameters are the only objects that export takes apart.
  const bool isPacked = entry != nullptr && fact.is(Kind::Object) && entry->value.isCustomClass();
  if (entry == nullptr || !(fact.isTensor() || isPacked)) return find(fact);
  Value& made = modelObjects_[fact.id()];
  if (made == nullptr) {
    made = constant(entry->value, isPacked ? entry->value.type() : c10::TensorType::get());
  }
  return made;
}

jit::Value* Builder::buildContainer(const Fact& fact, const c10::TypePtr& stated) {
  const bool isDict = fact.is(Kind::Dict);
  const TypeKind expected = isDict                ? TypeKind::DictType
                            : fact.is(Kind::List) ? TypeKind::ListType
                                                  : TypeKind::TupleType;
  const c10::TypePtr type = narrowed(stated, expected);
  if (type->kind() != expected || (isDict ? !fact.record().known : !fact.hasItems()))
    return nullptr;
  const Facts& items = isDict ? fact.record().values : fact.items();
  if (type->isSubtypeOf(*c10::ListType::ofInts())) {
    std::vector<int64_t> numbers;
    for (const Fact& item : items) {
      if (item.is(Kind::Int) && latest(item.integer()).isConstant()) {
        numbers.push_back(latest(item.integer()).value());
      }
    }
    if (numbers.size() == items.size()) return graph_.insertConstant(numbers);
  }
  std::vector<Value> inputs;
  for (size_t i = 0; i < items.size(); ++i) {
    if (isDict) inputs.push_back(build(fact.record().keys[i], type->containedType(0)));
    inputs.push_back(build(items[i], type->containedType(fact.is(Kind::Tuple) ? i
                                                         : isDict             ? 1
                                                                              : 0)));
  }
  return std::ranges::count(inputs, nullptr) > 0 ? nullptr : insertContainer(graph_, type, inputs);
}

jit::Value* Builder::build(const Fact& fact, const c10::TypePtr& type) {
  switch (fact.kind()) {
    case Kind::None:
      return constant({}, c10::NoneType::get());
    case Kind::Int:
      return operand(latest(fact.integer()));
    case Kind::Bool:
      return buildCondition(analysis_.backEnd ? fact.truth().simplified() : fact.truth());
    case Kind::Float:
      return fact.real().constant() ? constant(*fact.real().constant(), c10::FloatType::get())
                                    : find(fact);
    case Kind::Str:
      return constant(fact.text(), c10::StringType::get());
    case Kind::Device:
      return constant(c10::Device(fact.text()), c10::DeviceObjType::get());
    case Kind::Tensor:
    case Kind::Object:
      return buildObject(fact);
    case Kind::List:
    case Kind::Tuple:
    case Kind::Dict:
      return buildContainer(fact, type);
    default:
      return nullptr;
  }
}

jit::Value* Builder::build(const Dims& dims) {
  return build(Fact::intList(dims), c10::ListType::ofInts());
}

InsertBefore::~InsertBefore() {
  const auto adopt = [&](jit::Node* made) { made->copyMetadata(node_); };
  for (jit::Node* made = previous_->next(); made != node_; made = made->next()) {
    adopt(made);
    for (jit::Block* block : made->blocks()) forEachNode(block, adopt);
  }
}

}  // namespace shapeprop
