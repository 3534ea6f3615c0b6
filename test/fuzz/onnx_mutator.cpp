// Edits that keep a model readable. Changing bytes alone seldom gets past protobuf to the rules.

#include <onnx/onnx_pb.h>

#include <array>
#include <random>

#include "export/annotate/annotate.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t maxSize);

namespace shapeprop::fuzz {
namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  int below(int limit) { return std::uniform_int_distribution(0, limit - 1)(random_); }

  void mutate(onnx::ModelProto& model) {
    if (below(16) == 0) anyOf(*model.mutable_opset_import()).set_version(below(30));
    mutate(*model.mutable_graph());
  }

 private:
  /// An element, which is made if there is none.
  template <typename List>
  typename List::value_type& anyOf(List& list) {
    return list.empty() ? *list.Add() : list[below(list.size())];
  }

  int64_t number() {
    static constexpr std::array<int64_t, 6> kEdges{INT64_MIN, INT64_MIN + 1,    INT32_MAX,
                                                   INT64_MAX, int64_t{1} << 32, int64_t{1} << 62};
    return below(3) == 0 ? kEdges[below(kEdges.size())] : below(12) - 4;
  }

  template <typename List>
  void mutateNumbers(List& list) {
    if (!list.empty() && below(4) == 0) return list.RemoveLast();
    if (list.empty() || below(4) == 0) return list.Add(number());
    list[below(list.size())] = number();
  }

  void mutate(onnx::GraphProto& graph) {
    static const std::vector<std::string> operators = onnx_side::operatorsWithRules();
    const std::string& op = operators[below(static_cast<int>(operators.size()))];
    onnx::NodeProto& node = anyOf(*graph.mutable_node());
    switch (below(9)) {
      case 0:
        return node.set_op_type(op);
      case 1:
        return append(graph, node, op);
      case 2:
        *(below(2) == 0 ? node.add_input() : &anyOf(*node.mutable_input())) = nameIn(graph);
        return;
      case 3:
        return (below(2) == 0 ? node.mutable_input() : node.mutable_output())->Clear();
      case 4:
        return mutate(anyOf(*graph.mutable_initializer()));
      case 5:
      case 6:
        return mutate(*anyOf(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
      default:
        return mutate(anyOf(*node.mutable_attribute()));
    }
  }

  /// Makes a changed copy of `node` the graph's last.
  void append(onnx::GraphProto& graph, onnx::NodeProto node, const std::string& op) {
    if (below(2) == 0) node.set_op_type(op);
    anyOf(*node.mutable_input()) = nameIn(graph);
    for (std::string& output : *node.mutable_output()) output = std::to_string(below(1000));
    anyOf(*graph.mutable_output()).set_name(anyOf(*node.mutable_output()));
    *graph.add_node() = std::move(node);
  }

  std::string nameIn(onnx::GraphProto& graph) {
    if (below(2) == 0) return anyOf(*anyOf(*graph.mutable_node()).mutable_output());
    if (below(2) == 0 && graph.initializer_size() > 0) {
      return anyOf(*graph.mutable_initializer()).name();
    }
    return below(8) == 0 ? "" : anyOf(*graph.mutable_input()).name();
  }

  void mutate(onnx::AttributeProto& attribute) {
    if (attribute.has_g()) return mutate(*attribute.mutable_g());
    if (attribute.has_t()) return mutate(*attribute.mutable_t());
    if (attribute.ints_size() > 0) return mutateNumbers(*attribute.mutable_ints());
    if (attribute.floats_size() > 0) return mutateNumbers(*attribute.mutable_floats());
    attribute.set_i(number());
  }

  void mutate(onnx::TensorProto& tensor) {
    const bool isFloat = tensor.data_type() == onnx::TensorProto::FLOAT;
    if (!isFloat) tensor.set_data_type(onnx::TensorProto::INT64);
    tensor.clear_raw_data();
    isFloat ? mutateNumbers(*tensor.mutable_float_data())
            : mutateNumbers(*tensor.mutable_int64_data());
    const int count = isFloat ? tensor.float_data_size() : tensor.int64_data_size();
    tensor.clear_dims();
    if (count != 1 || below(2) == 0) tensor.add_dims(count);
  }

  void mutate(onnx::TypeProto::Tensor& type) {
    static constexpr std::array kNames{"A", "B", "2*A", "A - 1", "A//B", ""};
    auto& dims = *type.mutable_shape()->mutable_dim();
    if (below(8) == 0) return type.set_elem_type(below(28));
    if (below(16) == 0) return type.clear_shape();
    if (!dims.empty() && below(4) == 0) return dims.RemoveLast();
    auto& dim = below(4) == 0 ? *dims.Add() : anyOf(dims);
    below(2) == 0 ? dim.set_dim_value(number()) : dim.set_dim_param(kNames[below(kNames.size())]);
  }

  std::mt19937 random_;
};

}  // namespace
}  // namespace shapeprop::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t maxSize, unsigned seed) {
  shapeprop::fuzz::Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(4) != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    mutator.mutate(model);
    const std::string bytes = model.SerializeAsString();
    if (bytes.size() <= maxSize) return bytes.copy(data, bytes.size());
  }
  return LLVMFuzzerMutate(data, size, maxSize);
}
