#include "export/annotate/stated_shapes.h"

#include <algorithm>

#include "csrc/shape/defaults.h"
#include "csrc/shape/kernels/contents.h"
#include "export/annotate/claims.h"

namespace shapeprop::onnx_side {
namespace {

/// Whether it is a `Shape` or a `Size` of axes that are all declared constant.
bool isFoldable(const Model& model, const GraphNode& node) {
  const bool readsDims = (node.is("Shape") || node.is("Size")) && !node.inputs.empty() &&
                         node.inputs[0] != kAbsent && !node.outputs.empty();
  const auto* declared = readsDims ? &model[node.inputs[0]].declared : nullptr;
  if (declared == nullptr || !*declared || !(*declared)->dims) return false;
  const std::vector<DeclaredDim>& dims = *(*declared)->dims;
  const int64_t rank = std::ssize(dims);
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = node.find(name) != nullptr ? node.find(name)->integer : otherwise;
    return dims.begin() + std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return std::all_of(bound("start", 0), std::max(bound("start", 0), bound("end", rank)),
                     [](const DeclaredDim& dim) { return dim.size >= 0; });
}

bool hasFixedResult(const Model& model, const GraphNode& node) {
  const Fact& fact = model[node.outputs[0]].fact;
  const auto isFixed = [](const Fact& element) {
    return (element.is(Fact::Kind::Int) && element.integer().constant()) ||
           (element.is(Fact::Kind::Bool) && element.truth().simplified().isDecided());
  };
  return fact.isTensor() && fact.tensor().contents &&
         std::ranges::all_of(*fact.tensor().contents, isFixed);
}

bool isDecided(const Model& model, const GraphNode& branch) {
  const Fact& condition = model[branch.inputs.at(0)].fact;
  const Fact truth = condition.isTensor() ? soleElement(condition.tensor()) : Fact();
  return truth.is(Fact::Kind::Bool) && truth.truth().simplified().isDecided();
}

bool hasSide(const GraphNode& node, const std::function<bool(const Graph&)>& test) {
  return node.is("If") && std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
           return attribute.graph != nullptr && test(*attribute.graph);
         });
}

bool isDead(const Graph& side) { return side.reach == Reach::Never || side.reach == Reach::Fails; }

}  // namespace

StatedShapes::StatedShapes(const Model& model) : valueCount_(model.values.size()) {
  forEachNode(model.main(), [&](const GraphNode& node) {
    decideAnything_ |= isFoldable(model, node) || hasSide(node, isDead);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr && isDead(*attribute.graph))
        deadSides_.insert(attribute.graph);
    }
  });
}

void StatedShapes::complete(Model& model) const {
  std::set<ValueId> fixed;
  std::vector<const GraphNode*> openBranches;
  bool losesBranch = false;
  forEachNode(model.main(), [&](const GraphNode& node) {
    if (node.outputs.empty() || node.outputs[0] == kAbsent) return;
    if ((node.is("Shape") || node.is("Size")) && hasFixedResult(model, node)) {
      fixed.insert(node.outputs[0]);
    }
    if (!node.is("If") || hasSide(node, isDead) || isDecided(model, node)) return;
    openBranches.push_back(&node);
    losesBranch |= hasSide(node, [&](const Graph& side) { return deadSides_.contains(&side); });
  });
  const auto foldsFalsely = [&] {
    bool found = false;
    forEachNode(model.main(), [&](const GraphNode& node) {
      found = found || (isFoldable(model, node) && !fixed.contains(node.outputs[0]));
    });
    return found;
  };
  {
    const AssumedDefaults defaults;
    if (defaults.arePossible()) declareNewFacts(model, valueCount_);
    if (defaults.arePossible() && !losesBranch && !foldsFalsely()) return;
  }
  for (const bool labels : {true, false}) {
    const AssumedDefaults some(!labels, labels);
    const auto decided = [&](const GraphNode* branch) { return isDecided(model, *branch); };
    if (!some.arePossible() || std::ranges::any_of(openBranches, decided)) continue;
    declareFacts(model, false);
    if (!foldsFalsely()) return;
  }
  declareFacts(model, false);
}

const GraphNode* findBranchOfTwoShapes(const Model& model) {
  if (model.opset >= 11) return nullptr;
  const auto constantsOf = [&](ValueId id) -> std::optional<std::vector<int64_t>> {
    const auto& declared = model[id].declared;
    if (!declared || !declared->dims) return std::nullopt;
    std::vector<int64_t> sizes;
    for (const DeclaredDim& dim : *declared->dims) sizes.push_back(std::max<int64_t>(dim.size, -1));
    return sizes;
  };
  const GraphNode* found = nullptr;
  forEachNode(model.main(), [&](const GraphNode& node) {
    if (node.is("If") &&
        !std::ranges::equal(node.find("then_branch")->graph->outputs,
                            node.find("else_branch")->graph->outputs, {}, constantsOf, constantsOf))
      found = &node;
  });
  return found;
}

}  // namespace shapeprop::onnx_side
