#include "passes/interpreter.h"

#include <c10/util/ScopeExit.h>

#include "csrc/shape/branch.h"
#include "csrc/shape/interruption.h"
#include "csrc/shape/limits.h"
#include "csrc/shape/loop.h"
#include "passes/diagnosis.h"
#include "passes/liveness.h"
#include "passes/source.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

constexpr int64_t kMaxUnrolledTrips = 256;
constexpr int64_t kLoopWorkBudget = 100000;

/// A contradiction that already says where it arose.
struct LocatedContradiction : Contradiction {
  using Contradiction::Contradiction;
};

/// Goes by the type, since a use in a loop must be recorded on every trip or on none.
bool mayHoldMembers(const jit::Value* value) {
  using enum c10::TypeKind;
  const c10::TypeKind kind = value->type()->kind();
  return kind == ListType || kind == TupleType || kind == DictType || kind == OptionalType ||
         kind == UnionType || kind == AnyType;
}

/// Under autocast, which floating-point type an operator computes in depends on the device.
Fact withoutFloatTypes(const Fact& fact) {
  if (!fact.isTensor()) return mapChildren(fact, withoutFloatTypes);
  if (!isFloating(fact.tensor().dtype)) return fact;
  return TensorFact(DType::Unknown, fact.tensor().shape);
}

}  // namespace

Facts Interpreter::run(jit::Graph& graph, const Facts& inputs) {
  dead_ = deadNodes(graph, operators_);
  map_.setSiteSource([this] { return siteOf(current_); });
  const auto forgetSite = c10::make_scope_exit([&] { map_.setSiteSource({}); });
  Facts results = walk(graph.block(), inputs);
  findings_.commit();
  return results;
}

Fact Interpreter::read(const jit::Value* value) const {
  return map_.heap().current(environment_[value->unique()]);
}

void Interpreter::define(const jit::Value* value, const Fact& fact) {
  if (value->unique() >= environment_.size()) environment_.resize(2 * value->unique() + 1);
  Fact& held = environment_[value->unique()];
  held = map_.heap().current(map_.heap().adopt(conform(fact, *value->type())));
  findings_.record(value, held);
}

Facts Interpreter::walk(jit::Block* block, const Facts& inputs) {
  findings_.enter(block);
  for (size_t i = 0; i < inputs.size(); ++i) define(block->inputs()[i], inputs[i]);
  for (jit::Node* node : block->nodes()) {
    if (!inDeadCode_ && !node->inputs().empty() && dead_.contains(node)) {
      walkDead(node);
    } else {
      walk(node);
    }
  }
  Facts results;
  for (const jit::Value* output : block->outputs()) {
    const Fact& result = results.emplace_back(read(output));
    if (mayHoldMembers(output)) {
      findings_.recordUse(block->return_node(), results.size() - 1, result);
    }
  }
  findings_.complete(block);
  return results;
}

void Interpreter::walkDead(jit::Node* node) {
  inDeadCode_ = true;
  const Outcome outcome = walkAssuming(Cond(true), [&] {
    walk(node);
    return Facts();
  });
  inDeadCode_ = false;
  for (const auto& [id, fact] : outcome.writes) map_.heap().set(id, fact);
  if (outcome.results) return;
  for (const jit::Value* output : node->outputs()) define(output, {});
}

void Interpreter::walk(jit::Node* node) {
  checkInterrupt();
  current_ = node;
  loopWork_ += loopDepth_ > 0 ? 1 : 0;
  Facts arguments;
  arguments.reserve(node->inputs().size());
  for (const jit::Value* input : node->inputs()) {
    const Fact& argument = arguments.emplace_back(read(input));
    if (mayHoldMembers(input)) findings_.recordUse(node, arguments.size() - 1, argument);
  }
  if (observer_) observer_(node, arguments);
  try {
    const Facts results = evaluate(node, arguments);
    for (size_t i = 0; i < results.size(); ++i) define(node->output(i), results[i]);
  } catch (const LocatedContradiction&) {
    throw;
  } catch (const Contradiction& error) {
    // A failure that comes out of a block was located there.
    if (current_ != node) throw LocatedContradiction(error.what());
    throw LocatedContradiction(
        diagnose(node, error, [this](const jit::Value* value) { return read(value); }));
  }
}

Facts Interpreter::evaluate(jit::Node* node, const Facts& arguments) {
  try {
    if (node->kind() == prim::If) return evaluateIf(node, arguments);
    if (node->kind() == prim::Loop) return evaluateLoop(node, arguments);
    if (auto results = evaluateStructure(node, arguments)) return *std::move(results);
    if (backEnd_ != nullptr) {
      if (auto result = evaluateForExport(node, arguments)) return {*result};
    }
    return evaluateOperator(node, arguments);
  } catch (const Undecidable&) {
    // Whatever the node could reach may have changed, and nothing recorded inside it holds.
    map_.markIncomplete();
    const auto giveUp = [&](jit::Node* reader) {
      for (const jit::Value* input : reader->inputs()) {
        if (input->unique() < environment_.size())
          map_.heap().clobber(environment_[input->unique()]);
      }
    };
    giveUp(node);
    for (jit::Block* block : node->blocks()) forEachNode(block, giveUp);
    findings_.forgetInside(node);
    return Facts(node->outputs().size());
  }
}

Facts Interpreter::unknownResults(jit::Node* node) {
  Facts results;
  for (const jit::Value* output : node->outputs())
    results.push_back(unknownOfType(*output->type()));
  return results;
}

Facts Interpreter::evaluateOperator(jit::Node* node, const Facts& arguments) {
  const Operator& op = operators_.find(node);
  if (!node->blocks().empty()) throw Undecidable("an unknown node holds blocks");
  std::optional<Facts> computed = applyRule(op, arguments, node);
  if (!computed && backEnd_ != nullptr && op.writes.empty() && backEnd_->isLoweredByUser(node)) {
    if (auto results = backEnd_->resultsOf(node, arguments)) {
      map_.markIncomplete();
      return *std::move(results);
    }
  }
  const bool ruleRan = computed.has_value();
  Facts results = ruleRan ? *std::move(computed) : unknownResults(node);
  if (!ruleRan && !inDeadCode_) map_.markIncomplete();
  if (!op.rule || (op.onlyFallsBack && !ruleRan)) findings_.lackRule(node);
  const bool autocast = std::ranges::any_of(autocasts_, std::identity());
  for (size_t i = 0; i < results.size(); ++i) {
    if (op.operands == aten::Operands::Tensors) {
      if (results[i].isUnknown()) results[i] = unknownOfType(*node->output(i)->type());
      if (autocast) results[i] = withoutFloatTypes(results[i]);
    }
    if (results[i].isTensor()) demandFits(results[i].tensor());
    results[i] = map_.heap().adopt(results[i]);
  }
  applyEffects(op, arguments, results, ruleRan);
  return results;
}

Facts Interpreter::evaluateIf(jit::Node* node, const Facts& arguments) {
  const Cond condition = arguments[0].is(Kind::Bool) ? arguments[0].truth() : freshBool();
  const auto side = [&](size_t index) {
    return [this, node, index, autocasts = autocasts_] {
      autocasts_ = autocasts;
      return walk(node->blocks()[index], {});
    };
  };
  const auto restore =
      c10::make_scope_exit([&, autocasts = autocasts_] { autocasts_ = autocasts; });
  return walkBranches(condition, side(0), side(1));
}

Facts Interpreter::evaluateLoop(jit::Node* node, const Facts& arguments) {
  const auto truthOf = [](const Fact& fact) {
    return fact.is(Kind::Bool) ? fact.truth() : freshBool();
  };
  const bool thorough = loopWork_ < kLoopWorkBudget;
  size_t mark = 0;
  Loop loop;
  loop.maxTrips = arguments[0].integer();
  loop.enter = truthOf(arguments[1]);
  loop.carried.assign(arguments.begin() + 2, arguments.end());
  loop.body = [&](Expr index, const Facts& carried) {
    mark = findings_.mark();
    Facts inputs{index};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Facts results = walk(node->blocks()[0], inputs);
    return Iteration{truthOf(results[0]), Facts(results.begin() + 1, results.end())};
  };
  loop.retract = [&] { findings_.retractTo(mark); };
  loop.maxUnrolled = thorough ? kMaxUnrolledTrips : 0;
  loop.mayPeel = thorough;
  loop.identity = node;

  ++loopDepth_;
  const auto leave = c10::make_scope_exit([&] { --loopDepth_; });
  LoopResult result = walkLoop(loop);
  findings_.recordTrips(node, result.trips);
  return std::move(result.carried);
}

}  // namespace shapeprop
