// Tail merging. Pairs of values, one from each side, are followed back from the results for as long
// as like nodes make them. Those nodes run once after the `If`, which gives the pairs that are
// left.

#include <algorithm>
#include <map>
#include <ranges>

#include "csrc/shape/interruption.h"
#include "export/simplify/block.h"
#include "export/simplify/simplify.h"

namespace shapeprop::onnx_side {
namespace {

/// Fewer are not worth the shapes that become choices.
constexpr int kLeastNodesSaved = 8;
constexpr int kMaxRounds = 8;

using Pair = std::pair<ValueId, ValueId>;
using Numbering = std::map<std::pair<std::string, size_t>, ValueId>;

/// One graph of an `If`.
class Side {
 public:
  Side(const Model& model, Graph& graph, Numbering& numbering) : graph(graph) {
    for (const GraphNode& node : graph.nodes) {
      GraphNode numbered = node;
      for (ValueId& input : numbered.inputs) input = numberOf(input);
      const auto key = computationKey(model, numbered);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const ValueId output = node.outputs[i];
        if (output == kAbsent) continue;
        producers_[output] = &node;
        if (key) numbers_[output] = numbering.try_emplace({*key, i}, output).first->second;
      }
    }
  }

  /// Equal for values, of either side, that are computed alike from the same outer values.
  ValueId numberOf(ValueId id) const {
    id = original(id);
    const auto found = numbers_.find(id);
    return found == numbers_.end() ? id : found->second;
  }

  const GraphNode* producer(ValueId id) const {
    const auto found = producers_.find(id);
    return found == producers_.end() ? nullptr : found->second;
  }

  ValueId original(ValueId id) const {
    while (producer(id) != nullptr && producer(id)->is("Identity")) id = producer(id)->inputs[0];
    return id;
  }

  /// The nodes that these values need.
  std::set<const GraphNode*> sourcesOf(std::set<ValueId> used) const {
    std::set<const GraphNode*> sources;
    const auto read = [&](const GraphNode& node) {
      used.insert(node.inputs.begin(), node.inputs.end());
    };
    for (const GraphNode& node : std::views::reverse(graph.nodes)) {
      const auto isUsed = [&](ValueId id) { return id != kAbsent && used.contains(id); };
      if (std::ranges::none_of(node.outputs, isUsed)) continue;
      sources.insert(&node);
      read(node);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr) forEachNode(*attribute.graph, read);
      }
    }
    return sources;
  }

  Graph& graph;

 private:
  std::unordered_map<ValueId, const GraphNode*> producers_;
  std::unordered_map<ValueId, ValueId> numbers_;
};

class TailMerger {
 public:
  TailMerger(Model& model, const GraphNode& choice)
      : model_(model),
        choice_(choice),
        first_(model, *choice.find("then_branch")->graph, numbering_),
        second_(model, *choice.find("else_branch")->graph, numbering_) {}

  /// Whether there is a plan that is worth it, and computes nothing twice.
  bool plan() {
    for (int round = 0; round < kMaxRounds; ++round) {
      followPairs();
      if (std::ssize(partners_) < kLeastNodesSaved) return false;
      const auto inFirst = first_.sourcesOf(setOf(std::views::keys(choices_)));
      const auto inSecond = second_.sourcesOf(setOf(std::views::values(choices_)));
      const size_t count = staying_.size();
      for (const auto& [node, partner] : partners_) {
        if (inFirst.contains(node) || inSecond.contains(partner)) staying_.insert(node);
      }
      if (staying_.size() == count) return true;
    }
    return false;
  }

  /// Appends the nodes that take the place of the `If`.
  void apply(std::vector<GraphNode>& nodes) {
    const auto early = first_.sourcesOf(common_);
    for (const GraphNode& node : first_.graph.nodes) {
      if (!early.contains(&node)) continue;
      GraphNode& copy = nodes.emplace_back(node);
      for (ValueId& input : copy.inputs) input = hoisted(input);
      for (ValueId& output : copy.outputs) output = hoisted_[output] = like(output);
    }
    GraphNode choice = choice_;
    choice.outputs.clear();
    for (const Pair& pair : choices_) choice.outputs.push_back(merged_[pair] = like(pair.first));
    if (!choices_.empty()) nodes.push_back(std::move(choice));
    for (const GraphNode& node : first_.graph.nodes) {
      if (!partners_.contains(&node)) continue;
      const GraphNode& partner = *partners_.at(&node);
      GraphNode& copy = nodes.emplace_back(node);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        copy.inputs[i] = valueOf(pairOf(node.inputs[i], partner.inputs[i]));
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        copy.outputs[i] = merged_[{node.outputs[i], partner.outputs[i]}] = like(node.outputs[i]);
      }
    }
    for (size_t i = 0; i < choice_.outputs.size(); ++i) {
      nodes.push_back(identity(valueOf(result(i)), choice_.outputs[i]));
    }
    give(first_, std::views::keys(choices_));
    give(second_, std::views::values(choices_));
  }

 private:
  static std::set<ValueId> setOf(const auto& values) { return {values.begin(), values.end()}; }

  Pair pairOf(ValueId a, ValueId b) const { return {first_.original(a), second_.original(b)}; }
  Pair result(size_t i) const { return pairOf(first_.graph.outputs[i], second_.graph.outputs[i]); }
  bool isCommon(const Pair& pair) const {
    return first_.numberOf(pair.first) == second_.numberOf(pair.second);
  }

  /// Runtimes need to see weights, axes and shapes, so only data may come from the `If`.
  bool canChoose(const Pair& pair) const {
    if (pair.first == kAbsent || pair.second == kAbsent) return false;
    const Fact& a = model_[pair.first].fact;
    const Fact& b = model_[pair.second].fact;
    const auto isComputed = [](const Side& side, ValueId id) {
      return side.producer(id) != nullptr && !side.producer(id)->is("Constant");
    };
    const auto agree = [](Expr x, Expr y) { return x == y || !x.isConstant() || !y.isConstant(); };
    return (isComputed(first_, pair.first) || isComputed(second_, pair.second)) && a.isTensor() &&
           b.isTensor() && a.tensor().dtype == b.tensor().dtype && a.tensor().shape &&
           b.tensor().shape && (isFloating(a.tensor().dtype) || a.tensor().rank() > 1) &&
           std::ranges::equal(a.tensor().dims(), b.tensor().dims(), agree);
  }

  bool areAlike(const GraphNode& a, const GraphNode& b) const {
    GraphNode probe = b;
    probe.inputs = a.inputs;
    const auto key = computationKey(model_, a);
    return key && a.domain == b.domain && key == computationKey(model_, probe) &&
           std::ranges::equal(a.inputs, b.inputs, [&](ValueId x, ValueId y) {
             return isCommon(pairOf(x, y)) || canChoose(pairOf(x, y));
           });
  }

  void followPairs() {
    partners_.clear();
    choices_.clear();
    common_.clear();
    std::vector<Pair> open;
    for (size_t i = 0; i < choice_.outputs.size(); ++i) open.push_back(result(i));
    while (!open.empty()) {
      checkInterrupt();
      const Pair pair = open.back();
      open.pop_back();
      if (isCommon(pair)) {
        common_.insert(pair.first);
        continue;
      }
      const GraphNode* a = first_.producer(pair.first);
      const GraphNode* b = second_.producer(pair.second);
      const auto slot = [](const GraphNode& node, ValueId id) {
        return std::ranges::find(node.outputs, id) - node.outputs.begin();
      };
      const bool isTaken = partners_.contains(a);
      if (a == nullptr || b == nullptr || staying_.contains(a) ||
          slot(*a, pair.first) != slot(*b, pair.second) ||
          !(isTaken ? partners_.at(a) == b : areAlike(*a, *b))) {
        choices_.insert(pair);
      } else if (!isTaken) {
        partners_[a] = b;
        for (size_t i = 0; i < a->inputs.size(); ++i) {
          open.push_back(pairOf(a->inputs[i], b->inputs[i]));
        }
      }
    }
  }

  ValueId hoisted(ValueId id) const { return hoisted_.contains(id) ? hoisted_.at(id) : id; }
  ValueId valueOf(const Pair& pair) const {
    return isCommon(pair) ? hoisted(pair.first) : merged_.at(pair);
  }

  /// A new value. Its fact serves only the plan for an outer `If`.
  ValueId like(ValueId id) {
    if (id == kAbsent) return id;
    const ValueId made = model_.add("%merged" + std::to_string(model_.values.size()));
    model_[made].fact = model_[id].fact;
    return made;
  }

  GraphNode identity(ValueId input, ValueId output) const {
    GraphNode node;
    node.op = "Identity";
    node.opset = choice_.opset;
    node.origin = choice_.origin;
    node.inputs = {input};
    node.outputs = {output};
    return node;
  }

  void give(const Side& side, const auto& results) {
    const auto needed = side.sourcesOf(setOf(results));
    std::vector<GraphNode> nodes;
    for (const GraphNode& node : side.graph.nodes) {
      if (needed.contains(&node)) nodes.push_back(node);
    }
    side.graph.outputs.clear();
    for (const ValueId id : results) {
      nodes.push_back(identity(id, side.graph.outputs.emplace_back(like(id))));
    }
    side.graph.nodes = std::move(nodes);
  }

  Model& model_;
  const GraphNode& choice_;
  Numbering numbering_;
  Side first_;
  Side second_;
  /// Nodes of the first side that it needs for itself.
  std::set<const GraphNode*> staying_;
  /// The nodes that move behind the `If`, each with its like of the second side.
  std::map<const GraphNode*, const GraphNode*> partners_;
  std::set<Pair> choices_;
  /// Values that both sides compute alike. They move before the `If`.
  std::set<ValueId> common_;
  std::map<ValueId, ValueId> hoisted_;
  std::map<Pair, ValueId> merged_;
};

void mergeIn(Model& model, Graph& graph) {
  std::vector<GraphNode> nodes;
  for (GraphNode& node : graph.nodes) {
    bool isPlain = node.is("If");
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph == nullptr) continue;
      mergeIn(model, *attribute.graph);
      isPlain = isPlain && attribute.graph->initializers.empty();
    }
    if (isPlain) {
      if (TailMerger merger(model, node); merger.plan()) {
        merger.apply(nodes);
        continue;
      }
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace

void mergeBranchTails(Model& model) {
  const size_t count = model.values.size();
  mergeIn(model, model.main());
  for (Value& value : model.values | std::views::drop(count)) value.fact = Fact();
}

}  // namespace shapeprop::onnx_side
