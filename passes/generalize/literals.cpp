#include "passes/generalize/literals.h"

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/kernels/reshape.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
namespace ops = c10::aten;

constexpr int kMaxStoredDepth = 8;

/// What an argument is to its operator.
enum class Role : uint8_t { Reshaped, Unflattened, Expanded, Size, Position, Strided, Resized };

std::optional<Role> roleOf(std::string_view op, std::string_view argument) {
  const auto among = [](std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  if (among(op, {"view", "reshape", "_unsafe_view", "view_copy"})) return Role::Reshaped;
  if (op == "unflatten" && argument == "sizes") return Role::Unflattened;
  if (among(op, {"expand", "broadcast_to", "expand_copy"})) return Role::Expanded;
  if (op == "as_strided") return Role::Strided;
  if (op.find("upsample_") != op.npos && argument == "output_size") return Role::Resized;
  if (among(op, {"slice", "narrow", "select", "split", "split_with_sizes"}) &&
      !among(argument, {"dim", "step"})) {
    return Role::Position;
  }
  const bool isFactory = op.starts_with("new_") ||
                         among(op, {"zeros", "ones", "full", "empty", "rand", "randn", "randint"});
  if ((isFactory && argument == "size") || among(op, {"repeat", "tile"}) ||
      (op == "arange" && among(argument, {"start", "end"})) ||
      (among(op, {"linspace", "logspace"}) && argument == "steps") ||
      (among(op, {"eye", "randperm"}) && among(argument, {"n", "m"})) ||
      (among(op, {"tril_indices", "triu_indices"}) && among(argument, {"row", "col"}))) {
    return Role::Size;
  }
  return std::nullopt;
}

bool isStored(const jit::Value* value, int depth) {
  const jit::Node* node = value->node();
  if (node->kind() == prim::Constant || node->kind() == prim::GetAttr) return true;
  return depth < kMaxStoredDepth && !node->inputs().empty() && node->blocks().empty() &&
         std::ranges::all_of(
             node->inputs(), [&](const jit::Value* input) { return isStored(input, depth + 1); });
}

/// For an int or each element of a list, whether it is a literal. Empty if they cannot be told
/// apart.
std::vector<bool> literalElements(const jit::Value* value, const Fact& fact) {
  if (fact.is(Kind::Int)) return {fact.integer().isConstant() && shapeprop::isStored(value)};
  const auto isInt = [](const Fact& item) { return item.is(Kind::Int); };
  const auto onlyReads = [](const jit::Use& use) {
    const c10::FunctionSchema* schema = use.user->maybeSchema();
    return schema != nullptr && use.offset < schema->arguments().size() &&
           schema->arguments()[use.offset].alias_info() == nullptr;
  };
  if (!fact.is(Kind::List) || !fact.hasItems() || !std::ranges::all_of(fact.items(), isInt) ||
      !std::ranges::all_of(value->uses(), onlyReads)) {
    return {};
  }
  std::vector<bool> flags(fact.items().size(), true);
  if (value->node()->kind() == prim::Constant) return flags;
  if (value->node()->kind() != prim::ListConstruct) return {};
  for (size_t i = 0; i < flags.size(); ++i) {
    flags[i] = literalElements(value->node()->input(i), fact.items()[i]).front();
  }
  return flags;
}

Dims elementsOf(const Fact& fact) {
  Dims elements;
  for (const Fact& item : fact.hasItems() ? fact.items() : Facts{fact}) {
    elements.push_back(item.integer().simplified());
  }
  return elements;
}

/// Reads the arguments of one node.
class Finder {
 public:
  Finder(const c10::FunctionSchema& schema, const Facts& arguments, const SizeReader& reader)
      : schema_(schema), arguments_(arguments), reader_(reader) {}

  void read(size_t argument, Role role, const std::vector<bool>& literal) {
    const Dims stated = elementsOf(arguments_[argument]);
    if (role == Role::Reshaped || role == Role::Unflattened) {
      const Dims from = role == Role::Reshaped ? dims() : Dims{dims()[axis()]};
      add({argument, 0, stated, reader_.ofReshaped(stated, literal, from)});
    } else if (role == Role::Resized && std::ranges::all_of(literal, std::identity())) {
      const Dims spatial = subDims(dims(), -std::ssize(stated));
      if (spatial.size() != stated.size()) return;
      add({argument, 0, stated, reader_.ofResized(constantsOf(stated).value(), spatial)});
    } else {
      for (size_t i = 0; i < stated.size(); ++i) {
        // The customary ends of a slice are no sizes.
        const Range plausible{-Pool::kDefaultRange.hi * 64, Pool::kDefaultRange.hi * 64};
        if (!literal[i] || stated[i] == 0 || !plausible.contains(stated[i].value())) continue;
        add({argument, i, {stated[i]}, readOne(role, stated[i].value(), stated.size() - i)});
      }
    }
  }

  std::vector<Literal> found;

 private:
  const Dims& dims() const { return arguments_[0].tensor().dims(); }

  size_t axis() const {
    const auto position = static_cast<size_t>(schema_.argumentIndexWithName("dim").value_or(0));
    const auto dim = arguments_[position].integer().constant();
    if (!dim) throw Undecidable("the axis is not known");
    return normalizeAxis(*dim, dims());
  }

  Readings readOne(Role role, int64_t number, size_t fromEnd) const {
    if (role == Role::Position) return reader_.ofPosition(number, dims(), axis());
    if (role == Role::Strided) {
      return reader_.ofStrided(number, dims() + stridesOf(arguments_[0].tensor()).value_or(Dims()));
    }
    if (role != Role::Expanded) return reader_.ofSize(number);
    return reader_.ofExpanded(number,
                              fromEnd > dims().size() ? 1 : dims()[dims().size() - fromEnd]);
  }

  void add(Literal literal) {
    const Readings& readings = literal.readings;
    if (readings.size() > 1 || (readings.size() == 1 && readings[0].sizes != literal.stated)) {
      found.push_back(std::move(literal));
    }
  }

  const c10::FunctionSchema& schema_;
  const Facts& arguments_;
  const SizeReader& reader_;
};

}  // namespace

bool isStored(const jit::Value* value) { return isStored(value, 0); }

std::vector<Literal> literalsOf(const jit::Node* node, const Facts& arguments,
                                const SizeReader& reader) {
  const std::string_view op = node->kind().toUnqualString();
  const c10::FunctionSchema* schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
  if (schema == nullptr || node->inputs().empty()) return {};
  Finder finder(*schema, arguments, reader);
  for (size_t i = 0; i < std::min(arguments.size(), schema->arguments().size()); ++i) {
    const std::string& name = schema->arguments()[i].name();
    const auto role = name == "dtype" ? std::nullopt : roleOf(op, name);
    // Lists and strings have a `slice` and a `split` too.
    if (!role || (role != Role::Size && !arguments[0].isTensor())) continue;
    const std::vector<bool> literal = literalElements(node->input(i), arguments[i]);
    if (!literal.empty() && (role == Role::Reshaped || std::ranges::count(literal, true) > 0)) {
      finder.read(i, *role, literal);
    }
  }
  return finder.found;
}

Fact revised(const Fact& argument, const Literal& literal, const Dims& sizes) {
  if (!argument.hasItems()) return sizes.front();
  Facts items = argument.items();
  std::ranges::copy(sizes, items.begin() + static_cast<ptrdiff_t>(literal.firstElement));
  return Fact::list(std::move(items));
}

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

void LiteralRewriter::rewrite(jit::Node* node, const Literal& literal, const Dims& sizes) {
  jit::Value* old = node->input(literal.argument);
  if (old->type()->kind() != c10::TypeKind::ListType) {
    node->replaceInput(literal.argument, operand(sizes.front()));
    return;
  }
  const jit::WithInsertPoint before(node);
  std::vector<Value> elements = old->node()->inputs().vec();
  if (const auto list = jit::toIValue(old)) {
    for (const int64_t element : list->toIntVector()) elements.push_back(constant(element));
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] != literal.stated[i]) elements[literal.firstElement + i] = operand(sizes[i]);
  }
  jit::Node* list = graph_.insertNode(graph_.createList(c10::IntType::get(), elements));
  node->replaceInput(literal.argument, list->output());
}

}  // namespace shapeprop
