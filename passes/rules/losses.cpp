// Loss functions.

#include "csrc/shape/kernels/broadcast.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// `Each` gives the shape of the losses before their reduction, which is none if its code is 0.
template <ShapeRule Each>
Dims reducedLoss(const Call& call) {
  if (call.constant("reduction") == 0) return Each(call);
  try {
    Each(call);
  } catch (const Undecidable&) {
    SymbolMap::instance().markIncomplete();
  }
  return {};
}

template <ShapeRule Each>
Rule loss(TypeRule type = selfType) {
  return returns(type, reducedLoss<Each>);
}

Dims softMargin(const Call& call) {
  demandBroadcastsTo(call.dims("target"), call.dims(0));
  return call.dims(0);
}

/// The loss starts from the target, and the other operands are applied to it in place.
Dims withLogits(const Call& call) {
  const Dims& target = call.dims("target");
  demandBroadcastsTo(call.dims(0), target);
  if (call.given("weight")) demandBroadcastsTo(call.dims("weight"), target);
  if (call.given("pos_weight")) {
    demandBroadcastsTo(broadcast(call.dims("pos_weight"), target), call.dims(0));
  }
  return target;
}

/// The operands are squeezed, so only their numbers of elements are certain to be equal.
Dims binaryCrossEntropy(const Call& call) {
  const auto same = [](Expr a, Expr b) { return eq(a, b).isTrue(); };
  if (!std::ranges::equal(call.dims(0), call.dims(1), same)) SymbolMap::instance().markIncomplete();
  if (call.given("weight")) demandBroadcastsTo(call.dims("weight"), call.dims(0));
  return call.dims(0);
}

/// Scores have their classes in dim 1, or in dim 0 if there is no other.
Dims classification(const Call& call) {
  const Dims& scores = dimsOfLeastRank(call, 0, 1);
  const int64_t classes = scores.size() == 1 ? 0 : 1;
  Dims shape = withoutDim(scores, classes);
  if (call.given("weight")) {
    unify(product(call.dims("weight")), scores[classes], "the numbers of weights and of classes");
  }
  const Dims& target = call.dims("target");
  if (scores.size() == 1 && target.size() == 1) {
    // Either one probability for each class, or one class index.
    demand(eq(target[0], 1) || eq(target[0], scores[0]), "the target does not fit the scores");
    SymbolMap::instance().markIncomplete();
    return shape;
  }
  const bool probabilities =
      call.name() == "aten::cross_entropy_loss" && target.size() == scores.size();
  unifyShapes(target, probabilities ? scores : shape, "the scores and the target");
  return shape;
}

DType classificationType(const Call& call) {
  const DType target = typeOf(call["target"]);
  return isInteger(target) ? selfType(call) : promoted<3>(call);
}

Dims marginOfClass(const Call& call) {
  const Dims& scores = dimsOfRank(call, 0, 0, 2);
  const Dims& target = dimsOfRank(call, "target", 0, 1);
  demand(ge(sizeAlong(scores, -1), 1), "there is no class");
  unify(product(target), product(subDims(scores, 0, -1)), "the numbers of targets and of samples");
  demandShape(call, "weight", {sizeAlong(scores, -1)}, "the weights and the classes");
  return target;
}

Dims marginOfLabels(const Call& call) {
  const Dims& scores = dimsOfRank(call, 0, 0, 2);
  demand(ge(sizeAlong(scores, -1), 1), "there is no class");
  unifyShapes(atLeast1d(scores), atLeast1d(call.dims("target")), "the scores and the target");
  return subDims(scores, 0, -1);
}

Dims ofEqualRanks(const Call& call) {
  for (const int operand : {1, 2}) dimsOfRank(call, operand, call.tensor(0).rank());
  return broadcastOperands(call);
}

/// The pairs of features broadcast apart, so only the batch is shared by all three operands.
Dims tripletMargin(const Call& call) {
  for (const int operand : {1, 2}) dimsOfRank(call, operand, call.tensor(0).rank());
  const Dims positive = broadcast(call.dims(0), call.dims(1));
  const Dims negative = broadcast(call.dims(0), call.dims(2));
  if (call.flag("swap")) broadcast(call.dims(1), call.dims(2));
  return broadcast(subDims(positive, 0, -1), subDims(negative, 0, -1));
}

Dims cosineEmbedding(const Call& call) {
  const Dims& target = dimsOfRank(call, "target", 0, 1);
  const int64_t rank = std::ssize(target) + 1;
  const Dims pairs = broadcast(dimsOfRank(call, 0, rank), dimsOfRank(call, 1, rank));
  return broadcast(subDims(pairs, 0, -1), target);
}

/// The lengths are data.
Dims connectionist(const Call& call) {
  SymbolMap::instance().markIncomplete();
  return subDims(dimsOfRank(call, 0, 2, 3), 1, -1);
}

/// Losses that are built from several operators promote step by step, so only operands of one
/// floating type give a certain result.
DType commonFloat(const Call& call) {
  return isFloating(selfType(call)) ? sharedType(call) : DType::Unknown;
}

/// The same, for a loss whose last tensor only holds signs.
DType pairType(const Call& call) {
  const DType self = selfType(call);
  const bool signs = isInteger(typeOf(call["target"])) || typeOf(call["target"]) == self;
  const bool alike = !call.takes("input2") || typeOf(call["input2"]) == self;
  return isFloating(self) && signs && alike ? self : DType::Unknown;
}

const Rules kRules(Operands::Tensors,
                   {
                       {"mse_loss smooth_l1_loss huber_loss l1_loss kl_div poisson_nll_loss",
                        loss<broadcastOperands>(commonFloat)},
                       {"hinge_embedding_loss", loss<broadcastOperands>(pairType)},
                       {"margin_ranking_loss", loss<ofEqualRanks>(pairType)},
                       {"cosine_embedding_loss", loss<cosineEmbedding>(pairType)},
                       {"soft_margin_loss", loss<softMargin>(commonFloat)},
                       {"binary_cross_entropy_with_logits", loss<withLogits>(commonFloat)},
                       {"binary_cross_entropy", loss<binaryCrossEntropy>()},
                       {"nll_loss nll_loss2d nll_loss_nd cross_entropy_loss",
                        loss<classification>(classificationType)},
                       {"multi_margin_loss", loss<marginOfClass>()},
                       {"multilabel_margin_loss", loss<marginOfLabels>()},
                       {"triplet_margin_loss", loss<tripletMargin>(commonFloat)},
                       {"ctc_loss", loss<connectionist>()},
                   });

}  // namespace
}  // namespace shapeprop::aten
