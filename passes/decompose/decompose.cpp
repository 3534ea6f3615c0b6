#include "passes/decompose/decompose.h"

#include <ranges>

#include "passes/functionalize/lists.h"
#include "passes/specialize/nodes.h"
#include "passes/decompose/pooling.h"
#include "passes/specialize/promotions.h"
#include "passes/specialize/substitutes.h"
#include "passes/scripts/scripts.h"

namespace shapeprop {
namespace {

using aten::Call;
using Guard = bool (*)(const Call&);

Rewriter by(const char* name, Guard applies = nullptr) {
  return [=](const Rewrite& rewrite) {
    if (applies != nullptr && !applies(rewrite.call)) return Values();
    Values values = insertScript(rewrite.graph(), name, rewrite.node->inputs());
    // A template may leave out a result, such as the indices of a maximum, that is not used.
    const auto missing = rewrite.node->outputs().slice(values.size());
    return std::ranges::any_of(missing, &jit::Value::hasUses) ? Values() : values;
  };
}

/// For an operator that only regroups the elements.
Values asReshape(const Rewrite& rewrite) {
  jit::Value* sizes = rewrite.builder.build(rewrite.result().tensor().dims());
  if (sizes == nullptr) return {};
  return {rewrite.graph().insert(c10::aten::reshape, {rewrite.node->input(0), sizes})};
}

/// The exporter's own lowering goes through a -1, which an empty tensor leaves ambiguous.
Values flatten(const Rewrite& rewrite) {
  return gt(product(rewrite.call.dims(0)), 0).isTrue() && rewrite.call.tensor(0).rank() > 0
             ? Values()
             : asReshape(rewrite);
}

/// The exporter tests a dynamic dim at run time, with an `If`.
Values squeeze(const Rewrite& rewrite) {
  const int64_t dropped = rewrite.call.tensor(0).rank() - rewrite.result().tensor().rank();
  if (dropped == 0) return {rewrite.node->input(0)};
  return rewrite.call.overload() == "dim" ? Values() : asReshape(rewrite);
}

/// torch takes a 0-d tensor for a vector of one element along dim 0. ONNX gives it no axis.
Values alongOnlyElement(const Rewrite& rewrite) {
  static const std::set<std::string_view> kNames{
      "amax",    "amin",    "aminmax",     "max",  "min",     "argmax",    "argmin",
      "sum",     "prod",    "mean",        "all",  "any",     "logsumexp", "cumsum",
      "cumprod", "softmax", "log_softmax", "sort", "argsort", "flip",      "transpose"};
  const Call& call = rewrite.call;
  if (!rewrite.node->kind().is_aten() || !kNames.contains(rewrite.node->kind().toUnqualString()) ||
      !call[0].isTensor() || call.tensor(0).shape != Dims() ||
      !(call.given("dim") || call.given("dims") || call.given("dim0"))) {
    return {};
  }
  jit::Graph& graph = rewrite.graph();
  Values arguments = rewrite.node->inputs().vec();
  arguments[0] = graph.insert(c10::aten::unsqueeze, {arguments[0], 0});
  Values results = rewrite.repeatWith(arguments);
  for (jit::Value*& result : results)
    result = graph.insert(c10::aten::reshape, {result, c10::IValue(std::vector<int64_t>())});
  return results;
}

/// Spells out the lengths, so that the exporter neither assumes equal pieces nor makes a sequence.
Values split(const Rewrite& rewrite) {
  if (!rewrite.result().hasItems()) return {};
  const int64_t axis = rewrite.call.constant("dim");
  Dims lengths;
  for (const Fact& piece : rewrite.result().items()) lengths.push_back(piece.tensor().dim(axis));
  jit::Value* sizes = rewrite.builder.build(lengths);
  if (sizes == nullptr) return {};
  return {
      rewrite.graph().insert(c10::aten::split_with_sizes, {rewrite.node->input(0), sizes, axis})};
}

/// The exporter always makes as many pieces as were asked for, where torch may make fewer.
Values chunk(const Rewrite& rewrite) {
  const Fact& operand = rewrite.call[0];
  const bool hasRank = operand.isTensor() && operand.tensor().shape;
  Values pieces = hasRank ? split(rewrite) : Values();
  if (!pieces.empty()) return pieces;
  const auto axis = rewrite.call.integer("dim").constant();
  const bool hasElements = hasRank && axis && gt(operand.tensor().dim(*axis), 0).isTrue();
  return by(hasElements ? "chunk" : "chunk_of_any_length")(rewrite);
}

/// Its pieces overlap if the indices do not rise, and their number may be open.
Values tensorSplit(const Rewrite& rewrite) {
  if (rewrite.call[1].isTensor()) return split(rewrite);
  if (!rewrite.call[1].isNumber()) return by("split_at")(rewrite);
  const Values pieces = split(rewrite);
  return pieces.empty() ? by("split_in_sections")(rewrite) : pieces;
}

/// What a decomposition gives has the elements of what it replaces, but perhaps not the strides.
Values view(const Rewrite& rewrite) {
  jit::Value* reshaped = viewAsReshape(rewrite.node);
  return reshaped != nullptr ? Values{reshaped} : Values();
}

/// Leaves out the pieces that are empty along the axis, as a slice assignment at one end makes.
Values cat(const Rewrite& rewrite) {
  jit::Node* list = rewrite.node->input(0)->node();
  if (list->kind() != prim::ListConstruct) return {};
  const TensorFact& result = rewrite.result().tensor();
  Values kept;
  for (jit::Value* piece : list->inputs()) {
    const TensorFact& tensor = rewrite.findings.of(piece).tensor();
    const Expr length =
        tensor.rank() == 1 ? tensor.dim(0) : tensor.dim(rewrite.call.constant("dim"));
    if (tensor.dtype != result.dtype || !eq(length, 0).isTrue()) kept.push_back(piece);
  }
  if (kept.empty() || kept.size() == list->inputs().size()) return {};
  jit::Graph& graph = rewrite.graph();
  jit::Value* pieces = graph.insertNode(graph.createList(c10::TensorType::get(), kept))->output();
  return {graph.insert(c10::aten::cat, {pieces, rewrite.node->input(1)})};
}

Values indexPut(const Rewrite& rewrite) {
  const Facts& indices = rewrite.call["indices"].items();
  const bool oneValueByMask =
      indices.size() == 1 && indices[0].isTensor() && indices[0].tensor().dtype == DType::Bool &&
      product(rewrite.call.dims("values")) == 1 && !rewrite.call.flag("accumulate");
  const auto inputs = rewrite.node->inputs();
  jit::Value* mask = oneValueByMask ? rewrite.builder.find(indices[0]) : nullptr;
  if (mask != nullptr)
    return insertScript(rewrite.graph(), "put_by_mask", {inputs[0], mask, inputs[2]});
  return insertScript(rewrite.graph(), "index_put", inputs.slice(0, 4));
}

/// The exporter adds up several indices to one position, which is wrong for a negative one.
Values wrapIndices(const Rewrite& rewrite) {
  jit::Node* list = rewrite.node->input(1)->node();
  const Facts& indices = rewrite.call["indices"].items();
  for (const Fact& index : indices) {
    if (index.isTensor() && index.tensor().dtype == DType::Bool && index.tensor().shape == Dims())
      rewrite.refuse("TorchScript cannot index by a mask of no dims; unsqueeze both tensors");
  }
  if (list->kind() != prim::ListConstruct || std::ranges::count_if(indices, &Fact::isTensor) < 2)
    return {};
  jit::Graph& graph = rewrite.graph();
  Values wrapped = list->inputs().vec();
  const auto isWrapped = [&](const jit::Value* index) {
    const jit::Node* node = index->node();
    if (node->kind() != c10::aten::remainder) return false;
    const Fact& divisor = rewrite.findings.of(node->input(1));
    // The range of a size that is made in a loop may not show that it cannot be negative.
    return divisor.is(Fact::Kind::Int) &&
           (ge(divisor.integer(), 0).isTrue() ||
            std::ranges::count(rewrite.call.dims(0), divisor.integer()) > 0);
  };
  int64_t axis = 0;
  for (size_t i = 0; i < indices.size(); ++i, ++axis) {
    if (indices[i].isNone()) continue;
    const TensorFact& tensor = indices[i].tensor();
    if (tensor.dtype == DType::Bool || tensor.dtype == DType::UInt8) {
      axis += tensor.rank() - 1;
    } else if (!(tensor.extremes && ge(tensor.extremes->least, 0).isTrue()) &&
               !isWrapped(wrapped[i])) {
      wrapped[i] = insertScript(
          graph, "wrapped", {rewrite.node->input(0), graph.insertConstant(axis), wrapped[i]})[0];
    }
  }
  if (list->inputs().equals(wrapped)) return {};
  jit::Node* made =
      graph.insertNode(graph.createList(list->output()->type()->containedType(0), wrapped));
  return {graph.insert(c10::aten::index, {rewrite.node->input(0), made->output()})};
}

Values embeddingBag(const Rewrite& rewrite) {
  if (rewrite.call.given("padding_idx")) {
    rewrite.refuse("the exporter ignores padding_idx; use an Embedding, a mask and a sum");
  }
  return {};
}

/// The exporter would take an unknown rank for one that needs no further dim.
Values needsRanks(const Rewrite& rewrite) {
  const Fact& operand = rewrite.call[0];
  const auto lacksRank = [](const Fact& fact) { return !fact.isTensor() || !fact.tensor().shape; };
  if (operand.hasItems() ? std::ranges::any_of(operand.items(), lacksRank)
                         : operand.isTensor() && lacksRank(operand)) {
    rewrite.refuse("the rank of its operand is not fixed; reshape it, or squeeze only dims of 1");
  }
  return {};
}

Rewriter either(const Rewriter& first, const Rewriter& second) {
  return [=](const Rewrite& rewrite) {
    const Values values = first(rewrite);
    return values.empty() ? second(rewrite) : values;
  };
}

Values adaptiveMaximum(const Rewrite& rewrite) {
  if (lacksAdaptiveLowering(rewrite.call) && rewrite.node->output(1)->hasUses())
    rewrite.refuse("its indices need fixed sizes that divide evenly; fix them in the input spec");
  return by("adaptive_maximum", lacksAdaptiveLowering)(rewrite);
}

bool needsExplicitAffine(const Call& call) {
  return !isStatic(call.integers("normalized_shape")) &&
         !(call.given("weight") && call.given("bias"));
}

/// The exporter slices by constants, which is wrong once a shift exceeds the size.
bool lacksRollLowering(const Call& call) {
  const Dims shifts = call.integers("shifts");
  const Axes axes = call.axes("dims");
  if (!isStatic(shifts) || axes.size() != shifts.size()) return true;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!le(abs(shifts[i]), call.tensor(0).dim(axes[i])).isTrue()) return true;
  }
  return false;
}

const std::unordered_map<std::string, Rewriter>& rewriters() {
  static const auto table = [] {
    const std::vector<std::pair<std::string_view, Rewriter>> entries{
        {"unflatten ravel reshape_as", asReshape},
        {"view view_as", view},
        {"sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp log log2 log10 log1p "
         "sqrt rsqrt erf logsumexp sigmoid logit",
         onFloats},
        {"ge le", either(onIntegers, onDoubleVectors)},
        {"eq ne gt lt", onDoubleVectors},
        {"square sign max min maximum minimum fmax fmin amax amin aminmax sort argsort topk argmax "
         "argmin",
         onIntegers},
        {"add", either(onIntegers, either(onPromoted, onDoubleVectors))},
        {"sub rsub mul div pow floor_divide remainder fmod", either(onPromoted, onDoubleVectors)},
        {"clamp clamp_min clamp_max", either(onIntegers, inResultType)},
        {"cumsum prod", inResultType},
        {"flatten", flatten},
        {"squeeze", squeeze},
        {"split unsafe_split", split},
        {"tensor_split", tensorSplit},
        {"chunk unsafe_chunk", chunk},
        {"cat", cat},
        {"einsum", decomposeEinsum},
        {"t atleast_1d atleast_2d atleast_3d hstack vstack", needsRanks},
        {"embedding_bag", embeddingBag},
        {"index", wrapIndices},
        {"nonzero", by("nonzero_of_number", [](const Call& call) { return call.dims(0).empty(); })},
        {"index_put", indexPut},
        {"torchvision::roi_align torchvision::roi_pool", decomposeRegionPool},
        {"copy", by("copy")},
        {"fill",
         [](const Rewrite& r) {
           return by(r.call[1].isTensor() ? "fill_tensor" : "fill_number")(r);
         }},
        {"zero", by("zero")},
        {"slice_scatter", by("slice_scatter")},
        {"select_scatter", by("select_scatter")},
        {"unfold", by("unfold", [](const Call& call) { return call.tensor(0).rank() > 0; })},
        {"tile", by("tile", [](const Call& call) { return call.tensor(0).shape.has_value(); })},
        {"roll", by("roll", lacksRollLowering)},
        {"layer_norm", by("layer_norm", needsExplicitAffine)},
        {"rms_norm", by("rms_norm")},
        {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
         by("adaptive_average", lacksAdaptiveLowering)},
        {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptiveMaximum},
        {"avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d", decomposePool},
        {"scaled_dot_product_attention",
         by("grouped_attention", [](const Call& call) { return call.flag("enable_gqa"); })},
        {"_native_multi_head_attention", by("multi_head_attention")},
        {"_transformer_encoder_layer_fwd", by("encoder_layer")},
        {"gru_cell", by("gru_cell")},
        {"rnn_tanh_cell", by("rnn_tanh_cell")},
        {"rnn_relu_cell", by("rnn_relu_cell")},
        {"channel_shuffle", by("channel_shuffle")},
        {"diagonal", by("diagonal", [](const Call& call) { return call.tensor(0).rank() > 1; })},
        {"mT", by("transpose_matrices")},
        {"trunc", by("trunc")},
        {"addcdiv", by("addcdiv")},
    };
    std::unordered_map<std::string, Rewriter> byName;
    for (const auto& [names, rewriter] : entries) {
      for (const auto word : std::views::split(names, ' ')) {
        const std::string name(word.begin(), word.end());
        byName[name.find("::") == std::string::npos ? "aten::" + name : name] = rewriter;
      }
    }
    return byName;
  }();
  return table;
}

}  // namespace

bool decomposeTransforms(const Analysis& analysis, OperatorCache& operators,
                         const DecompositionQuery& isWanted) {
  return rewriteNodes(analysis, operators, [&](const Rewrite& rewrite) {
    return rewrite.op.operands == aten::Operands::Tensors &&
                   isWanted(rewrite.op.operands, rewrite.call)
               ? substituteTransform(rewrite)
               : Values();
  });
}

bool decompose(const Analysis& analysis, OperatorCache& operators,
               const DecompositionQuery& isWanted) {
  const bool changed = rewriteNodes(analysis, operators, [&](const Rewrite& rewrite) {
    if (!isWanted(rewrite.op.operands, rewrite.call)) return Values();
    if (Values values = either(decomposeScalar, decomposeListSlice)(rewrite); !values.empty())
      return values;
    if (rewrite.op.operands != aten::Operands::Tensors) return Values();
    for (const auto family : {alongOnlyElement, substituteForEmpty, substituteEquivalent,
                              substituteRange, substituteLayer, substituteNearest,
                              substituteOrdering, substitutePlacement, substitutePacked}) {
      if (Values values = family(rewrite); !values.empty()) return values;
    }
    const auto found = rewriters().find(rewrite.op.schema->name());
    return found != rewriters().end() ? found->second(rewrite) : Values();
  });
  return changed || decomposeListWrites(analysis, operators);
}

}  // namespace shapeprop
