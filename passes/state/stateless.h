#pragma once

#include "passes/state/slots.h"
#include "passes/weight_names.h"

/// An ONNX file keeps nothing between calls, so state that is not lifted is removed or refused.
namespace shapeprop {

/// Makes local variables of the slots that every call is proved to leave as it found them, as
/// `self.anchors = [a.to(x) for a in self.anchors]` does. Returns whether it found any.
bool localizeUntouched(Program& program, const Request& request, Slots slots);

/// Likewise for the slots that every call sets before it reads them.
bool localizeOverwritten(Program& program, const Slots& slots);

/// Makes every call start from the slots' first values.
void freeze(Program& program, const Slots& slots);

/// The slots that are None until the first call fills them with numbers that every call would work
/// out alike, and that are only read afterwards. Freezing them changes no result.
Slots slotsSetOnce(const Program& program, const Request& request, const Slots& slots);

/// Gives the method a dict of its own in place of each attribute that only caches constants. Every
/// call then does what the first would. Returns whether it found any.
bool localizeCaches(const Analysis& analysis);

/// Removes assignments to attributes that the method does not read back. Returns whether it
/// found any.
bool dropUnreadAssignments(const Analysis& analysis, std::vector<std::string>& warnings);

/// Throws `ModelError`, naming the attribute, if the graph still assigns to a module.
void refuseAssignments(const Analysis& analysis, std::string_view cure);

/// The same for a tensor that was written in place, if the results depend on its old value.
void refuseWrittenTensors(jit::Graph& graph,
                          const std::vector<std::pair<at::Tensor, Site>>& written,
                          const WeightNames& names, std::string_view cure,
                          std::vector<std::string>& warnings);

}  // namespace shapeprop
