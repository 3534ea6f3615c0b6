#pragma once

#include "passes/analysis.h"

/// The attributes in which a model keeps something between calls, and how they become variables.
namespace shapeprop {

/// An attribute that the method assigns, or whose value it changes in place.
struct Slot {
  /// "encoder.cache"
  std::string path;
  /// The name of the class that has the attribute.
  std::string owner;
  c10::TypePtr type;
  /// What the next call would find there.
  c10::IValue first;
  /// The positions in `allNodes` of the nodes that get or set it.
  std::vector<size_t> accesses;
};

using Slots = std::vector<Slot>;

/// The slots that can be made variables: those that hold tensors, numbers, strings or containers
/// of them, whose every access is known, and whose changes no other attribute can see.
Slots findSlots(const Analysis& analysis);

/// A copy of the graph that never touches the slots. It takes their values as further inputs, and
/// returns their last values as further outputs.
std::shared_ptr<jit::Graph> threadSlots(jit::Graph& graph, const Slots& slots);

/// Inserts code that makes a slot's value, from copies of its tensors if `copying`.
jit::Value* insertValue(jit::Graph& graph, const c10::IValue& value, bool copying);

/// `threadSlots`, with the first values in place of the further inputs.
std::shared_ptr<jit::Graph> startFromFirstValues(jit::Graph& graph, const Slots& slots,
                                                 bool copying);

}  // namespace shapeprop
