#pragma once

#include "csrc/shape/fact.h"

namespace shapeprop {

/// One pass through a loop's body.
struct Iteration {
  /// Whether the body asks to go on.
  Cond proceed;
  Facts carried;
};

/// A loop as TorchScript and ONNX both define it: while the condition holds, at most so many times.
struct Loop {
  Expr maxTrips;
  Cond enter;
  Facts carried;
  std::function<Iteration(Expr index, const Facts& carried)> body;
  /// Called, if set, when the body's latest walk rested on a guess that proved false. What that
  /// walk recorded must be dropped.
  std::function<void()> retract;
  /// A loop that is decided at each step is followed for up to this many trips.
  int64_t maxUnrolled = 0;
  /// Whether the first trip may be walked apart, when that gives a better result.
  bool mayPeel = false;
  /// Tells this loop from others, when an outer loop walks it again.
  const void* identity = nullptr;
};

struct LoopResult {
  Facts carried;
  Expr trips;
};

/// Finds the state after a loop by induction on its index. A number that stays the same, or grows
/// by a fixed step, gets a closed form; any other gets a bounded symbol.
LoopResult walkLoop(const Loop& loop);

}  // namespace shapeprop
