#pragma once

#include "csrc/shape/fact.h"
#include "passes/jit.h"

/// Containers, alike as values and as facts.
namespace shapeprop {

/// The members of a list, a tuple or a dict, in order; nothing for other values.
std::vector<c10::IValue> membersOf(const c10::IValue& value);
Facts membersOf(const Fact& fact);

/// Whether `fact` is of the same kind as `value`, with the same length or keys. It does not look
/// at the members.
bool hasFormOf(const Fact& fact, const c10::IValue& value);

/// Replaces each read of a tuple, or of a list that is only ever read, by the member that it gives.
void forwardMembers(jit::Graph& graph);

}  // namespace shapeprop
