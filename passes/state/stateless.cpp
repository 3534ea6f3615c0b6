#include "passes/state/stateless.h"

#include "passes/liveness.h"
#include "passes/source.h"

namespace shapeprop {
namespace {

[[noreturn]] void refuseState(const std::string& attribute, const Site& site,
                              std::string_view cure) {
  throw ModelError("the model writes to its attribute '" + attribute + "' (" + site.location() +
                   "), so an ONNX file would be wrong from the second call; " + std::string(cure));
}

/// A saved model has no source line for an attribute access, but has one for its neighbours.
Site siteNear(jit::Node* node) {
  Site site = siteOf(node);
  const bool assigns = node->kind() == prim::SetAttr;
  while (site.file.empty() && node->kind() != prim::Return && node->kind() != prim::Param) {
    node = assigns ? node->prev() : node->next();
    if (node->kind() != prim::Constant) site = siteOf(node);
  }
  return site;
}

void warnDropped(const std::string& attribute, std::vector<std::string>& warnings) {
  const std::string warning = "the model writes to its attribute '" + attribute +
                              "'; no result depends on that, so the export leaves it out";
  if (std::ranges::find(warnings, warning) == warnings.end()) warnings.push_back(warning);
}

/// "encoder.cache", for a node that gets or sets an attribute of an object of the model.
std::optional<std::string> attributeOf(const jit::Node* node, const Analysis& analysis) {
  if (node->kind() != prim::GetAttr && node->kind() != prim::SetAttr) return std::nullopt;
  const ModelState::Entry* owner = analysis.state.find(analysis.findings.of(node->input(0)).id());
  if (owner == nullptr) return std::nullopt;
  return owner->path + (owner->path.empty() ? "" : ".") + node->s(c10::attr::name);
}

}  // namespace

bool dropUnreadAssignments(const Analysis& analysis, std::vector<std::string>& warnings) {
  jit::Graph& graph = *analysis.program.graph;
  const auto assigns = [&](jit::Node* node) {
    return node->kind() == prim::SetAttr && attributeOf(node, analysis);
  };
  const std::vector<jit::Node*> nodes = allNodes(graph.block());
  if (std::ranges::none_of(nodes, assigns)) return false;

  // What the results read is what survives in a copy that assigns nothing.
  const std::shared_ptr<jit::Graph> copy = graph.copy();
  std::unordered_map<jit::Node*, jit::Node*> originals;
  const std::vector<jit::Node*> copies = allNodes(copy->block());
  for (size_t i = 0; i < nodes.size(); ++i) {
    originals[copies[i]] = nodes[i];
    if (assigns(nodes[i])) copies[i]->destroy();
  }
  OperatorCache operators;
  removeDeadCode(*copy, operators);
  std::unordered_set<std::string> read;
  forEachNode(copy->block(), [&](jit::Node* node) {
    if (node->kind() != prim::GetAttr) return;
    read.insert(attributeOf(originals.at(node), analysis).value_or(node->s(c10::attr::name)));
  });

  bool dropped = false;
  for (jit::Node* node : nodes) {
    const auto attribute = assigns(node) ? attributeOf(node, analysis) : std::nullopt;
    if (!attribute || read.contains(*attribute) || read.contains(node->s(c10::attr::name)))
      continue;
    warnDropped(*attribute, warnings);
    node->destroy();
    dropped = true;
  }
  return dropped;
}

void refuseAssignments(const Analysis& analysis, std::string_view cure) {
  const Heap& heap = analysis.map->heap();
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    if (node->kind() != prim::SetAttr) return;
    if (const auto attribute = attributeOf(node, analysis))
      refuseState(*attribute, siteNear(node), cure);
  });
  // A list or a dict that the method changes is no longer known, so it is still being read.
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    const auto attribute = attributeOf(node, analysis);
    const Fact& fact = attribute ? analysis.findings.of(node->output()) : Fact();
    const auto isWritten = [&](ObjectId id) { return heap.mayBeSameObject(id, fact.id()); };
    if ((fact.is(Fact::Kind::List) || fact.is(Fact::Kind::Dict)) &&
        std::ranges::any_of(heap.structureWrites(), isWritten)) {
      refuseState(*attribute, siteNear(node), cure);
    }
  });
}

void refuseWrittenTensors(jit::Graph& graph,
                          const std::vector<std::pair<at::Tensor, Site>>& written,
                          const WeightNames& names, std::string_view cure,
                          std::vector<std::string>& warnings) {
  for (const auto& [tensor, site] : written) {
    const auto name = names.find(tensor.unsafeGetTensorImpl());
    // A trace holds a tensor that the model makes afresh, with `torch.tensor`, as a constant.
    if (name == names.end()) {
      warnings.push_back(site.str() +
                         ": it writes to a constant of the trace; the export starts from that "
                         "constant on every call");
      continue;
    }
    forEachNode(graph.block(), [&, &state = tensor, &where = site](jit::Node* node) {
      if (node->kind() == prim::Constant && node->hasAttribute(c10::attr::value) &&
          node->kindOf(c10::attr::value) == jit::AttributeKind::t &&
          node->t(c10::attr::value).is_alias_of(state)) {
        refuseState(name->second, where, cure);
      }
    });
    warnDropped(name->second, warnings);
  }
}

}  // namespace shapeprop
