#pragma once

#include "export/driver/options.h"
#include "export/driver/port_names.h"
#include "export/driver/stages.h"
#include "passes/analysis.h"
#include "passes/operators.h"
#include "passes/weight_names.h"

namespace shapeprop {

/// The JIT half of export. Its graph has flat tensors in and out, no module, and no write to a
/// tensor.
class ExportGraph {
 public:
  /// Weights that are the last inputs of a bare graph, as the tracer leaves them.
  using Weights = std::vector<std::pair<std::string, at::Tensor>>;

  /// Throws `ModelError`, with a source line, for what ONNX cannot express.
  ExportGraph(Program program, std::vector<std::string> specs, const ExportOptions& options,
              const Weights& weights, StageRunner& stages, std::shared_ptr<BackEnd> backEnd);

  /// The analysis of the model as it was given, with the defaults of the domain. Its constraints
  /// include the model's asserts.
  const Analysis& original() const { return *original_; }
  /// The analysis of the prepared graph, which assumes the model's constraints and no default.
  const Analysis& prepared() const { return *prepared_; }
  const std::shared_ptr<jit::Graph>& graph() const { return prepared_->program.graph; }

  struct Port {
    /// "past.0.1"
    std::string name;
    Fact fact;
    /// For a result: its name with positions for the names of tuples' fields.
    std::string place = {};
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> warnings;
  std::vector<Site> removedBranches;
  /// The first values of the last inputs, which are state. As many of the last outputs are their
  /// next values.
  std::vector<c10::IValue> firstState;
  /// The attributes that every call starts afresh.
  std::vector<std::string> frozen;
  /// Whether the model has quantized layers, whose results depend on how a runtime rounds.
  bool isQuantized = false;

  /// Every tensor that the results depend on, the model's own or a constant.
  std::vector<at::Tensor> tensorsRead;
  WeightNames weightNames;
  /// The model's tensors, in the order of its state dict.
  std::vector<const void*> weightOrder;

  /// The names of the file's inputs and outputs. `weights` are those that it has.
  std::pair<Names, Names> namePorts(const ExportOptions& options, const Names& weights) const;

  /// The facts of the finished graph, in the prepared analysis's `SymbolMap`, which must be
  /// current.
  Findings walk(OperatorCache& operators);
  /// The same with the defaults of the domain. Empty if they could prove no more than `promised`.
  std::optional<Findings> walkWithDefaults(const Findings& promised, OperatorCache& operators);

 private:
  /// Analyses the model, and deals with its state. Returns the names of its results.
  std::vector<std::string> settleState(Program& program, Request& request,
                                       const ExportOptions& options);
  void rewrite(class Pipeline& pipeline, const ExportOptions& options, StageRunner& stages);
  void flattenPorts(OperatorCache& operators, const Names& results, const Names& pick);

  std::optional<Analysis> original_;
  std::optional<Analysis> prepared_;
};

}  // namespace shapeprop
