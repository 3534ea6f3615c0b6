#pragma once

#include "passes/analysis.h"
#include "passes/operators.h"

namespace shapeprop {

struct ExportOptions {
  /// What becomes of attributes that one call leaves for the next.
  enum class State : uint8_t {
    Refuse,
    /// Each becomes an input and an output.
    Lift,
    /// Every call starts from their saved values.
    Freeze,
  };

  State state = State::Refuse;
  /// Computes quantized layers in float.
  bool dequantize = false;
  /// The results to keep, in order, each the name of one or of a group. Empty keeps them all.
  std::vector<std::string> pick;
  /// The default suits any opset from 16 on.
  int64_t opset = 16;
  /// Operators such as "aten::erfc" that the user has a lowering for, and that are not rewritten.
  std::vector<std::string> lowered;
  /// Whether training, or a caller, may give the weights and buffers other values.
  bool weightsMayChange = false;
  /// Lets rewrites rely on the defaults of the domain. The file must then check them.
  bool trustDefaults = false;
  /// Whether the caller asks for a training graph.
  bool forTraining = false;
  /// Whether a TorchScript module of the model was in training mode before export set the mode.
  bool cameInTrainingMode = false;
};

/// The graph that the ONNX exporter is given: flat tensors in and out, no module, no write, and
/// types that hold for the whole domain.
class ExportGraph {
 public:
  /// Weights that are the last inputs of a bare graph, as the exporter's tracer leaves them.
  using Weights = std::vector<std::pair<std::string, at::Tensor>>;

  /// Throws `ModelError`, with a source line, for what ONNX cannot express.
  ExportGraph(Program program, Request request, const Weights& weights = {},
              const ExportOptions& options = {});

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

  /// The graph's first inputs; `parameters` are the values of the rest.
  std::vector<Port> inputs;
  std::vector<c10::IValue> parameters;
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
  /// Walks the finished graph, whose inputs are the ports. Empty if that could prove no more.
  std::optional<Findings> walkWithDefaults(OperatorTable& operators);
  void nameSeeds(const std::optional<Findings>& withDefaults);

  std::optional<Analysis> original_;
  std::optional<Analysis> prepared_;
  std::unordered_map<std::string, Seed> seeds_;
  std::shared_ptr<jit::Graph> converted_;
  std::vector<std::pair<const jit::Value*, Seed>> found_;
};

}  // namespace shapeprop
