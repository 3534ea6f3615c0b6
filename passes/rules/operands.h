#pragma once

#include "passes/rules/call.h"

/// Ways of reading and checking arguments that several families share.
namespace shapeprop::aten {

/// The dims of a tensor argument; demands a rank from `least` to `most`.
const Dims& dimsOfRank(const Call& call, Argument argument, int64_t least, int64_t most);
const Dims& dimsOfRank(const Call& call, Argument argument, int64_t rank);
const Dims& dimsOfLeastRank(const Call& call, Argument argument, int64_t least);
/// Demands that a tensor argument has this shape, unless it is None.
void demandShape(const Call& call, Argument argument, const Dims& shape, std::string_view what);
/// The broadcast of every tensor argument.
Dims broadcastOperands(const Call& call);

/// An `int[]` whose elements must not be negative.
Dims sizesOf(const Call& call, Argument argument);
/// An `int[]` with one value for each of `count` axes, or one for them all.
Dims perAxis(const Call& call, Argument argument, size_t count);
/// A number as a double.
Real asDouble(const Fact& number);

/// Most operators let a 0-d tensor be indexed as if it were a vector of one element.
inline Dims atLeast1d(Dims dims) { return dims.empty() ? Dims{1} : std::move(dims); }
/// The size along an axis, by that convention.
Expr sizeAlong(const Dims& dims, int64_t axis);
/// `withDim`, except that a 0-d tensor stays as it is.
Dims resizedAlong(const Dims& dims, int64_t axis, Expr size);

Cond isEmpty(const Dims& dims);
void demandNonEmpty(const Dims& dims, std::string_view failure);
/// Runs `checks`, whose demands bind only where `exempt` is false. Operators often skip their
/// checks when there is nothing to compute.
void unless(const Cond& exempt, const std::function<void()>& checks);

/// Picks between the overloads of a name by an argument that only some take. Unlike their own
/// names, that also finds their `out=` forms.
Rule ifTakes(const char* argument, Rule with, Rule without);

/// The rule that another family registers under `name`.
Rule likeOperator(std::string name);

/// How many elements of a tensor are not zero. It is the same symbol until the tensor is written.
Expr countNonzero(const Fact& mask);

}  // namespace shapeprop::aten
