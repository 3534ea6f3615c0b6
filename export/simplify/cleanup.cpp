#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "csrc/shape/interruption.h"
#include "export/simplify/simplify.h"

namespace shapeprop::onnx_side {
namespace {

void sweep(Graph& graph, std::vector<bool>& used) {
  const auto isUsed = [&](ValueId id) { return id != kAbsent && used[static_cast<size_t>(id)]; };
  const auto use = [&](const ValueIds& values) {
    for (const ValueId id : values) {
      if (id != kAbsent) used[static_cast<size_t>(id)] = true;
    }
  };
  const auto isDead = [&](const GraphNode& node) {
    return std::ranges::none_of(node.outputs, isUsed);
  };
  use(graph.inputs);
  use(graph.outputs);
  for (const GraphNode& node : std::views::reverse(graph.nodes)) {
    if (isDead(node)) continue;
    use(node.inputs);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) sweep(*attribute.graph, used);
    }
  }
  std::erase_if(graph.nodes, isDead);
  std::erase_if(graph.initializers,
                [&](const Initializer& tensor) { return !isUsed(tensor.value); });
}

class Namer {
 public:
  explicit Namer(Model& model) : model_(model), named_(model.values.size()) {}

  /// The first to ask keeps a name.
  void name(ValueId id) {
    if (id == kAbsent || named_[static_cast<size_t>(id)]) return;
    checkInterrupt();
    named_[static_cast<size_t>(id)] = true;
    std::string_view& name = model_[id].name;
    for (const std::string_view stem = name; taken_.contains(name);) {
      name = model_.keep(std::string(stem) + "_" + std::to_string(++counts_[stem]));
    }
    taken_.insert(name);
  }

  void nameAll(const Graph& graph) {
    for (const ValueId input : graph.inputs) name(input);
    for (const Initializer& initializer : graph.initializers) name(initializer.value);
    for (const GraphNode& node : graph.nodes) {
      for (const ValueId output : node.outputs) name(output);
    }
    for (const GraphNode& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr) nameAll(*attribute.graph);
      }
    }
  }

 private:
  Model& model_;
  std::vector<bool> named_;
  std::unordered_set<std::string_view> taken_;
  std::unordered_map<std::string_view, int> counts_;
};

}  // namespace

void removeDeadCode(Model& model) {
  std::vector<bool> used(model.values.size());
  sweep(model.main(), used);
}

void makeNamesUnique(Model& model) {
  Namer namer(model);
  for (const ValueId output : model.main().outputs) namer.name(output);
  namer.nameAll(model.main());
}

}  // namespace shapeprop::onnx_side
