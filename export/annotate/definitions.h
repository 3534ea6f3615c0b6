#pragma once

#include "export/annotate/stated_domain.h"
#include "export/ir/graph.h"

/// Short names for long dims, which a file's `metadata_props` define.
namespace shapeprop::onnx_side {

/// The text of an expression, by its name.
using Definitions = std::map<std::string, std::string>;

/// Makes the current `SymbolMap` know the names that the file defines over its input sizes, and
/// returns those. Throws `UsageError` if the entry is malformed.
Definitions adoptDefinitions(const Metadata& metadata);

/// Call once all is declared. Writes each long dim of an output as a name, wherever it occurs.
/// Returns the definitions that the model then uses, which may include `adopted` ones.
Definitions abbreviateDims(Model& model, Definitions adopted = {});

/// Adds the entry to `metadata`, unless there is nothing to define and none in `old` to replace.
void describeDefinitions(const Definitions& definitions, Metadata& metadata,
                         const Metadata& old = {});

}  // namespace shapeprop::onnx_side
