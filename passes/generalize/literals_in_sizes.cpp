// Integer arguments: shapes, positions, counts and amounts.

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/kernels/reshape.h"
#include "passes/generalize/literals.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

constexpr int kMaxLookahead = 6;
constexpr size_t kMaxReadings = 16;
/// The customary ends of a slice are no sizes.
constexpr Range kPlausible{-Pool::kDefaultRange.hi * 64, Pool::kDefaultRange.hi * 64};

/// What an argument is to its operator.
enum class Role : uint8_t {
  Reshaped,
  Unflattened,
  Expanded,
  Repeats,
  Size,
  Position,
  Strided,
  Resized,
  Window,
  Padding,
  Setting,
};

bool isReshape(std::string_view op) {
  return among(op, {"view", "reshape", "_unsafe_view", "view_copy"});
}

std::optional<Role> roleOf(std::string_view op, std::string_view argument) {
  if (among(argument, {"dtype", "dim", "step"})) return std::nullopt;
  if (isReshape(op)) return Role::Reshaped;
  if (op == "unflatten" && argument == "sizes") return Role::Unflattened;
  if (among(op, {"expand", "broadcast_to", "expand_copy"})) return Role::Expanded;
  if (among(op, {"repeat", "tile"}) || argument == "repeats") return Role::Repeats;
  if (op == "as_strided") return Role::Strided;
  if (argument == "pad" || (op.find("_pad") != op.npos && argument == "padding")) {
    return Role::Padding;
  }
  if (op == "repeat_interleave") return Role::Size;
  if (argument == "output_size" || (op.starts_with("fft_") && argument == "s"))
    return Role::Resized;
  if (argument == "normalized_shape" ||
      (op.find("pool") != op.npos && among(argument, {"kernel_size", "stride"}))) {
    return Role::Window;
  }
  if (among(op, {"slice", "narrow", "select", "split", "split_with_sizes", "tensor_split"}) ||
      (among(op, {"topk", "kthvalue"}) && argument == "k") || argument == "shifts" ||
      (op.starts_with("fft_") && argument == "n") || (op == "unfold" && argument == "size")) {
    return Role::Position;
  }
  const bool isFactory =
      op.starts_with("new_") || among(op, {"zeros", "ones", "full", "empty", "rand", "randn",
                                           "randint", "affine_grid_generator", "resize"});
  if ((isFactory && argument == "size") || among(op, {"NumToTensor", "tensor", "as_tensor"}) ||
      (op == "arange" && among(argument, {"start", "end"})) ||
      among(argument, {"steps", "window_length"}) ||
      (among(op, {"eye", "randperm"}) && among(argument, {"n", "m"})) ||
      (among(op, {"tril_indices", "triu_indices"}) && among(argument, {"row", "col"}))) {
    return Role::Size;
  }
  if (among(argument, {"groups", "diagonal", "offset", "num_classes", "minlength", "length", "high",
                       "chunks", "num_samples"})) {
    return Role::Setting;
  }
  return std::nullopt;
}

/// For an int or each element of a list, whether it is a literal. Empty if they cannot be told
/// apart.
std::vector<bool> literalElements(const jit::Value* value, const Fact& fact) {
  if (fact.is(Kind::Int)) return {fact.integer().isConstant() && isStored(value)};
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

std::vector<int64_t> integersOf(const jit::Value* value) {
  std::vector<int64_t> integers;
  for (const auto number : numbersOf(value)) {
    integers.push_back(number && std::abs(*number) < 1e12 ? static_cast<int64_t>(*number) : -1);
  }
  return integers;
}

/// The value of a constant, or of an attribute of `self`. Else None.
c10::IValue storedValue(const jit::Value* value, const std::optional<jit::Module>& self) {
  const jit::Node* node = value->node();
  if (node->kind() == prim::Param && value->offset() == 0 && self) return self->_ivalue();
  if (node->kind() != prim::GetAttr) return jit::toIValue(value).value_or(c10::IValue());
  const c10::IValue owner = storedValue(node->input(), self);
  return owner.isObject() ? owner.toObjectRef().getAttr(node->s(c10::attr::name)) : c10::IValue();
}

/// The walk has not reached the weight of a convolution yet.
std::vector<int64_t> shapeOfWeight(const jit::Value* value, const Traces& traces) {
  if (const c10::IValue weight = storedValue(value, traces.self); weight.isTensor()) {
    return weight.toTensor().sizes().vec();
  }
  const auto type = value->type()->cast<c10::TensorType>();
  return (type ? type->sizes().concrete_sizes() : std::nullopt).value_or(std::vector<int64_t>());
}

/// Follows the padded tensor to the window or the reshape that it was padded for.
PaddingUse useOfPadding(const jit::Node* node, size_t fromEnd, Traces& traces) {
  for (int hop = 0; hop < kMaxLookahead && node->outputs().size() == 1; ++hop) {
    const auto& uses = node->output()->uses();
    const auto use = std::ranges::find_if(uses, [](const jit::Use& each) {
      return each.offset == 0 && each.user->kind() != c10::aten::size;
    });
    if (use == uses.end()) break;
    node = use->user;
    const c10::FunctionSchema* schema = traces.operators.find(node).schema;
    if (schema == nullptr) break;
    if (isReshape(node->kind().toUnqualString())) return {0, 0, integersOf(node->input(1))};
    const auto along = [&](const char* name) -> int64_t {
      const auto position = schema->argumentIndexWithName(name);
      const auto list = position ? integersOf(node->input(*position)) : std::vector<int64_t>();
      return fromEnd < list.size() ? list[list.size() - 1 - fromEnd] : 0;
    };
    if (along("stride") == 0) continue;
    const std::vector<int64_t> weight = shapeOfWeight(node->inputs()[1], traces);
    const int64_t kernel =
        fromEnd < weight.size() ? weight[weight.size() - 1 - fromEnd] : along("kernel_size");
    return {kernel > 0 ? (kernel - 1) * std::max<int64_t>(along("dilation"), 1) + 1 : 0,
            along("stride"),
            {}};
  }
  return {};
}

/// Reads one argument.
class Finder {
 public:
  Finder(const Step& step, size_t argument, std::vector<bool> literal, std::vector<Literal>& found)
      : step_(step),
        reader_(step.reader),
        argument_(argument),
        stated_(elementsOf(step.arguments[argument])),
        literal_(std::move(literal)),
        found_(found) {}

  void read(Role role) {
    const auto numbers =
        std::ranges::count(literal_, false) == 0 ? constantsOf(stated_) : std::nullopt;
    if (role == Role::Reshaped || role == Role::Unflattened) {
      const Dims from = role == Role::Reshaped ? dims() : Dims{dims()[axis(0)]};
      if (add(0, stated_.size(), reader_.ofReshaped(stated_, literal_, from))) return;
    } else if (numbers && (role == Role::Resized || role == Role::Window)) {
      if (stated_.size() > dims().size()) return;
      // `fold` makes the axes that it is given the sizes of.
      const Dims last =
          step_.op == "col2im" ? Dims(stated_.size(), 0) : subDims(dims(), -std::ssize(stated_));
      if (add(0, stated_.size(),
              role == Role::Window ? reader_.ofWindow(*numbers, last)
                                   : reader_.ofResized(*numbers, last))) {
        return;
      }
    }
    for (size_t i = 0; i < stated_.size(); ++i) {
      if (role == Role::Padding && i % 2 == 0 && readPadding(i)) {
        ++i;
      } else if (literal_[i] && kPlausible.contains(stated_[i].value())) {
        if (add(i, 1, stated_[i] == 0 ? Readings{{{0}}} : readOne(role, i))) continue;
        if (!add(i, 1, reader_.ofVarying(samplesOf(i)))) found_.push_back({argument_, i, {}, {}});
      }
    }
  }

 private:
  const Dims& dims() const { return step_.arguments[0].tensor().dims(); }

  size_t axis(size_t element) const {
    const Fact* given = nullptr;
    for (const char* name : {"dim", "dims", "dimension"}) given = given ? given : step_.find(name);
    const Dims axes = given && !given->isNone() ? elementsOf(*given) : Dims();
    const auto dim =
        axes.empty() ? std::nullopt : axes[std::min(element, axes.size() - 1)].constant();
    if (!dim) throw Undecidable("the axis is not known");
    return normalizeAxis(*dim, dims());
  }

  Samples samplesOf(size_t element) const {
    Samples samples;
    for (const jit::Value* value : step_.traces.twins.of(step_.node, argument_)) {
      const auto numbers = numbersOf(value);
      if (element >= numbers.size() || !numbers[element]) return {};
      samples.push_back(*numbers[element]);
    }
    return samples;
  }

  bool readPadding(size_t first) {
    if (first + 1 >= stated_.size() || first / 2 >= dims().size() || !literal_[first] ||
        !literal_[first + 1] || !kPlausible.contains(stated_[first].value()) ||
        !kPlausible.contains(stated_[first + 1].value())) {
      return false;
    }
    const Expr dim = dims()[dims().size() - 1 - first / 2];
    PaddingUse use = useOfPadding(step_.node, first / 2, step_.traces);
    // TensorFlow pads only with a constant.
    const Fact* mode = step_.find("mode");
    if (step_.op.find("_pad") != step_.op.npos
            ? step_.op != "constant_pad_nd"
            : mode && mode->is(Kind::Str) && mode->text() != "constant") {
      if (use.kernel != use.stride) use.stride = 0;
    }
    return add(first, 2,
               reader_.ofPadding(stated_[first].value(), stated_[first + 1].value(), dim, use));
  }

  Readings readOne(Role role, size_t i) const {
    const int64_t number = stated_[i].value();
    const size_t fromEnd = stated_.size() - i;
    const auto ownDim = [&] {
      return fromEnd > dims().size() ? 1 : dims()[dims().size() - fromEnd].simplified();
    };
    switch (role) {
      case Role::Position:
        return reader_.ofPosition(number, dims(), axis(i));
      case Role::Strided:
        return reader_.ofStrided(number,
                                 dims() + stridesOf(step_.arguments[0].tensor()).value_or(Dims()));
      case Role::Expanded:
        return reader_.ofExpanded(number, ownDim(), i == 0);
      case Role::Repeats:
        if (step_.op != "repeat_interleave") return reader_.ofRepeats(number, ownDim(), i == 0);
        if (step_.find("dim") == nullptr || step_.find("dim")->isNone())
          return reader_.ofSize(number);
        return reader_.ofRepeats(number, dims()[axis(0)].simplified(), axis(0) == 0);
      case Role::Size:
      case Role::Resized:
        return reader_.ofSize(number, fromEnd > 1 ? reader_.valueOf(stated_[i + 1]) : std::nullopt);
      default:
        return reader_.ofSetting(number);
    }
  }

  /// Returns false if the other traces leave no reading.
  bool add(size_t first, size_t count, Readings readings) {
    const Dims stated = subDims(stated_, static_cast<int64_t>(first), first + count);
    if (readings.empty()) readings.push_back({stated});
    for (size_t i = 0; step_.traces.sizes.size() > 1 && i < count; ++i) {
      const Samples samples = samplesOf(first + i);
      std::erase_if(readings,
                    [&](const Reading& each) { return !reader_.fits(each.sizes[i], samples); });
    }
    if (readings.empty()) return false;
    readings.resize(std::min(readings.size(), kMaxReadings));
    if (readings.size() > 1 || readings[0].sizes != stated) {
      found_.push_back({argument_, first, stated, std::move(readings)});
    }
    return true;
  }

  const Step& step_;
  const SizeReader& reader_;
  size_t argument_;
  Dims stated_;
  std::vector<bool> literal_;
  std::vector<Literal>& found_;
};

}  // namespace

bool findSizes(const Step& step, size_t argument, std::vector<Literal>& found) {
  const Fact& fact = step.arguments[argument];
  if (!fact.is(Kind::Int) && !fact.is(Kind::List)) return false;
  auto role = roleOf(step.op, step.nameOf(argument));
  // Lists and strings have a `slice` and a `split` too.
  if (role && role != Role::Size && role != Role::Setting && !step.arguments[0].isTensor())
    role.reset();
  if (!role && !step.traces.twins.differ(step.node, argument)) return false;
  std::vector<bool> literal = literalElements(step.node->input(argument), fact);
  if (literal.empty()) return false;
  if (role == Role::Reshaped || std::ranges::count(literal, true) > 0) {
    Finder(step, argument, std::move(literal), found).read(role.value_or(Role::Setting));
  }
  return true;
}

}  // namespace shapeprop
