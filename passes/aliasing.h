#pragma once

#include <string_view>

/// What schemas leave unsaid about aliasing. Names are qualified: "aten::dropout".
namespace shapeprop {

/// The operator may return an operand, or a view of one, though its schema does not say so.
bool aliasesUnannotated(std::string_view name);

/// The operator returns a view that is never the operand itself, so changing the shape of one in
/// place leaves the other alone.
bool makesNewView(std::string_view name);

/// The in-place operator changes the shape or the strides of its operand, not the elements.
bool changesShapeInPlace(std::string_view name);

}  // namespace shapeprop
