#pragma once

#include "passes/analysis.h"

namespace shapeprop {

/// Takes one step towards ridding a loop of a variable that is None only before the first trip, as
/// a recurrent state often is. Returns whether it changed the graph.
bool peelTripsFromNone(const Analysis& analysis);

}  // namespace shapeprop
