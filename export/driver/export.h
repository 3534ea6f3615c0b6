#pragma once

#include "export/driver/options.h"
#include "passes/analysis.h"

/// Export to ONNX, with no Python. Everything here throws `UsageError` for a bad request, and
/// `ModelError`, with source lines, for a model that cannot be exported.
namespace shapeprop {

/// What an export made.
struct ExportSummary {
  /// A tensor or a number that one call leaves for the next.
  struct State {
    std::string input;
    std::string output;
    /// What to pass on the first call.
    at::Tensor first;
  };

  /// Of the model as it was given.
  Analysis analysis;
  /// One name for each tensor and number in the arguments, and in the results. State comes last.
  std::vector<std::string> inputNames = {};
  std::vector<std::string> outputNames = {};
  /// For each output, its place in the model's result: "output.1.boxes".
  std::vector<std::string> sources = {};
  /// The same, with positions for the names of tuples' fields.
  std::vector<std::string> places = {};
  /// The number of nodes of each ONNX operator.
  std::map<std::string, int> operators = {};
  /// The source lines of conditionals of which one side was proved never to run.
  std::vector<std::string> removedBranches = {};
  std::vector<State> state = {};
  /// The attributes that every call starts afresh.
  std::vector<std::string> frozen = {};
  bool isQuantized = false;
  std::vector<std::string> warnings = {};
};

/// Writes the ONNX file of a module, for input specs such as "f32[B,3,H,W]". The file appears whole
/// or not at all, and weights of over 2 GB go to `path + ".data"`. The module is left as it was.
ExportSummary exportOnnx(const jit::Module& module, const std::vector<std::string>& inputs,
                         const std::string& path, const ExportOptions& options = {});

/// The same in two steps, for any program. It borrows the program's weights until it is destroyed.
class OnnxModel {
 public:
  /// `weights` are the last inputs of a bare graph, as the tracer leaves them.
  OnnxModel(const Program& program, const std::vector<std::string>& inputs,
            const ExportOptions& options,
            const std::vector<std::pair<std::string, at::Tensor>>& weights = {});
  OnnxModel(const OnnxModel&) = delete;
  OnnxModel& operator=(const OnnxModel&) = delete;
  ~OnnxModel();

  const ExportSummary& summary() const;
  /// Every tensor that the results depend on.
  const std::vector<at::Tensor>& tensorsRead() const;
  /// The graph, as `--dump-stages` writes it.
  std::string text() const;

  void save(const std::string& path) const;
  /// Gives the bytes of the file piece by piece.
  void write(const std::function<void(std::string_view)>& sink) const;

 private:
  class Compilation;
  std::unique_ptr<Compilation> compilation_;
};

}  // namespace shapeprop
