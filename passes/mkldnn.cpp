#include "passes/mkldnn.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

/// Empty for any other node.
std::vector<jit::Value*> insertPlainForm(jit::Node* node) {
  jit::Graph& graph = *node->owningGraph();
  const std::string_view name = node->kind().toUnqualString();
  const auto insert = [&](c10::Symbol kind, at::ArrayRef<jit::Value*> operands) {
    return graph.insertNode(graph.create(kind, operands))->copyMetadata(node)->outputs().vec();
  };
  if (name == "ConstantMKLDNNTensor")
    return {graph.insertConstant(node->t(c10::attr::value).to_dense())};
  if (name == "to_mkldnn") return insert(op::clone, {node->input(0), graph.insertConstant({})});
  if (name == "BroadcastMKLDNNTensors") {
    jit::Value* both =
        graph.insertNode(graph.createList(c10::TensorType::get(), node->inputs()))->output();
    jit::Value* pair = graph.insert(op::broadcast_tensors, {both});
    std::vector<jit::Value*> results =
        graph.insertNode(graph.createListUnpack(pair, 2))->outputs().vec();
    // The next operator may write to one.
    for (jit::Value*& result : results) result = graph.insert(op::clone, {result});
    return results;
  }
  if (name == "mkldnn_convolution" && node->kind().is_prim())
    return insert(node->input(1)->node()->kind() == prim::Constant &&
                          node->input(1)->node()->t(c10::attr::value).dim() == 5
                      ? op::conv3d
                      : op::conv2d,
                  node->inputs());
  static const std::map<std::string_view, c10::Symbol> kKinds{
      {"MKLDNNHardSwish", op::hardswish}, {"MKLDNNHardSigmoid", op::hardsigmoid},
      {"MKLDNNHardTanh", op::hardtanh},   {"MKLDNNClamp", op::clamp},
      {"MKLDNNScalarMul", op::mul},       {"MKLDNNLayerNorm", op::layer_norm}};
  const auto found = kKinds.find(name.ends_with('_') ? name.substr(0, name.size() - 1) : name);
  if (found == kKinds.end()) return {};
  // The pass only writes in place to a tensor that is never read again.
  std::vector<jit::Value*> operands = node->inputs().vec();
  if (node->hasAttribute(c10::attr::min_val)) {
    operands = {operands[0], graph.insertConstant(node->f(c10::attr::min_val)),
                graph.insertConstant(node->f(c10::attr::max_val))};
  }
  return insert(found->second, operands);
}

}  // namespace

void replaceMkldnnOperators(jit::Graph& graph) {
  for (jit::Node* node : allNodes(graph.block())) {
    const jit::WithInsertPoint before(node);
    const std::vector<jit::Value*> results = insertPlainForm(node);
    for (size_t i = 0; i < results.size(); ++i) node->output(i)->replaceAllUsesWith(results[i]);
    if (!results.empty()) node->destroy();
  }
}

}  // namespace shapeprop
