#include "export/simplify/peepholes.h"

#include <algorithm>

#include "csrc/shape/kernels/contents.h"
#include "export/ir/attributes.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;

/// How far back a chain of reshapes is followed.
constexpr int kMaxChain = 8;
constexpr int64_t kHasAxesAsInputs = 13;

bool areEqual(Expr a, Expr b) { return a == b || eq(a, b).isTrue(); }

bool haveSameType(const TensorFact& a, const TensorFact& b) {
  return a.dtype == b.dtype && a.shape && b.shape &&
         std::ranges::equal(*a.shape, *b.shape, areEqual);
}

ValueId inputOf(const GraphNode& node, size_t position) {
  return position < node.inputs.size() ? node.inputs[position] : kAbsent;
}

/// Whether every element of the tensor is proved to stand in `relation` to `number`.
bool allAre(const TensorFact& tensor, BinaryOp relation, int64_t number) {
  const auto holds = [&](const Fact& element) {
    const Fact truth = compute(relation, element, Expr(number), tensor.dtype);
    return truth.is(Kind::Bool) && truth.truth().simplified().isTrue();
  };
  if (tensor.contents) return std::ranges::all_of(*tensor.contents, holds);
  return holds(elementAt(tensor, {}));
}

bool allEqual(const TensorFact& tensor, int64_t number) {
  return allAre(tensor, BinaryOp::Equal, number);
}

/// Whether it keeps the elements and their order.
bool isReshape(const GraphNode& node) {
  return node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze") || node.is("Flatten");
}

/// `value`, and the values that it is a reshaping of, the earliest first.
ValueIds reshapeChain(ValueId value, const Block& block) {
  ValueIds chain{value};
  for (const GraphNode* node = block.producer(value);
       node != nullptr && isReshape(*node) && chain.size() < kMaxChain;
       node = block.producer(chain.front())) {
    chain.insert(chain.begin(), inputOf(*node, 0));
  }
  return chain;
}

std::optional<Axes> permutationOf(const GraphNode& node) {
  const Attribute* order = node.is("Transpose") ? node.find("perm") : nullptr;
  if (order == nullptr) return std::nullopt;
  Axes axes(order->integers.begin(), order->integers.end());
  return std::ranges::is_permutation(axes, allAxes(std::ssize(axes))) ? std::optional(axes)
                                                                      : std::nullopt;
}

/// The operand that the other one leaves as it is, but for its shape.
std::optional<ValueId> besideNeutral(const GraphNode& node, const Block& block) {
  const bool multiplies = node.is("Mul") || node.is("And");
  // Adding a float zero changes the sign of -0.
  const bool adds =
      node.is("Or") || (node.is("Add") && isInteger(block.tensor(node.outputs[0]).dtype));
  if (!multiplies && !adds && !node.is("Div")) return std::nullopt;
  const int64_t neutral = adds ? 0 : 1;
  if (allEqual(block.tensor(inputOf(node, 1)), neutral)) return inputOf(node, 0);
  if (!node.is("Div") && allEqual(block.tensor(inputOf(node, 0)), neutral)) return inputOf(node, 1);
  return std::nullopt;
}

/// The input that the node returns if its result has that input's dtype and shape.
std::optional<ValueId> returnedIfSameType(const GraphNode& node, const Block& block) {
  const auto operand = [&](size_t position) { return block.tensor(inputOf(node, position)); };
  const auto absent = [&](size_t position) { return inputOf(node, position) == kAbsent; };
  if (node.is("Where") && allEqual(operand(0), 1)) return inputOf(node, 1);
  if (node.is("Where") && allEqual(operand(0), 0)) return inputOf(node, 2);
  const bool keeps =
      node.is("Expand") || node.is("Tile") || (node.is("Split") && node.outputs.size() == 1) ||
      (node.is("Slice") && (absent(4) || allAre(operand(4), BinaryOp::Greater, 0))) ||
      (node.is("Pad") && !absent(1) && allEqual(operand(1), 0)) ||
      (node.is("Dropout") && (absent(2) || allEqual(operand(2), 0)));
  return keeps ? inputOf(node, 0) : besideNeutral(node, block);
}

/// The same dims as constants, 0 for a dim of `from`, and at most one -1.
std::optional<Dims> constantTarget(const TensorFact& from, const Dims& dims) {
  Dims target;
  bool othersArePositive = true;
  for (const Expr dim : dims) {
    const size_t axis = target.size();
    if (dim.constant().value_or(0) > 0) {
      target.push_back(dim.simplified());
    } else if (from.shape && axis < from.shape->size() && areEqual(from.dims()[axis], dim)) {
      target.emplace_back(0);
      othersArePositive &= ge(dim, 1).isTrue();
    } else {
      target.emplace_back(-1);
    }
  }
  const auto solved = std::ranges::count(target, Expr(-1));
  const bool fits = std::ssize(target) <= TensorFact::kMaxContents;
  return fits && (solved == 0 || (solved == 1 && othersArePositive)) ? std::optional(target)
                                                                     : std::nullopt;
}

void lightenReshape(GraphNode& node, Block& block) {
  const auto& dims = block.tensor(node.outputs[0]).shape;
  // ONNX Runtime knows an attention mask by its two `Unsqueeze` nodes.
  const GraphNode* before = block.producer(node.inputs[0]);
  if (!dims ||
      (node.is("Unsqueeze") && dims->size() == 4 && before != nullptr && before->is("Unsqueeze")))
    return;
  const ValueIds chain = reshapeChain(node.inputs[0], block);
  const bool hasTarget = node.is("Reshape") && node.inputs.size() == 2;
  for (const ValueId source : chain) {
    if (source == node.inputs[0] && !node.is("Reshape")) return;
    if (const auto target = constantTarget(block.tensor(source), *dims)) {
      node.op = "Reshape";
      node.inputs = {source, block.constant(vectorTensor(*target))};
      node.attributes.clear();
      return;
    }
  }
  // Only a 0 makes the target depend on the shape of the input.
  if (hasTarget && allAre(block.tensor(node.inputs[1]), BinaryOp::NotEqual, 0)) {
    node.inputs[0] = chain.front();
  }
}

void lightenExpand(GraphNode& node, Block& block) {
  const auto& from = block.tensor(node.inputs[0]).shape;
  const auto& to = block.tensor(node.outputs[0]).shape;
  if (!from || !to || to->size() < from->size() || std::ssize(*to) > TensorFact::kMaxContents)
    return;
  Dims target = *to;
  for (size_t back = 1; back <= from->size(); ++back) {
    Expr& size = target[target.size() - back];
    if (areEqual(size, (*from)[from->size() - back])) size = 1;
  }
  if (constantsOf(target)) node.inputs = {node.inputs[0], block.constant(vectorTensor(target))};
}

void fuseTransposes(GraphNode& node, Block& block) {
  const GraphNode* before = block.producer(node.inputs[0]);
  const auto first = before != nullptr ? permutationOf(*before) : std::nullopt;
  auto order = permutationOf(node);
  if (!first || !order || first->size() != order->size() || order->empty()) return;
  for (int64_t& axis : *order) axis = (*first)[static_cast<size_t>(axis)];
  node.inputs = before->inputs;
  node.attributes.assign(1, attributeOf(block.model(), {"perm", *order}));
}

void dropEmptyParts(GraphNode& node, const Block& block) {
  const Attribute* axis = node.find("axis");
  const auto addsNothing = [&](ValueId part) {
    const TensorFact& tensor = block.tensor(part);
    return axis != nullptr && tensor.shape && axis->integer >= -tensor.rank() &&
           axis->integer < tensor.rank() && tensor.dim(axis->integer).constant() == 0;
  };
  if (!std::ranges::all_of(node.inputs, addsNothing)) std::erase_if(node.inputs, addsNothing);
}

/// ONNX Runtime fuses embeddings only if the row of positions ends at a size read as a scalar.
void spellRowEnd(GraphNode& node, Block& block) {
  const TensorFact& row = block.tensor(node.inputs[0]);
  const GraphNode* read = block.producer(inputOf(node, 2));
  if (row.dtype != DType::Int64 || !row.shape || row.rank() != 2 || row.dim(0) != 1 ||
      block.producer(node.inputs[0]) != nullptr || read == nullptr || !read->is("Gather") ||
      node.opset < kHasAxesAsInputs) {
    return;
  }
  const GraphNode* shape = block.producer(read->inputs[0]);
  const TensorFact axis = block.tensor(read->inputs[1]);
  if (shape == nullptr || !shape->is("Shape") || axis.shape != Dims{1} || !isConstant(axis)) return;
  const auto asScalar = [](TensorFact vector) {
    TensorFact scalar(vector.dtype, Dims());
    scalar.contents = std::move(vector.contents);
    return scalar;
  };
  const TensorFact end = block.tensor(node.inputs[2]);
  const ValueId size =
      block.emit("Gather", {read->inputs[0], block.constant(asScalar(axis))}, asScalar(end));
  node.inputs[2] = block.emit("Unsqueeze", {size, block.constant(vectorTensor({0}))}, end);
}

bool hasOperands(const GraphNode& node) {
  return inputOf(node, 0) != kAbsent && !node.outputs.empty() && node.outputs[0] != kAbsent;
}

}  // namespace

std::optional<ValueId> passedThrough(const GraphNode& node, const Block& block) {
  if (!hasOperands(node)) return std::nullopt;
  const ValueId input = node.inputs[0];
  const TensorFact& result = block.tensor(node.outputs[0]);
  const auto order = permutationOf(node);
  const bool castsToSame = (node.is("Cast") || node.is("CastLike")) &&
                           result.dtype != DType::Unknown &&
                           result.dtype == block.tensor(input).dtype;
  if (node.is("Identity") || (node.is("Concat") && node.inputs.size() == 1) || castsToSame ||
      (order && std::ranges::is_sorted(*order))) {
    return input;
  }
  const auto candidates = isReshape(node)
                              ? reshapeChain(input, block)
                              : ValueIds{returnedIfSameType(node, block).value_or(kAbsent)};
  for (const ValueId candidate : candidates) {
    if (haveSameType(block.tensor(candidate), result)) return candidate;
  }
  return std::nullopt;
}

void lighten(GraphNode& node, Block& block) {
  if (!hasOperands(node)) return;
  if (isReshape(node)) lightenReshape(node, block);
  if (node.is("Expand")) lightenExpand(node, block);
  if (node.is("Transpose")) fuseTransposes(node, block);
  if (node.is("Slice")) spellRowEnd(node, block);
  if (node.is("Concat")) dropEmptyParts(node, block);
}

}  // namespace shapeprop::onnx_side
