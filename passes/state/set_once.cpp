// Attributes that are None until the first call works them out, as a detector does its strides.

#include "passes/specialize/pipeline.h"
#include "passes/state/size_ratios.h"
#include "passes/state/stateless.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;
using c10::TypeKind;
using Nodes = std::unordered_set<jit::Node*>;

bool isNumber(const c10::TypePtr& type) {
  return type->isSubtypeOf(*c10::NumberType::get()) || type->kind() == TypeKind::BoolType;
}

/// A number, or a list or an object of numbers: no part of it can be changed by another way.
bool isFlat(const c10::TypePtr& type) {
  const bool holds = type->kind() == TypeKind::ListType || type->kind() == TypeKind::ClassType;
  return holds ? std::ranges::all_of(type->containedTypes(), isNumber) : isNumber(type);
}

bool isInside(const jit::Node* node, const jit::Block* block) {
  while (node != nullptr && node->owningBlock() != block) node = node->owningBlock()->owningNode();
  return node != nullptr;
}

bool writesFirstOperand(const jit::Node* node, OperatorCache& operators) {
  return node->kind() == prim::SetAttr || !operators.find(node).writes.empty();
}

bool hasNoEffect(const jit::Node* node, OperatorCache& operators) {
  if (node->kind() == prim::RaiseException || !node->blocks().empty()) return true;
  const Operator& found = operators.find(node);
  return !writesFirstOperand(node, operators) && !node->hasSideEffects() &&
         !node->isNondeterministic() && (found.schema == nullptr || !found.opaque);
}

/// Whether the node neither changes nor passes on a list or an object that it is given.
bool onlyReadsContainers(const jit::Node* node, OperatorCache& operators) {
  const auto cannotHoldOne = [](const jit::Value* result) {
    return isNumber(result->type()) || result->type()->kind() == TypeKind::TensorType;
  };
  return node->kind() != prim::Return && node->blocks().empty() && hasNoEffect(node, operators) &&
         std::ranges::all_of(node->outputs(), cannotHoldOne);
}

/// Checks that `if self.a is None or self.b is None:` does nothing but fill those slots, and that
/// the method only reads them afterwards. Later calls then do what the first one does after it.
class SetUp {
 public:
  SetUp(const std::vector<jit::Node*>& nodes, const Slots& slots, OperatorCache& operators)
      : nodes_(nodes), slots_(slots), operators_(operators) {
    for (size_t i = 0; i < slots.size(); ++i) {
      for (const size_t position : slots[i].accesses) slotOf_[nodes[position]] = i;
    }
  }

  /// The slots that `branch` fills in that way; none if it does anything else.
  std::set<size_t> filledBy(jit::Node* branch) {
    tests_.clear();
    std::set<size_t> filled = guardedStores(branch);
    for (const size_t slot : filled) {
      for (const size_t position : slots_[slot].accesses) {
        jit::Node* access = nodes_[position];
        if (tests_.contains(access) || isInside(access, branch->blocks()[0])) continue;
        if (!isInside(access, branch->owningBlock()) || !access->isAfter(branch)) return {};
        // A module that is called again has the branch again, which is then never taken.
        const bool isIdle = access->kind() == prim::SetAttr
                                ? guardedStores(access->owningBlock()->owningNode()) == filled
                                : isOnlyRead(access->output());
        if (!isIdle) return {};
      }
    }
    return filled;
  }

 private:
  std::set<size_t> guardedStores(jit::Node* branch) {
    std::set<size_t> tested;
    if (branch == nullptr || branch->kind() != prim::If || !branch->outputs().empty() ||
        !allNodes(branch->blocks()[1]).empty() || !testsForNone(branch->input(), tested)) {
      return {};
    }
    jit::Block* body = branch->blocks()[0];
    std::set<size_t> stored;
    for (jit::Node* node : allNodes(body)) {
      if (slotOf_.contains(node) && slots_[slotOf_.at(node)].first.isNone()) {
        if (node->kind() != prim::SetAttr || node->owningBlock() != body ||
            !isFlat(node->input(1)->type()) ||
            !(isNumber(node->input(1)->type()) || isMadeIn(node->input(1), body))) {
          return {};
        }
        stored.insert(slotOf_.at(node));
      } else if (!hasNoEffect(node, operators_) &&
                 !(writesFirstOperand(node, operators_) && isMadeIn(node->input(0), body))) {
        return {};
      }
    }
    return std::ranges::includes(stored, tested) ? stored : std::set<size_t>();
  }

  /// Whether `condition` is an `or` of tests that slots are None, and serves nothing else.
  bool testsForNone(jit::Value* condition, std::set<size_t>& tested) {
    jit::Node* node = condition->node();
    if (condition->uses().size() != 1) return false;
    if (node->kind() == prim::If) {
      return node->outputs().size() == 1 &&
             jit::constant_as<bool>(node->blocks()[0]->outputs()[0]) == true &&
             std::ranges::all_of(node->blocks(),
                                 [&](jit::Block* block) {
                                   return std::ranges::all_of(allNodes(block), [&](auto* inner) {
                                     return hasNoEffect(inner, operators_);
                                   });
                                 }) &&
             testsForNone(node->input(), tested) &&
             testsForNone(node->blocks()[1]->outputs()[0], tested);
    }
    if (node->kind() != op::__is__ || !node->input(1)->mustBeNone()) return false;
    jit::Node* read = node->input(0)->node();
    if (!slotOf_.contains(read) || read->output()->uses().size() != 1) return false;
    tests_.insert(read);
    tested.insert(slotOf_.at(read));
    return true;
  }

  static bool isMadeIn(const jit::Value* value, const jit::Block* block) {
    const jit::Node* node = value->node();
    if (node->kind() == prim::TupleUnpack && node->input()->node()->kind() == prim::TupleConstruct)
      return isMadeIn(node->input()->node()->input(value->offset()), block);
    return (node->kind() == prim::ListConstruct || node->kind() == prim::CreateObject) &&
           isInside(node, block);
  }

  bool isOnlyRead(const jit::Value* value) {
    const c10::TypePtr& type = value->type();
    if (isNumber(type->kind() == TypeKind::OptionalType ? type->containedType(0) : type))
      return true;
    return std::ranges::all_of(value->uses(), [&](const jit::Use& use) {
      jit::Node* user = use.user;
      if (user->kind() == prim::unchecked_cast) return isOnlyRead(user->output());
      if (user->kind() == prim::Return) {
        jit::Node* owner = user->owningBlock()->owningNode();
        return owner != nullptr && owner->kind() == prim::If &&
               isOnlyRead(owner->output(use.offset));
      }
      return onlyReadsContainers(user, operators_);
    });
  }

  const std::vector<jit::Node*>& nodes_;
  const Slots& slots_;
  OperatorCache& operators_;
  std::unordered_map<jit::Node*, size_t> slotOf_;
  Nodes tests_;
};

/// Whether `value` is the same on every call. `seen` holds the values that need no second look.
bool isSteady(jit::Value* value, const Analysis& analysis, OperatorCache& operators,
              std::unordered_set<jit::Value*>& seen) {
  if (!seen.insert(value).second || isLogOfStride(value, analysis.findings)) return true;
  jit::Node* node = value->node();
  // A tensor of the model may be written in place.
  if (node->kind() == prim::Constant) return value->type()->kind() != TypeKind::TensorType;
  const auto isOfSteady = [&](jit::Node* maker) {
    return std::ranges::all_of(maker->inputs(), [&](jit::Value* input) {
      return isSteady(input, analysis, operators, seen);
    });
  };
  const auto keepsItSteady = [&](const jit::Use& use) {
    jit::Node* user = use.user;
    if (isNumber(value->type()) || user == node->owningGraph()->return_node()) return true;
    // Another user could write to a tensor through a view.
    if (value->type()->kind() == TypeKind::TensorType) return value->uses().size() == 1;
    if (!writesFirstOperand(user, operators)) return onlyReadsContainers(user, operators);
    return use.offset == 0 && user->owningBlock() == node->owningBlock() && isOfSteady(user);
  };
  return node->kind() != prim::Param && node->blocks().empty() && hasNoEffect(node, operators) &&
         isOfSteady(node) && std::ranges::all_of(value->uses(), keepsItSteady);
}

}  // namespace

Slots slotsSetOnce(const Program& program, const Request& request, const Slots& slots) {
  OperatorCache operators;
  const std::vector<jit::Node*> nodes = allNodes(program.graph->block());
  SetUp setUp(nodes, slots, operators);
  std::set<size_t> filled;
  for (jit::Node* node : nodes) filled.merge(setUp.filledBy(node));
  Slots found;
  for (const size_t slot : filled) found.push_back(slots[slot]);
  if (found.empty()) return {};

  Pipeline pipeline(
      {startFromFirstValues(*program.graph, found, false), program.self, program.schema}, request);
  pipeline.fold();
  const Analysis& analysis = pipeline.analysis();
  const SymbolMap::Guard guard(analysis.map);
  const auto results = analysis.program.graph->outputs();
  std::unordered_set<jit::Value*> seen;
  const bool areSteady = std::ranges::all_of(
      results.slice(results.size() - found.size()),
      [&](jit::Value* last) { return isSteady(last, analysis, operators, seen); });
  return areSteady ? found : Slots();
}

}  // namespace shapeprop
