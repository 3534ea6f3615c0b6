// `as_strided` reads the storage, not the tensor, so it is lowered only where both are proved.

#include "csrc/shape/kernels/reshape.h"
#include "passes/functionalize/functionalize.h"
#include "passes/functionalize/layouts.h"
#include "passes/scripts/scripts.h"
#include "passes/specialize/rewrite.h"

namespace shapeprop {
namespace {

struct Storage {
  jit::Value* tensor = nullptr;
  /// Where that tensor starts. Empty if it is only known to start where the operand does.
  std::optional<Expr> offset;
};

/// The outermost contiguous tensor that `value` is a view of.
Storage storageOf(jit::Value* value, const Findings& findings, OperatorCache& operators) {
  Storage storage;
  for (jit::Value* view = value;; view = view->node()->input(0)) {
    const Fact& fact = findings.of(view);
    if (!fact.isTensor()) break;
    const Layout& layout = fact.tensor().layout;
    if (layout.contiguous && (layout.offset || view == value)) storage = {view, layout.offset};
    // `reshape` copies unless the strides allow a view.
    const bool mayCopy = view->node()->kind() == c10::aten::reshape && !layout.defaultStrides;
    if (view->node()->inputs().empty() || !operators.find(view->node()).newViews || mayCopy) break;
  }
  return storage;
}

/// The view is taken of a vector that starts where it does, so that only its elements matter.
Values asStrided(const Rewrite& rewrite, OperatorCache& operators) {
  const auto inputs = rewrite.node->inputs();
  const Storage storage = storageOf(inputs[0], rewrite.findings, operators);
  const std::optional<Expr> own = rewrite.call.tensor(0).layout.offset;
  jit::Value* offset = nullptr;
  if (rewrite.call.given("storage_offset")) {
    if (storage.offset == Expr(0)) offset = inputs[3];
  } else if (storage.tensor == inputs[0]) {
    offset = rewrite.builder.constant(0);
  } else if (storage.offset && own) {
    offset = rewrite.builder.build(*own - *storage.offset, c10::IntType::get());
  }
  if (offset == nullptr) rewrite.refuse(kUnknownLayout);
  const Values arguments{storage.tensor, inputs[1], inputs[2], offset};
  const bool copies = rewrite.node->kind() != c10::aten::as_strided;
  return insertScript(rewrite.graph(), copies ? "as_strided" : "as_strided_of_vector", arguments);
}

/// What `fold` left: the tensor may be empty, or have dims of size 1. The strides that are then
/// unknown address no element.
Values stride(const Rewrite& rewrite) {
  const TensorFact& tensor = rewrite.call.tensor(0);
  const auto strides = tensor.layout.contiguous ? defaultStrides(tensor.dims()) : stridesOf(tensor);
  jit::Value* list = strides ? rewrite.builder.build(*strides) : nullptr;
  if (list == nullptr) rewrite.refuse(kUnknownLayout);
  if (rewrite.call.size() == 1) return {list};
  return {rewrite.graph().insert(c10::aten::__getitem__, {list, rewrite.node->input(1)})};
}

/// One that is not proved is left for the storage model.
Values contiguity(const Rewrite& rewrite) {
  const Fact format = rewrite.call.size() > 1 ? rewrite.call[1] : Fact::none();
  const Cond empty = eq(product(rewrite.call.dims(0)), 0);
  const Cond holds = isContiguous(rewrite.node->input(0), format, rewrite.findings) || empty;
  // In the other formats, the strides of an empty tensor count too.
  const bool exact = format.isNone() || format == Fact(Expr(0)) || empty.isFalse();
  jit::Value* value = exact ? rewrite.builder.build(holds, c10::BoolType::get()) : nullptr;
  return value == nullptr ? Values() : Values{value};
}

}  // namespace

bool decomposeStrided(const Analysis& analysis, OperatorCache& operators) {
  return rewriteNodes(analysis, operators, [&](const Rewrite& rewrite) -> Values {
    const std::string& name = rewrite.op.schema->name();
    if (name == "aten::is_contiguous") return contiguity(rewrite);
    try {
      if (name == "aten::as_strided" || name == "aten::as_strided_copy")
        return asStrided(rewrite, operators);
      if (name == "aten::stride") return stride(rewrite);
      if (name != "aten::storage_offset") return {};
      const std::optional<Expr> offset = rewrite.call.tensor(0).layout.offset;
      if (jit::Value* value =
              offset ? rewrite.builder.build(*offset, c10::IntType::get()) : nullptr) {
        return {value};
      }
    } catch (const Undecidable&) {  // NOLINT(bugprone-empty-catch): refused below.
    }
    rewrite.refuse(kUnknownLayout);
  });
}

bool gatherStrided(const Analysis& analysis) {
  jit::Graph& graph = *analysis.program.graph;
  bool changed = false;
  for (jit::Node* node : allNodes(graph.block())) {
    if (node->kind() != c10::aten::as_strided || analysis.backEnd->isLoweredByUser(node)) continue;
    const InsertBefore here(node);
    const Values arguments{node->input(0), node->input(1), node->input(2), graph.insertConstant(0)};
    node->output()->replaceAllUsesWith(insertScript(graph, "as_strided", arguments)[0]);
    changed = true;
  }
  return changed;
}

}  // namespace shapeprop
