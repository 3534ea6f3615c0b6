// ONNX Runtime's `LayerNormalization` takes the variance as E[x²] - E[x]², which cancels, and may
// turn negative. Its `InstanceNormalization` takes two passes, but the rounding of its mean swamps
// a flat image. Both are accurate once the mean has been subtracted, which changes no result.

#include "passes/decompose/decompose.h"

namespace shapeprop {
namespace {

using aten::Call;

/// `LayerNormalization` adds its terms one by one, which costs a longer row its fourth digit.
constexpr int64_t kMaxLayerNormWidth = int64_t{1} << 16;

/// Whether the operand is a difference from something with the shape of the means of its last dims.
bool isCentred(const Rewrite& rewrite, int64_t lastAxes) {
  const jit::Node* source = rewrite.node->input(0)->node();
  if (source->kind() != c10::aten::sub) return false;
  Dims ofMeans = rewrite.call.dims(0);
  std::fill(ofMeans.end() - lastAxes, ofMeans.end(), 1);
  const Fact& subtracted = rewrite.findings.of(source->input(1));
  return subtracted.isTensor() && subtracted.tensor().shape &&
         std::ranges::equal(subtracted.tensor().dims(), ofMeans,
                            [](Expr a, Expr b) { return eq(a, b).isTrue(); });
}

/// An offset of its operand does not come out of these as one that all features share.
bool mixesFeatures(const jit::Node* node) {
  static const std::set<std::string_view> kNames{
      "linear",     "matmul",     "mm",         "bmm",           "addmm",
      "einsum",     "conv1d",     "conv2d",     "conv3d",        "_convolution",
      "embedding",  "layer_norm", "batch_norm", "instance_norm", "scaled_dot_product_attention",
      "group_norm", "lstm",       "gru"};
  return node->kind().is_aten() && kNames.contains(node->kind().toUnqualString());
}

bool holdsElements(const Fact& fact) {
  return fact.isTensor() ? fact.tensor().dtype != DType::Bool : !fact.isNumber() && !fact.isNone();
}

/// Whether the elements of an input, whose mean may be anything, reach the operand unmixed.
bool carriesRawInput(const Rewrite& rewrite) {
  Values pending{rewrite.node->input(0)};
  std::unordered_set<const jit::Node*> seen;
  while (!pending.empty()) {
    jit::Node* node = pending.back()->node();
    const bool carries = holdsElements(rewrite.findings.of(pending.back()));
    pending.pop_back();
    if (!carries || mixesFeatures(node) || !seen.insert(node).second) continue;
    if (node == rewrite.graph().param_node()) return true;
    if (node->kind() == prim::Param) node = node->owningBlock()->owningNode();
    std::ranges::copy(node->inputs(), std::back_inserter(pending));
    for (jit::Block* block : node->blocks())
      std::ranges::copy(block->outputs(), std::back_inserter(pending));
  }
  return false;
}

/// Layer norms between learned layers stay as they are, since runtimes fuse them by pattern.
const char* layerNormScript(const Rewrite& rewrite) {
  if (rewrite.call.tensor(0).dtype == DType::Float64) return nullptr;
  const Dims sizes = rewrite.call.integers("normalized_shape");
  if (!constantsOf(sizes) || gt(product(sizes), kMaxLayerNormWidth).isTrue())
    return "wide_layer_norm";
  const bool isAtRisk = !isCentred(rewrite, std::ssize(sizes)) && carriesRawInput(rewrite);
  return isAtRisk ? "centred_layer_norm" : nullptr;
}

const char* instanceNormScript(const Rewrite& rewrite) {
  const TensorFact& operand = rewrite.call.tensor(0);
  if (!rewrite.call.flag("use_input_stats") || !operand.dim(1).constant() || operand.rank() < 3 ||
      operand.dtype == DType::Float64) {
    return "instance_norm";
  }
  const bool isReady =
      !rewrite.call.given("running_mean") && isCentred(rewrite, operand.rank() - 2);
  return isReady ? nullptr : "centred_instance_norm";
}

const char* scriptFor(const Rewrite& rewrite) {
  const c10::Symbol kind = rewrite.node->kind();
  const Call& call = rewrite.call;
  if (kind == c10::aten::group_norm) return "group_norm";
  if (kind == c10::aten::instance_norm) return instanceNormScript(rewrite);
  if (kind == c10::aten::layer_norm) return layerNormScript(rewrite);
  const bool usesOnlyTheBatch =
      kind == c10::aten::batch_norm && call.flag("training") && !call.given("running_mean");
  return usesOnlyTheBatch ? "batch_norm" : nullptr;
}

/// `var`, `std`, `var_mean` and `std_mean`, in any overload.
Values spread(const Rewrite& rewrite) {
  const Call& call = rewrite.call;
  const TensorFact& operand = call.tensor(0);
  if (!isFloating(operand.dtype) || operand.rank() == 0) return {};
  Axes axes = call.given("dim") ? call.axes("dim") : Axes();
  if (axes.empty()) {
    for (int64_t axis = 0; axis < operand.rank(); ++axis) axes.push_back(axis);
  }
  jit::Graph& graph = rewrite.graph();
  const int64_t usualCorrection = call.takes("unbiased") && !call.flag("unbiased") ? 0 : 1;
  const Values results = insertScript(
      graph, "spread",
      {rewrite.node->input(0), graph.insertConstant(std::vector(axes.begin(), axes.end())),
       call.given("correction") ? rewrite.input("correction")
                                : graph.insertConstant(usualCorrection),
       graph.insertConstant(call.flag("keepdim")), graph.insertConstant(carriesRawInput(rewrite))});
  jit::Value* first = results[call.name().starts_with("aten::std") ? 1 : 0];
  return call.resultCount() == 1 ? Values{first} : Values{first, results[2]};
}

}  // namespace

Values decomposeNormalization(const Rewrite& rewrite) {
  static const std::set<c10::Symbol> kSpreads{c10::aten::var, c10::aten::std, c10::aten::var_mean,
                                              c10::aten::std_mean};
  if (kSpreads.contains(rewrite.node->kind())) return spread(rewrite);
  const char* name = scriptFor(rewrite);
  if (name == nullptr || !isFloating(rewrite.call.tensor(0).dtype)) return {};
  // The last operand only concerns cuDNN.
  const auto operands = rewrite.node->inputs();
  return insertScript(rewrite.graph(), name, operands.slice(0, operands.size() - 1));
}

}  // namespace shapeprop
