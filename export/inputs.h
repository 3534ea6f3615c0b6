#pragma once

#include "export/annotate.h"
#include "export/graph.h"

/// The facts of the main graph's inputs. Both functions make each input declare its fact.
namespace shapeprop::onnx_side {

/// From the declared types and the user's specs. Assumes the domain. Throws `UsageError`.
Facts readInputs(Model& model, const AnnotateOptions& options);

/// From the current `SymbolMap`, for a model that was just converted.
Facts adoptInputs(Model& model);

}  // namespace shapeprop::onnx_side
