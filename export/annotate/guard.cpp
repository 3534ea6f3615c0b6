#include "export/annotate/guard.h"

#include <algorithm>
#include <unordered_map>

#include "csrc/shape/kernels/contents.h"
#include "export/simplify/block.h"
#include "export/simplify/simplify.h"

namespace shapeprop::onnx_side {
namespace {

TensorFact vectorOf(DType dtype, size_t length) {
  return {dtype, Dims{static_cast<int64_t>(length)}};
}

ValueId constantVector(Block& block, const Dims& values) {
  TensorFact tensor = vectorOf(DType::Int64, values.size());
  tensor.contents.emplace(values.begin(), values.end());
  return block.constant(tensor);
}

/// The dims and the integers of the inputs, in one vector. Absent if none of them varies.
ValueId readSizes(Block& block, Dims& sizes) {
  ValueIds parts;
  for (const ValueId input : block.model().main().inputs) {
    const TensorFact& tensor = block.tensor(input);
    const bool isInteger = tensor.shape && tensor.rank() == 0 && knownIntegers(tensor);
    const Dims own =
        isInteger ? Dims{soleElement(tensor).integer()} : tensor.shape.value_or(Dims());
    if (std::ranges::all_of(own, &Expr::isConstant)) continue;
    const TensorFact part = vectorOf(DType::Int64, own.size());
    parts.push_back(isInteger ? block.emit("Reshape", {input, constantVector(block, {1})}, part)
                              : block.emit("Shape", {input}, part));
    sizes.insert(sizes.end(), own.begin(), own.end());
  }
  if (parts.size() < 2) return parts.empty() ? kAbsent : parts[0];
  return block.emit("Concat", parts, vectorOf(DType::Int64, sizes.size()),
                    {integerAttribute("axis", 0)});
}

/// A 0 for each size, by an index that is out of range for a size that is.
ValueId zerosOrFailure(Block& block, ValueId vector, const Dims& sizes) {
  Dims least;
  Dims greatest;
  Dims firstEqual;
  Dims positions;
  for (const Expr size : sizes) {
    least.emplace_back(size.bounds().lo);
    greatest.emplace_back(size.bounds().hi);
    firstEqual.emplace_back(std::ranges::find(sizes, size) - sizes.begin());
    positions.emplace_back(std::ssize(positions));
  }
  const TensorFact flags = vectorOf(DType::Bool, sizes.size());
  const TensorFact integers = vectorOf(DType::Int64, sizes.size());
  ValueId outside =
      block.emit("Or",
                 {block.emit("Less", {vector, constantVector(block, least)}, flags),
                  block.emit("Greater", {vector, constantVector(block, greatest)}, flags)},
                 flags);
  if (firstEqual != positions) {
    const ValueId twins =
        block.emit("Gather", {vector, constantVector(block, firstEqual)}, integers);
    const ValueId unequal = block.emit("Not", {block.emit("Equal", {vector, twins}, flags)}, flags);
    outside = block.emit("Or", {outside, unequal}, flags);
  }
  const ValueId indices =
      block.emit("Cast", {outside}, integers, {integerAttribute("to", onnxCode(DType::Int64))});
  const ValueId zeros = block.emit("Gather", {constantVector(block, {0}), indices}, integers);
  // A runtime's error names the node.
  block.model()[zeros].name = "/shapeprop/input_sizes_must_be_in_range_and_agree";
  return zeros;
}

/// The same tensor, but only once `zero` is computed.
ValueId delayed(Block& block, ValueId value, ValueId zero) {
  // ONNX Runtime gets a sum with an empty shape wrong, so a 0-d tensor is a vector for a moment.
  const Fact fact = block.model()[value].fact;
  const bool isScalar = fact.tensor().dims().empty();
  const TensorFact dims = vectorOf(DType::Int64, isScalar ? 1 : fact.tensor().dims().size());
  const ValueId sizes = isScalar ? constantVector(block, {1}) : block.emit("Shape", {value}, dims);
  const ValueId shape = block.emit("Add", {sizes, zero}, dims);
  if (!isScalar) return block.emit("Reshape", {value, shape}, fact);
  const ValueId vector = block.emit("Expand", {value, shape}, vectorOf(fact.tensor().dtype, 1));
  return block.emit("Squeeze", {vector}, fact);
}

/// Some kernels crash on an empty tensor, so none may run before the check.
void delayInputs(Block& block, ValueId zero) {
  Graph& graph = block.model().main();
  std::unordered_map<ValueId, ValueId> checked;
  for (const ValueId input : graph.inputs) {
    const auto& dims = block.tensor(input).shape;
    if (dims && !std::ranges::all_of(*dims, &Expr::isConstant)) {
      checked[input] = delayed(block, input, zero);
    }
  }
  forEachNode(graph, [&](GraphNode& node) {
    for (ValueId& input : node.inputs) input = checked.contains(input) ? checked[input] : input;
  });
}

/// Tools remove a node that no output needs.
void delayOutput(Block& block, ValueId zero) {
  Model& model = block.model();
  Graph& graph = model.main();
  const auto found = std::ranges::find_if(graph.outputs, [&](ValueId output) {
    return block.tensor(output).shape && std::ranges::count(graph.inputs, output) == 0;
  });
  if (found == graph.outputs.end()) return;
  const ValueId output = *found;
  const ValueId checked = delayed(block, output, zero);
  std::swap(model[checked], model[output]);
  model[output].declared = model[checked].declared;
  std::ranges::replace(graph.outputs, output, checked);
}

}  // namespace

void guardDomain(Model& model) {
  Block block(model, nullptr);
  Dims sizes;
  const ValueId vector = readSizes(block, sizes);
  if (vector == kAbsent) return;
  const ValueId zero =
      block.emit("ReduceSum", {zerosOrFailure(block, vector, sizes)}, vectorOf(DType::Int64, 1));
  delayInputs(block, zero);
  auto nodes = block.takeNodes();
  std::ranges::move(model.main().nodes, std::back_inserter(nodes));
  Block last(model, nullptr);
  delayOutput(last, zero);
  std::ranges::move(last.takeNodes(), std::back_inserter(nodes));
  model.main().nodes = std::move(nodes);
  makeNamesUnique(model);
  model.rewritten = true;
}

}  // namespace shapeprop::onnx_side
