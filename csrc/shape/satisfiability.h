#pragma once

#include "csrc/shape/symbol_map.h"

namespace shapeprop {

/// Throws `UsageError` if it can prove that no input sizes meet the map's assumptions. The pool
/// looks at one assumption at a time, and misses a cycle such as `A > B`, `B > C`, `C > A`.
void refuseUnsatisfiable(SymbolMap& map);

}  // namespace shapeprop
