#pragma once

#include "passes/back_end.h"
#include "passes/findings.h"
#include "passes/model_state.h"
#include "passes/program.h"
#include "passes/report.h"

namespace shapeprop {

struct Request {
  /// Input specs: "f32[B,3,H,W]".
  std::vector<std::string> inputs;
  Domain domain;
  /// Set for export. The inputs are then taken to be separate tensors on the CPU, as those of an
  /// ONNX file are.
  std::shared_ptr<BackEnd> backEnd = nullptr;
  /// The model's tensors whose values may be replaced later, by their `TensorImpl`.
  std::set<const void*> replaceable = {};
  /// The graph takes each complex input as `view_as_real` gives it.
  bool takesComplexAsPairs = false;
};

/// The facts of one program. It owns its graph and its `SymbolMap`.
struct Analysis {
  Program program;
  std::shared_ptr<SymbolMap> map;
  std::vector<BoundInput> inputs;
  Facts outputs;
  Findings findings;
  ModelState state;
  std::shared_ptr<BackEnd> backEnd;

  /// With `everyValue`, it also lists the fact of each value of the graph.
  Report report(bool everyValue) const;
  /// Enters the fact of each value in the `SymbolMap`, under the value's debug name.
  void publish() const;
};

/// Proves what it can of every value. Throws `UsageError` for a bad spec, and `ModelError` if the
/// model fails for every such input.
Analysis analyze(Program program, const Request& request);

/// Sets the type of each tensor of the analysed graph to what is proved of it, for other JIT
/// passes to use. A tensor whose shape may change in place keeps only its dtype.
void writeTypes(const Analysis& analysis);

/// Inlines and analyses `graph` itself, and writes the types. `self` is its module, if it has one.
Analysis propagateShapes(const std::shared_ptr<jit::Graph>& graph, const Request& request,
                         std::optional<jit::Module> self = std::nullopt);

}  // namespace shapeprop
