// A nested tensor of sequences is kept as its padded form, and a mask of the positions that count.

#include "passes/decompose/decompose.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/script_call.h"

namespace shapeprop {
namespace {

/// Whether the node gives the same for the padded form.
bool ignoresPadding(const jit::Node* node) {
  static const std::set<std::string_view> kNames{
      "dim", "dtype", "device", "is_cuda", "is_cpu", "requires_grad", "is_floating_point"};
  return kNames.contains(node->kind().toUnqualString());
}

class Padder {
 public:
  explicit Padder(jit::Graph& graph) : graph_(graph) {}

  void walk(jit::Block* block) {
    for (jit::Node* node : std::vector(block->nodes().begin(), block->nodes().end())) {
      for (jit::Block* inner : node->blocks()) walk(inner);
      const InsertBefore here(node);
      if (node->kind() == prim::If) {
        joinMasks(node);
      } else if (!rewrite(node) && !ignoresPadding(node)) {
        refuseNestedOperands(node);
      }
    }
    const jit::Node* owner = block->owningNode();
    if (owner != nullptr && owner->kind() == prim::If) return;
    const jit::WithInsertPoint end(block);
    refuseNestedOperands(block->return_node());
  }

 private:
  /// Whether the node was replaced, or made to take the mask.
  bool rewrite(jit::Node* node) {
    const std::string_view name = node->kind().toUnqualString();
    if (name == "_nested_tensor_from_mask") {
      const Values parts = insertScript(graph_, "pad_nested", node->inputs().slice(0, 2));
      masks_[parts[0]] = parts[1];
      return replace(node, parts[0]);
    }
    if (node->inputs().empty() || !masks_.contains(node->input(0))) return false;
    jit::Value* const mask = masks_.at(node->input(0));
    if (name == "is_nested") return replace(node, insertScript(graph_, "has_padding", {mask})[0]);
    if (name == "to_padded_tensor") {
      return replace(node, insertScript(graph_, "fill_padding",
                                        {node->input(0), mask, node->input(1), node->input(2)})[0]);
    }
    if (name != "_transformer_encoder_layer_fwd") return false;
    const size_t last = node->inputs().size() - 1;
    const Values given =
        insertScript(graph_, "hide_padding", {mask, node->input(last - 1), node->input(last)});
    node->replaceInput(last - 1, given[0]);
    node->replaceInput(last, given[1]);
    masks_[node->output()] = mask;
    return true;
  }

  static bool replace(jit::Node* node, jit::Value* result) {
    node->output()->replaceAllUsesWith(result);
    return true;
  }

  void joinMasks(jit::Node* branch) {
    for (jit::Value* output : branch->outputs().vec()) {
      const auto given = [&](jit::Block* side) { return side->outputs()[output->offset()]; };
      const auto hasMask = [&](jit::Block* side) { return masks_.contains(given(side)); };
      if (std::ranges::none_of(branch->blocks(), hasMask)) continue;
      for (jit::Block* side : branch->blocks())
        side->registerOutput(hasMask(side) ? masks_.at(given(side)) : graph_.insertConstant({}));
      masks_[output] = branch->addOutput()->setType(c10::OptionalType::ofTensor());
    }
  }

  /// The refusal goes away with the node, if that is proved never to get a nested tensor.
  void refuseNestedOperands(jit::Node* node) {
    for (const jit::Value* input : node->inputs()) {
      if (masks_.contains(input)) insertScriptFor(node, "refuse_nested", {masks_.at(input)});
    }
  }

  jit::Graph& graph_;
  /// For each value that may be nested. It is None in a run in which the value is not.
  std::unordered_map<const jit::Value*, jit::Value*> masks_;
};

}  // namespace

void padNestedTensors(jit::Graph& graph) { Padder(graph).walk(graph.block()); }

}  // namespace shapeprop
