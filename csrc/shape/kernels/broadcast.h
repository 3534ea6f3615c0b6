#pragma once

#include "csrc/shape/fact.h"

namespace shapeprop {

/// Demands that the sizes are equal or that one of them is 1.
Expr broadcast(Expr a, Expr b);
Dims broadcast(const Dims& a, const Dims& b);

/// One-way: demands that each dim of `from` is 1 or equals the target's.
void demandBroadcastsTo(const Dims& from, const Dims& target);

/// Demands equal ranks and dims. `what` names the operands in a failure.
Dims unifyShapes(const Dims& a, const Dims& b, std::string_view what);

/// As `numpy.matmul`: vectors, matrices and broadcast batches.
Dims matmul(const Dims& a, const Dims& b);

/// Joins along `axis`, and demands that the other dims agree.
Dims concat(const std::vector<Dims>& parts, int64_t axis);
/// The same for a list whose length may be symbolic. With `newAxis` the parts are stacked.
Dims concatList(const ListFact& list, int64_t axis, bool newAxis);

}  // namespace shapeprop
