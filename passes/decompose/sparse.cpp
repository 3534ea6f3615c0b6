// ONNX computes with no sparse tensor, so one is only ever its entries.

#include "passes/decompose/decompose.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

/// The rows, the columns and the values of a matrix's entries. Empty if it is not sparse, or is
/// made in a way that is not followed.
Values entriesOf(jit::Value* matrix, const Findings& findings) {
  jit::Node* node = matrix->node();
  jit::Graph& graph = *node->owningGraph();
  const std::string_view name = node->kind().toUnqualString();
  const Fact& fact = findings.of(matrix);
  if (!fact.isTensor() || !fact.tensor().shape || fact.tensor().rank() != 2) return {};
  if (node->kind() == prim::Constant) {
    const at::Tensor& held = node->t(c10::attr::value);
    if (held.layout() == at::kStrided || held.dense_dim() > 0) return {};
    const at::Tensor merged = held.detach().to_sparse().coalesce();
    return {graph.insertConstant(merged.indices()[0].clone()),
            graph.insertConstant(merged.indices()[1].clone()),
            graph.insertConstant(merged.values().clone())};
  }
  if (name == "coalesce" || name == "to_sparse" || name == "to_sparse_csr" || name == "detach")
    return entriesOf(node->input(0), findings);
  if (name == "t" || name == "mT" || name == "numpy_T") {
    Values entries = entriesOf(node->input(0), findings);
    if (!entries.empty()) std::swap(entries[0], entries[1]);
    return entries;
  }
  const bool isCompressed = name == "sparse_csr_tensor";
  if (!isCompressed && name != "sparse_coo_tensor" && name != "_sparse_coo_tensor_unsafe")
    return {};
  const size_t count = isCompressed ? 3 : 2;
  if (findings.of(node->input(count - 1)).tensor().rank() != 1) return {};
  Values entries = insertScript(graph, isCompressed ? "entries_by_rows" : "entries_by_coordinates",
                                node->inputs().slice(0, count));
  entries[2] = insertCast(graph, entries[2], fact.tensor().dtype);
  return entries;
}

Values multiply(const Rewrite& rewrite, size_t left) {
  jit::Graph& graph = rewrite.graph();
  for (const size_t side : {left, left + 1}) {
    Values arguments = entriesOf(rewrite.node->input(side), rewrite.findings);
    if (arguments.empty()) continue;
    jit::Value* count = rewrite.builder.build(rewrite.call.tensor(side).dim(side == left ? 0 : 1),
                                              c10::IntType::get());
    if (count == nullptr) return {};
    arguments.insert(arguments.end(), {count, rewrite.node->input(side == left ? left + 1 : left)});
    return insertScript(graph, side == left ? "sparse_times_dense" : "dense_times_sparse",
                        arguments);
  }
  return {};
}

Values densify(const Rewrite& rewrite) {
  Values arguments = entriesOf(rewrite.node->input(0), rewrite.findings);
  jit::Value* sizes = arguments.empty() ? nullptr : rewrite.builder.build(rewrite.call.dims(0));
  if (sizes == nullptr) return {};
  arguments.push_back(sizes);
  return insertScript(rewrite.graph(), "dense_from_entries", arguments);
}

}  // namespace

bool decomposeSparse(const Analysis& analysis, OperatorCache& operators) {
  return rewriteNodes(analysis, operators, [](const Rewrite& rewrite) {
    const std::string& name = rewrite.call.name();
    if (name == "aten::to_dense") return densify(rewrite);
    if (name == "aten::mm" || name == "aten::matmul" || name == "aten::mv")
      return multiply(rewrite, 0);
    if (name == "aten::_sparse_mm") {
      return !rewrite.call.takes("reduce") || rewrite.call.text("reduce") == "sum"
                 ? multiply(rewrite, 0)
                 : Values();
    }
    Values product =
        name == "aten::addmm" || name == "aten::_sparse_addmm" ? multiply(rewrite, 1) : Values();
    if (product.empty()) return product;
    return insertScript(
        rewrite.graph(), "weighted_sum",
        {rewrite.node->input(0), product[0], rewrite.input("beta"), rewrite.input("alpha")});
  });
}

}  // namespace shapeprop
