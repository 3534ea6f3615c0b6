#pragma once

#include "csrc/shape/requirements.h"

/// What the constraints say, given sizes at which the model is known to run. Of each disjunction,
/// only the cases that this example takes count: a size of 1 that would broadcast frees nothing.
namespace shapeprop {

/// The input symbols that can be neither doubled nor halved while the others stay as they are.
std::vector<std::string> pinnedAt(SymbolMap& map, const Sizes& example);

/// For each input symbol that the model fixes or ties to another, that number or that name.
std::map<std::string, std::string> tiedSizes(SymbolMap& map, const Sizes& example);

}  // namespace shapeprop
