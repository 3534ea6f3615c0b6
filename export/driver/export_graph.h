#pragma once

#include "passes/analysis.h"
#include "passes/decompose/decompose.h"
#include "export/driver/options.h"
#include "export/driver/port_names.h"
#include "export/driver/stages.h"

namespace shapeprop {

/// The names of the model's tensors and packed parameters.
using WeightNames = std::unordered_map<const void*, std::string>;

/// The JIT half of export. Its graph has flat tensors in and out, no module, and no write to a
/// tensor.
class ExportGraph {
 public:
  /// Weights that are the last inputs of a bare graph, as the exporter's tracer leaves them.
  using Weights = std::vector<std::pair<std::string, at::Tensor>>;

  /// Throws `ModelError`, with a source line, for what ONNX cannot express.
  ExportGraph(Program program, std::vector<std::string> specs, const ExportOptions& options,
              const Weights& weights, StageRunner& stages,
              const DecompositionQuery& wantsDecomposition);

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

  // The rest serves the stock exporter.

  /// Writes the proved types, and makes the weights further inputs, whose values it returns.
  std::vector<c10::IValue> prepareForStock();
  /// Whether a tensor of the prepared graph may have no element.
  bool mayBeEmpty(const jit::Value* value) const;

  // Conversion passes debug names on, which is how its values are matched with their facts. The
  // exporter renames them last, so `findSeeds` comes before that and `publishSeeds` after it.

  void findSeeds(const std::shared_ptr<jit::Graph>& converted);
  /// Enters the facts in the prepared analysis's `SymbolMap`, under their ONNX names.
  void publishSeeds();
  /// By ONNX name: sharper facts, which hold only with the defaults of the domain.
  std::unordered_map<std::string, Fact> seedsWithDefaults;
  /// Where the ONNX value of this name came from.
  Site siteOfConverted(const std::string& name) const;

 private:
  struct Seed {
    Fact fact;
    /// Unknown unless it may be sharper.
    Fact withDefaults;
    c10::Symbol op;
  };

  /// Analyses the model, and deals with its state. Returns the names of its results.
  std::vector<std::string> settleState(Program& program, Request& request,
                                       const ExportOptions& options);
  void rewrite(class Pipeline& pipeline, const ExportOptions& options, StageRunner& stages,
               const DecompositionQuery& isWanted);
  void flattenPorts(OperatorCache& operators, const Names& results, const Names& pick);
  void nameSeeds(const std::optional<Findings>& withDefaults);

  std::optional<Analysis> original_;
  std::optional<Analysis> prepared_;
  std::unordered_map<std::string, Seed> seeds_;
  std::shared_ptr<jit::Graph> converted_;
  std::vector<std::pair<const jit::Value*, Seed>> found_;
};

}  // namespace shapeprop
