#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "csrc/shape/constraint.h"
#include "csrc/shape/domain.h"
#include "csrc/shape/fact.h"

/// The ONNX side. Models pass as serialized `ModelProto`s, so that no caller needs our protobuf.
namespace shapeprop::onnx_side {

struct AnnotateOptions {
  /// Specs that replace declared input shapes, in order or by name: "image:f32[B,3,H,W]".
  std::vector<std::string> inputs;
  Domain domain;
  /// Also makes the graph leaner, as export does.
  bool simplify = false;
  /// For a caller that holds the parsed model: lets the result be a patch, where that is enough.
  bool allowPatch = false;
};

/// What the TorchScript analysis hands over. Facts of values come through the `SymbolMap`.
struct ExportFacts {
  /// For each graph output, in order. Unknown where the JIT pass proved nothing.
  Facts outputs;
  /// By value name: sharper facts, which hold only with the defaults of the domain.
  std::unordered_map<std::string, Fact> withDefaults;
  /// The names that the user gave output dims: output name, axis, dim name.
  std::map<std::string, std::map<int64_t, std::string>> outputDimNames;
  /// Written to `metadata_props`.
  std::map<std::string, std::string> metadata;
  bool simplify = true;
  /// Makes the file check its inputs against the domain, which then holds defaults.
  bool guard = false;
  /// The initializers that training, or a caller, may give other values.
  std::set<std::string> replaceable = {};
};

/// A value whose ONNX form provably differs from the TorchScript value that it stands for.
struct Disagreement {
  std::string value;
  std::string expected;
  std::string found;
};

struct Annotated {
  std::string model;
  /// `model` then has only what takes the place of the original's `metadata_props`, and of its
  /// graph's `input`, `output` and `value_info`.
  bool isPatch = false;
  std::vector<std::string> warnings;
  /// The number of nodes of each operator type that has no rule.
  std::map<std::string, int> missingRules;
  /// The number of nodes of each operator type, subgraphs included.
  std::map<std::string, int> operators;
  /// Where the model says that its external data lies, relative to its file. None of it is read.
  std::set<std::string> externalFiles;
};

struct Finished : Annotated {
  /// The first such value inside the graph, and the first such graph output.
  std::optional<Disagreement> inside;
  std::optional<Disagreement> atOutput;
  /// What the ONNX graph demands of the input sizes, and the TorchScript graph provably does not:
  /// the mark of a baked example size. `site.file` is the name of the node's first output.
  std::vector<Constraint> extraConstraints;
};

/// Writes `value_info` for every value of a model from any producer, in a `SymbolMap` of its own.
/// Throws `UsageError` for bytes that are no valid model, and `ModelError` if it cannot run.
Annotated annotate(std::string_view model, const AnnotateOptions& options);

/// The same in place for a model that was just lowered, in the current `SymbolMap`. That map holds
/// the symbols and constraints of the TorchScript analysis, and facts under ONNX value names: one
/// for each graph input, and seeds for other values. It writes no `model` and no metadata.
Finished finishModel(struct Model& model, const ExportFacts& facts);

/// The operators of the default domain that have a rule, sorted.
std::vector<std::string> operatorsWithRules();

}  // namespace shapeprop::onnx_side
