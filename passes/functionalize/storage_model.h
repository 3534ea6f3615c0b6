#pragma once

#include "passes/functionalize/storage_plan.h"

namespace shapeprop {

/// Makes the memory of the plan's classes explicit, for aliases that only a run can tell apart.
///
/// Each class gets a flat buffer, and each of its tensors becomes the positions of its elements in
/// that buffer. Views, lists, branches and loops then work on positions. A new tensor is appended
/// to the buffer, and a read gathers from it. A write is left in place, but on a gathered tensor
/// that has no alias, and which is then scattered back.
void modelStorage(jit::Graph& graph, const StoragePlan& plan, OperatorCache& operators);

}  // namespace shapeprop
