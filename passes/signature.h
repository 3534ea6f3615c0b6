#pragma once

#include "passes/analysis.h"

namespace shapeprop {

/// The most general specs that the program takes: a dim is a number only if the model fixes it,
/// and shares a name only with those that it must equal. `example` has a number for every dim.
std::vector<std::string> signatureOf(const Program& program,
                                     const std::vector<std::string>& example);

/// The spec that describes just this value. Throws `UsageError` if there is none.
std::string specOf(const c10::IValue& value);

}  // namespace shapeprop
