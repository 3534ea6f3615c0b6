#include "export/ir/verifier.h"

#include <algorithm>
#include <format>
#include <utility>

namespace shapeprop::onnx_side {
namespace {

using Breaches = std::vector<std::string>;
using Kind = Fact::Kind;

std::string describe(const GraphNode* node) {
  if (node == nullptr) return "the graph";
  if (node->origin != nullptr) return node->origin->site().str();
  return std::format("{}{}{}", node->domain, node->domain.empty() ? "" : "::", node->op);
}

class ScopeChecker {
 public:
  explicit ScopeChecker(const Model& model) : states_(model.values.size()) {}

  void check(const Graph& graph, const GraphNode* owner) {
    ValueIds own;
    const auto define = [&](ValueId id, const GraphNode* node) {
      if (id == kAbsent) return;
      if (std::exchange(states_.at(static_cast<size_t>(id)), State::InScope) != State::Undefined) {
        breaches.push_back(std::format("{} defines %{} a second time", describe(node), id));
      }
      own.push_back(id);
    };
    for (const ValueId input : graph.inputs) define(input, owner);
    for (const Initializer& initializer : graph.initializers) {
      if (!initializer.isDefault) define(initializer.value, owner);
    }
    for (const GraphNode& node : graph.nodes) {
      use(node.inputs, &node);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr) check(*attribute.graph, &node);
      }
      for (const ValueId output : node.outputs) define(output, &node);
    }
    use(graph.outputs, owner);
    for (const ValueId id : own) states_[static_cast<size_t>(id)] = State::OutOfScope;
  }

  Breaches breaches;

 private:
  enum class State : uint8_t { Undefined, InScope, OutOfScope };

  void use(const ValueIds& values, const GraphNode* node) {
    for (const ValueId id : values) {
      if (id != kAbsent && states_.at(static_cast<size_t>(id)) != State::InScope) {
        breaches.push_back(std::format("{} uses %{}, which is not in scope", describe(node), id));
      }
    }
  }

  std::vector<State> states_;
};

/// What no file can hold, if the fact is of such a kind.
const char* forbiddenKind(const Fact& fact) {
  if (fact.is(Kind::Tuple)) return "a tuple";
  if (fact.is(Kind::Dict)) return "a dict";
  if (fact.is(Kind::Object)) return "an object";
  if (fact.is(Kind::Optional)) return "a value that may be None or not";
  if (!fact.is(Kind::List)) return nullptr;
  const auto isNested = [](const Fact& item) {
    return item.is(Kind::List) || forbiddenKind(item) != nullptr;
  };
  const bool nests = fact.hasItems() ? std::ranges::any_of(fact.items(), isNested)
                                     : isNested(fact.asList().element);
  return nests ? "a list of containers" : nullptr;
}

bool hasRightArity(const GraphNode& node) {
  std::vector<const Graph*> blocks;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph != nullptr) blocks.push_back(attribute.graph);
  }
  const size_t results = node.outputs.size();
  if (node.domain == "prim" && node.op == "If") {
    return node.inputs.size() == 1 && blocks.size() == 2 &&
           std::ranges::all_of(blocks, [&](const Graph* side) {
             return side->inputs.empty() && side->outputs.size() == results;
           });
  }
  if (node.domain != "prim" || node.op != "Loop") return blocks.empty();
  return blocks.size() == 1 && node.inputs.size() == results + 2 &&
         blocks[0]->inputs.size() == results + 1 && blocks[0]->outputs.size() == results + 1;
}

bool writesInPlace(const GraphNode& node) {
  const std::string_view name = node.op.substr(0, node.op.find('.'));
  return node.op.ends_with(".out") ||
         (node.domain == "aten" && name.ends_with('_') && !name.ends_with("__"));
}

}  // namespace

Breaches checkScopes(const Model& model) {
  ScopeChecker checker(model);
  checker.check(model.main(), nullptr);
  return std::move(checker.breaches);
}

Breaches checkFlatGraph(const Model& model) {
  Breaches breaches = checkScopes(model);
  forEachNode(model.main(), [&](const GraphNode& node) {
    const auto report = [&](std::string_view breach) {
      breaches.push_back(std::format("{}: {}", describe(&node), breach));
    };
    if (!hasRightArity(node)) report("its blocks do not fit its operands and results");
    if (writesInPlace(node)) report("it writes in place");
    for (const ValueId output : node.outputs) {
      if (const char* kind = forbiddenKind(model[output].fact)) {
        report(std::format("it makes {} at run time; keep that data in tensors", kind));
      }
    }
  });
  return breaches;
}

}  // namespace shapeprop::onnx_side
