#include "passes/state/slots.h"

#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/variables.h"

namespace shapeprop {
namespace {

bool isMutableContainer(const c10::IValue& value) {
  return value.isList() || value.isGenericDict();
}

template <typename Test>
bool anyPart(const c10::IValue& value, const Test& test) {
  return test(value) || std::ranges::any_of(membersOf(value), [&](const c10::IValue& member) {
           return anyPart(member, test);
         });
}

bool isExotic(const c10::IValue& value) {
  if (value.isTensor()) return !value.toTensor().defined() || !value.toTensor().has_storage();
  return !(value.isNone() || value.isInt() || value.isDouble() || value.isBool() ||
           value.isString() || value.isTuple() || isMutableContainer(value));
}

/// The memory through which others could see a change of `value` itself, if the method makes one.
const void* changedMemory(const c10::IValue& value, const Volatility& volatility) {
  if (isMutableContainer(value)) {
    const void* container = value.internalToPointer();
    return volatility.structure.contains(container) ? container : nullptr;
  }
  if (!value.isTensor() || isExotic(value)) return nullptr;
  const void* tensor = value.unsafeToTensorImpl();
  const bool changed =
      volatility.contents.contains(tensor) || volatility.structure.contains(tensor);
  return changed ? value.toTensor().storage().unsafeGetStorageImpl() : nullptr;
}

void dropSharing(Slots& slots, const Volatility& volatility) {
  std::map<const void*, int> holders;
  for (const Slot& slot : slots) {
    anyPart(slot.first, [&](const c10::IValue& part) {
      if (const void* memory = changedMemory(part, volatility)) ++holders[memory];
      return false;
    });
  }
  std::erase_if(slots, [&](const Slot& slot) {
    return anyPart(slot.first, [&](const c10::IValue& part) {
      return isExotic(part) || holders[changedMemory(part, volatility)] > 1;
    });
  });
}

/// Puts the graph's slots in SSA form.
class Threader {
 public:
  Threader(jit::Graph& graph, const Slots& slots) {
    const std::vector<jit::Node*> nodes = allNodes(graph.block());
    for (const Slot& slot : slots) {
      for (const size_t position : slot.accesses) slotOf_[nodes[position]] = current_.size();
      current_.push_back(graph.addInput()->setType(slot.type));
      types_.push_back(slot.type);
    }
    walk(graph.block());
    for (jit::Value* last : current_) graph.registerOutput(last);
    for (const auto& [access, slot] : slotOf_) access->destroy();
  }

 private:
  void walk(jit::Block* block) {
    for (jit::Node* node : block->nodes()) {
      threadThrough(node, assignedInside(node), std::bind_front(&Threader::walk, this));
      const auto access = slotOf_.find(node);
      if (access == slotOf_.end()) continue;
      if (node->kind() == prim::SetAttr) {
        current_[access->second] = node->input(1);
      } else {
        node->output()->replaceAllUsesWith(current_[access->second]);
      }
    }
  }

  std::vector<Variable> assignedInside(jit::Node* outer) {
    std::set<size_t> slots;
    for (jit::Block* block : outer->blocks()) {
      forEachNode(block, [&](jit::Node* node) {
        if (node->kind() == prim::SetAttr && slotOf_.contains(node)) slots.insert(slotOf_.at(node));
      });
    }
    std::vector<Variable> variables;
    for (const size_t slot : slots) variables.push_back({&current_[slot], types_[slot]});
    return variables;
  }

  std::unordered_map<jit::Node*, size_t> slotOf_;
  std::vector<jit::Value*> current_;
  std::vector<c10::TypePtr> types_;
};

}  // namespace

jit::Value* insertValue(jit::Graph& graph, const c10::IValue& value, bool copying) {
  if (value.isTensor()) {
    jit::Value* tensor = insertTensor(graph, value.toTensor());
    return copying ? graph.insert(c10::aten::clone, {tensor}) : tensor;
  }
  if (!value.isTuple() && !isMutableContainer(value)) return graph.insertConstant(value);
  std::vector<jit::Value*> parts;
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      parts.push_back(graph.insertConstant(entry.key()));
      parts.push_back(insertValue(graph, entry.value(), copying));
    }
  } else {
    for (const c10::IValue& member : membersOf(value)) {
      parts.push_back(insertValue(graph, member, copying));
    }
  }
  return insertContainer(graph, c10::unshapedType(value.type()), parts);
}

Slots findSlots(const Analysis& analysis) {
  const SymbolMap::Guard guard(analysis.map);
  const Volatility volatility = analysis.state.volatilityAfterWalk();
  if (volatility == Volatility()) return {};
  const auto changes = [&](const c10::IValue& part) {
    return changedMemory(part, volatility) != nullptr;
  };

  Slots slots;
  std::map<std::pair<const void*, std::string>, size_t> positions;
  std::set<std::pair<std::string, std::string>> ofUnknownOwner;
  const std::vector<jit::Node*> nodes = allNodes(analysis.program.graph->block());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const jit::Node* node = nodes[i];
    if (node->kind() != prim::GetAttr && node->kind() != prim::SetAttr) continue;
    if (!analysis.findings.isEntered(node->owningBlock())) continue;
    const std::string& name = node->s(c10::attr::name);
    const auto& type = node->input(0)->type()->expectRef<c10::ClassType>();
    const ModelState::Entry* owner = analysis.state.find(analysis.findings.of(node->input(0)).id());
    if (owner == nullptr) {
      ofUnknownOwner.emplace(type.name().value().name(), name);
      continue;
    }
    const std::pair key(owner->value.internalToPointer(), name);
    const c10::IValue value = owner->value.toObjectRef().getAttr(name);
    if (!volatility.attributes.contains(key) && !anyPart(value, changes)) continue;
    const auto [position, isNew] = positions.try_emplace(key, slots.size());
    if (isNew) {
      slots.push_back({owner->path + (owner->path.empty() ? "" : ".") + name,
                       type.name().value().name(),
                       c10::unshapedType(type.getAttribute(name)),
                       value,
                       {}});
    }
    slots[position->second].accesses.push_back(i);
  }
  dropSharing(slots, volatility);
  std::erase_if(slots, [&](const Slot& slot) {
    return ofUnknownOwner.contains({slot.owner, nodes[slot.accesses[0]]->s(c10::attr::name)});
  });
  return slots;
}

std::shared_ptr<jit::Graph> threadSlots(jit::Graph& graph, const Slots& slots) {
  std::shared_ptr<jit::Graph> copy = graph.copy();
  const Threader threader(*copy, slots);
  return copy;
}

std::shared_ptr<jit::Graph> startFromFirstValues(jit::Graph& graph, const Slots& slots,
                                                 bool copying) {
  std::shared_ptr<jit::Graph> threaded = threadSlots(graph, slots);
  const size_t position = graph.inputs().size();
  const jit::WithInsertPoint top(threaded->block()->nodes().front());
  for (const Slot& slot : slots) {
    threaded->inputs()[position]->replaceAllUsesWith(insertValue(*threaded, slot.first, copying));
    threaded->eraseInput(position);
  }
  return threaded;
}

}  // namespace shapeprop
