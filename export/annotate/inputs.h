#pragma once

#include "export/annotate/annotate.h"
#include "export/ir/graph.h"

/// The facts of the main graph's inputs. Reading or adopting makes each input declare its fact.
namespace shapeprop::onnx_side {

/// The inputs that a caller must pass.
ValueIds requiredInputs(const Graph& graph);

/// From the declared types and the user's specs. Assumes the user's domain, and for the rest the
/// one that the file has `stated`. Throws `UsageError`.
Facts readInputs(Model& model, const AnnotateOptions& options, const Domain& stated);

/// From the current `SymbolMap`, for a model that was just converted.
Facts adoptInputs(Model& model);

}  // namespace shapeprop::onnx_side
