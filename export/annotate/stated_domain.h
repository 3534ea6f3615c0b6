#pragma once

#include "csrc/shape/domain.h"

/// The domain as a file's `metadata_props` state it: the shapes in the file hold only there.
namespace shapeprop::onnx_side {

using Metadata = std::map<std::string, std::string>;

/// Empty if the file states none. Throws `UsageError` if it is malformed.
Domain readDomain(const Metadata& metadata);
/// What the model demanded when it was exported. Throws `UsageError`.
std::vector<std::string> readConstraints(const Metadata& metadata);

/// The input symbols of the current `SymbolMap` and the assumptions of `given`, added to `stated`.
Metadata describeDomain(Domain stated, const Domain& given);

}  // namespace shapeprop::onnx_side
