#pragma once

#include "passes/specialize/boundary.h"

/// An ONNX file keeps nothing between calls, so a model that does is refused.
namespace shapeprop {

/// Gives the method a dict of its own in place of each attribute that only caches constants. Every
/// call then does what the first would. Returns whether it found any.
bool localizeCaches(const Analysis& analysis);

/// Removes assignments to attributes that the method does not read back. Returns whether it
/// found any.
bool dropUnreadAssignments(const Analysis& analysis, std::vector<std::string>& warnings);

/// Throws `ModelError`, naming the attribute, if the graph still assigns to a module.
void refuseAssignments(const Analysis& analysis);

/// The same for a tensor that was written in place, if the results depend on its old value.
void refuseWrittenTensors(jit::Graph& graph,
                          const std::vector<std::pair<at::Tensor, Site>>& written,
                          const WeightNames& names, std::vector<std::string>& warnings);

}  // namespace shapeprop
