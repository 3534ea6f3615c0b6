#include "export/simplify/block.h"

#include <algorithm>

#include "csrc/shape/kernels/axes.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;

/// Longer tensors are weights, which are not worth a comparison.
constexpr size_t kMaxComparedBytes = 1 << 16;

/// Bytes that are equal only if all that was added to them is.
class Key {
 public:
  template <typename Number>
  void add(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  template <typename Items>
  void addAll(const Items& items) {
    add(items.size());
    bytes_.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(items[0]));
  }
  void addExpr(Expr expr) {
    expr = expr.simplified();
    add(reinterpret_cast<uintptr_t>(expr.node()));
    add(expr.value());
  }
  void addType(const TensorFact& tensor) {
    add(tensor.dtype);
    add(tensor.rank());
    for (const Expr dim : tensor.dims()) addExpr(dim);
  }
  /// False if the elements are not known well enough to compare.
  bool addContents(const TensorFact& tensor) {
    if (!tensor.contents || !(isConstant(tensor) || knownIntegers(tensor))) return false;
    addType(tensor);
    for (const Fact& element : *tensor.contents) {
      if (element.is(Kind::Int)) addExpr(element.integer());
      if (element.is(Kind::Float)) add(element.real().constant().value());
      if (element.is(Kind::Bool)) add(element.truth().simplified().isTrue());
    }
    return true;
  }
  bool addAttribute(const Attribute& attribute) {
    if (attribute.graph != nullptr || !attribute.texts.empty()) return false;
    if (attribute.text.size() > kMaxComparedBytes) return false;
    addAll(attribute.name);
    add(attribute.integer);
    add(attribute.real);
    addAll(attribute.integers);
    addAll(attribute.reals);
    addAll(attribute.text);
    if (!attribute.value.isTensor()) return true;
    if (attribute.text.empty()) return addContents(attribute.value.tensor());
    addType(attribute.value.tensor());
    return true;
  }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

bool isRandom(std::string_view op) {
  return op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" || op == "Dropout";
}

bool hasAllElements(const TensorFact& tensor) {
  return tensor.contents && tensor.shape && constantsOf(*tensor.shape) &&
         product(*tensor.shape) == std::ssize(*tensor.contents);
}

}  // namespace

std::optional<std::string> computationKey(const Model& model, const GraphNode& node) {
  if (node.function != nullptr || findRule(node) == nullptr || isRandom(node.op)) return {};
  Key key;
  key.addAll(node.op);
  key.addAll(node.inputs);
  key.add(node.outputs.size());
  for (const ValueId output : node.outputs) {
    if (output != kAbsent && !model[output].fact.isTensor()) return std::nullopt;
    key.add(output == kAbsent);
  }
  for (const Attribute& attribute : node.attributes) {
    if (!key.addAttribute(attribute)) return std::nullopt;
  }
  return key.take();
}

bool isConstant(const TensorFact& tensor) {
  const DType dtype = tensor.dtype;
  const auto isFixed = [&](const Fact& element) {
    if (dtype == DType::Bool)
      return element.is(Kind::Bool) && element.truth().simplified().isDecided();
    if (dtype == DType::Float32 || dtype == DType::Float64) {
      return element.is(Kind::Float) && element.real().constant();
    }
    return element.is(Kind::Int) && element.integer().constant();
  };
  const bool writable = dtype == DType::Int64 || dtype == DType::Int32 || dtype == DType::Bool ||
                        dtype == DType::Float32 || dtype == DType::Float64;
  return writable && hasAllElements(tensor) && std::ranges::all_of(*tensor.contents, isFixed);
}

std::optional<Dims> knownIntegers(const TensorFact& tensor) {
  if (tensor.dtype != DType::Int64 || !hasAllElements(tensor)) return std::nullopt;
  Dims values;
  for (const Fact& element : *tensor.contents) {
    if (!element.is(Kind::Int)) return std::nullopt;
    values.push_back(element.integer().simplified());
  }
  return values;
}

Attribute integerAttribute(std::string_view name, int64_t value) {
  Attribute attribute;
  attribute.name = name;
  attribute.integer = value;
  return attribute;
}

const TensorFact& Block::tensor(ValueId id) const {
  static const TensorFact unknown;
  return id != kAbsent && model_[id].fact.isTensor() ? model_[id].fact.tensor() : unknown;
}

void Block::keep(GraphNode node) {
  const GraphNode& kept = nodes_.emplace_back(std::move(node));
  for (const ValueId output : kept.outputs) {
    if (output != kAbsent) producers_[output] = &kept;
  }
}

ValueIds Block::share(GraphNode node) {
  auto key = computationKey(model_, node);
  for (const Block* block = this; key && block != nullptr; block = block->outer_) {
    const auto found = block->byComputation_.find(*key);
    if (found != block->byComputation_.end()) return found->second->outputs;
  }
  keep(std::move(node));
  if (key) byComputation_.emplace(std::move(*key), &nodes_.back());
  return nodes_.back().outputs;
}

GraphNode Block::newNode(std::string_view op, ValueIds inputs, Fact result) {
  GraphNode node;
  node.op = op;
  node.opset = model_.opset;
  node.inputs = std::move(inputs);
  node.outputs = {model_.add("/shapeprop/" + std::string(op))};
  model_[node.outputs[0]].fact = std::move(result);
  return node;
}

ValueId Block::emit(std::string_view op, ValueIds inputs, Fact result,
                    std::initializer_list<Attribute> attributes) {
  GraphNode node = newNode(op, std::move(inputs), std::move(result));
  node.attributes.assign(attributes.begin(), attributes.end());
  return share(std::move(node)).front();
}

ValueId Block::copy(ValueId id, Fact fact) {
  keep(newNode("Identity", {id}, std::move(fact)));
  return nodes_.back().outputs.front();
}

ValueId Block::constant(const TensorFact& tensor) {
  if (const auto holder = holderOf(tensor)) return *holder;
  Attribute value;
  value.name = "value";
  value.kind = Attribute::Kind::Tensor;
  // It is written out after the assumptions that make it constant have ended.
  TensorFact fixed(tensor.dtype, Dims());
  for (const Expr dim : tensor.dims()) fixed.shape->emplace_back(dim.constant().value());
  fixed.contents.emplace();
  for (const Fact& element : tensor.contents.value()) {
    fixed.contents->push_back(
        element.is(Fact::Kind::Bool)  ? Fact::boolean(element.truth().simplified().isTrue())
        : element.is(Fact::Kind::Int) ? Fact(Expr(element.integer().constant().value()))
                                      : Fact(Real(element.real().constant().value())));
  }
  value.value = std::move(fixed);
  const ValueId id = emit("Constant", {}, value.value, {value});
  noteContents(id);
  return id;
}

std::optional<ValueId> Block::holderOf(const TensorFact& tensor) const {
  Key key;
  if (!key.addContents(tensor)) return std::nullopt;
  const std::string bytes = key.take();
  for (const Block* block = this; block != nullptr; block = block->outer_) {
    const auto found = block->byContents_.find(bytes);
    if (found != block->byContents_.end()) return found->second;
  }
  return std::nullopt;
}

void Block::noteContents(ValueId id) {
  if (Key key; key.addContents(tensor(id))) byContents_.emplace(key.take(), id);
}

const GraphNode* Block::producer(ValueId id) const {
  const auto found = producers_.find(id);
  if (found != producers_.end()) return found->second;
  return outer_ != nullptr ? outer_->producer(id) : nullptr;
}

std::vector<GraphNode> Block::takeNodes() {
  return {std::make_move_iterator(nodes_.begin()), std::make_move_iterator(nodes_.end())};
}

}  // namespace shapeprop::onnx_side
