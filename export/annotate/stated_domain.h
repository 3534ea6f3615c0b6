#pragma once

#include "csrc/shape/domain.h"

/// The domain as a file's `metadata_props` state it: the shapes in the file hold only there.
namespace shapeprop::onnx_side {

using Metadata = std::map<std::string, std::string>;

/// Empty if the file states none. Throws `UsageError` if it is malformed.
Domain readDomain(const Metadata& metadata);
/// Requires what the model demanded when it was exported. That includes its asserts, of which the
/// graph knows nothing. Returns the conditions that speak of sizes which are not known here.
std::vector<std::string> requireConstraints(const Metadata& metadata);

/// The input symbols of the current `SymbolMap` and the assumptions of `given`, added to `stated`.
Metadata describeDomain(Domain stated, const Domain& given);

}  // namespace shapeprop::onnx_side
