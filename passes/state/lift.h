#pragma once

#include "passes/state/slots.h"

namespace shapeprop {

/// One further argument of a lifted program. A further result holds its value for the next call.
struct LiftedState {
  /// "encoder.cache"
  std::string name;
  /// What to pass on the first call.
  c10::IValue first;
};

/// These and `LiftedState::name` make the names of the argument and of the result.
inline constexpr std::string_view kStatePrefix = "state.";
inline constexpr std::string_view kNextPrefix = "next_state.";

/// `request` without what it says of the sizes of state, which only the lifted program has.
Request withoutStateSizes(Request request);

/// Passes the slots in and out of the program, and extends `request` by specs that cover their
/// values on every call. Throws `ModelError` for state that has no fixed form.
std::vector<LiftedState> liftState(Program& program, Request& request, const Slots& slots);

}  // namespace shapeprop
