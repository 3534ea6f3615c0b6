#pragma once

#include "passes/analysis.h"

namespace shapeprop {

/// Rewrites the program with all that is proved for these inputs. On every input of the domain on
/// which the original runs, the result computes the same. Its asserts stay.
Program specialize(Program program, const Request& request);

/// A module whose `forward` is the program's graph. It holds a copy of the program's own module.
jit::Module toModule(const Program& program);

/// The graph that the ONNX exporter is given: flat tensors in and out, no module, no write, and
/// types that hold for the whole domain.
class ExportGraph {
 public:
  /// Weights that are the last inputs of a bare graph, as the exporter's tracer leaves them.
  using Weights = std::vector<std::pair<std::string, at::Tensor>>;

  /// Throws `ModelError`, with a source line, for what ONNX cannot express.
  ExportGraph(Program program, Request request, const Weights& weights = {});

  /// The analysis of the model as it was given. Its constraints include the model's asserts.
  const Analysis& original() const { return *original_; }
  /// The analysis of the prepared graph, which assumes those constraints.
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

  /// Whether a tensor of the prepared graph may have no element.
  bool mayBeEmpty(const jit::Value* value) const;

  // Conversion passes debug names on, which is how its values are matched with their facts. The
  // exporter renames them last, so `findSeeds` comes before that and `publishSeeds` after it.

  void findSeeds(const std::shared_ptr<jit::Graph>& converted);
  /// Enters the facts in the prepared analysis's `SymbolMap`, under their ONNX names.
  void publishSeeds();
  /// Where the ONNX value of this name came from.
  Site siteOfConverted(const std::string& name) const;

 private:
  struct Seed {
    Fact fact;
    c10::Symbol op;
  };

  void nameSeeds();

  std::optional<Analysis> original_;
  std::optional<Analysis> prepared_;
  std::unordered_map<std::string, Seed> seeds_;
  std::shared_ptr<jit::Graph> converted_;
  std::vector<std::pair<const jit::Value*, Seed>> found_;
};

}  // namespace shapeprop
