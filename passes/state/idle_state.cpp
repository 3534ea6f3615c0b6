// State that need not be carried from call to call.

#include "passes/liveness.h"
#include "passes/specialize/members.h"
#include "passes/specialize/pipeline.h"
#include "passes/state/stateless.h"

namespace shapeprop {
namespace {

/// Whether `left` is proved to be `first` itself, or a new container of its very members.
bool isUntouched(const Fact& left, const c10::IValue& first, const Analysis& analysis,
                 const Volatility& volatility, std::set<ObjectId>& containers) {
  if (!hasFormOf(left, first)) return false;
  if (first.isInt()) return left.integer().constant() == first.toInt();
  if (first.isDouble()) return left.real().constant() == first.toDouble();
  if (first.isBool()) return left == Fact::boolean(first.toBool());
  if (first.isTensor()) {
    const ModelState::Entry* entry = analysis.state.find(left.id());
    const void* tensor = first.unsafeToTensorImpl();
    return entry != nullptr && entry->value.unsafeToTensorImpl() == tensor &&
           !volatility.contents.contains(tensor) && !volatility.structure.contains(tensor);
  }
  const bool isShared = left.id() != 0 && (analysis.state.find(left.id()) != nullptr ||
                                           !containers.insert(left.id()).second);
  return !isShared && std::ranges::equal(membersOf(left), membersOf(first),
                                         [&](const Fact& member, const c10::IValue& original) {
                                           return isUntouched(member, original, analysis,
                                                              volatility, containers);
                                         });
}

void startEachCallAfresh(Program& program, const Slots& slots, bool copying) {
  const size_t results = program.graph->outputs().size();
  program.graph = startFromFirstValues(*program.graph, slots, copying);
  while (program.graph->outputs().size() > results) program.graph->eraseOutput(results);
}

}  // namespace

bool localizeUntouched(Program& program, const Request& request, Slots slots) {
  // By induction over the calls: the proof for each slot may rest on the others being untouched.
  while (!slots.empty()) {
    Pipeline pipeline(
        {startFromFirstValues(*program.graph, slots, false), program.self, program.schema},
        request);
    pipeline.fold();
    const Analysis& analysis = pipeline.analysis();
    const SymbolMap::Guard guard(analysis.map);
    const Volatility volatility = analysis.state.volatilityAfterWalk();
    auto left = analysis.outputs.end() - std::ssize(slots);
    std::set<ObjectId> containers;
    Slots untouched;
    for (const Slot& slot : slots) {
      if (isUntouched(*left++, slot.first, analysis, volatility, containers))
        untouched.push_back(slot);
    }
    if (untouched.size() == slots.size()) {
      startEachCallAfresh(program, slots, false);
      return true;
    }
    slots = std::move(untouched);
  }
  return false;
}

bool localizeOverwritten(Program& program, const Slots& slots) {
  const std::vector<jit::Node*> nodes = allNodes(program.graph->block());
  std::vector<bool> isOverwritten;
  for (const Slot& slot : slots) {
    const auto reads = [&](size_t access) { return nodes[access]->kind() == prim::GetAttr; };
    isOverwritten.push_back(std::ranges::any_of(slot.accesses, reads));
  }
  // What one slot held may still be needed as the next value of another.
  for (bool isSettled = slots.empty(); !std::exchange(isSettled, true);) {
    const std::shared_ptr<jit::Graph> graph = threadSlots(*program.graph, slots);
    for (size_t i = slots.size(); i-- > 0;) {
      if (isOverwritten[i]) graph->eraseOutput(program.graph->outputs().size() + i);
    }
    OperatorCache operators;
    removeDeadCode(*graph, operators);
    for (size_t i = 0; i < slots.size(); ++i) {
      if (!isOverwritten[i] || !graph->inputs()[program.graph->inputs().size() + i]->hasUses())
        continue;
      isOverwritten[i] = isSettled = false;
    }
  }
  Slots overwritten;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (isOverwritten[i]) overwritten.push_back(slots[i]);
  }
  if (!overwritten.empty()) startEachCallAfresh(program, overwritten, false);
  return !overwritten.empty();
}

void freeze(Program& program, const Slots& slots) { startEachCallAfresh(program, slots, true); }

}  // namespace shapeprop
