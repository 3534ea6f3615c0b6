// The list of stages from a program to a file. Those of the JIT half are in `ExportGraph`.

#include "export/driver/export.h"

#include <c10/util/ScopeExit.h>

#include <format>

#include "export/annotate/definitions.h"
#include "export/annotate/stated_shapes.h"
#include "export/driver/bridge.h"
#include "export/driver/flatten.h"
#include "export/driver/summary.h"
#include "export/driver/weights.h"
#include "export/files/replacement.h"
#include "export/ir/naming.h"
#include "export/ir/printer.h"
#include "export/ir/verifier.h"
#include "export/lower/lower.h"
#include "export/lower/table.h"
#include "export/proto/stream.h"
#include "export/simplify/simplify.h"

namespace shapeprop {
namespace {

using namespace onnx_side;

constexpr Range kOpsets{9, 24};

void refuse(const std::vector<std::string>& breaches) {
  constexpr size_t kMaxShown = 10;
  std::string text;
  for (const std::string& breach :
       std::span(breaches).first(std::min(breaches.size(), kMaxShown))) {
    text += (text.empty() ? "cannot export " : "\ncannot export ") + breach;
  }
  if (!text.empty()) throw ModelError(text);
}

void dropUnusedInputs(Model& model) {
  std::set<ValueId> used;
  forEachNode(model.main(),
              [&](const GraphNode& node) { used.insert(node.inputs.begin(), node.inputs.end()); });
  std::erase_if(model.main().inputs, [&](ValueId input) { return !used.contains(input); });
}

void makeWeightsInputs(Model& model, const std::set<std::string>& names, bool keepsData) {
  Graph& graph = model.main();
  const auto isNamed = [&](const Initializer& weight) {
    return names.contains(std::string(model[weight.value].name));
  };
  for (const Initializer& weight : graph.initializers) {
    if (isNamed(weight)) graph.inputs.push_back(weight.value);
  }
  if (!keepsData) std::erase_if(graph.initializers, isNamed);
}

}  // namespace

class OnnxModel::Compilation {
 public:
  Compilation(Program program, const std::vector<std::string>& inputs, const ExportOptions& options,
              const ExportGraph::Weights& weights)
      : stages_(options.dumpStages),
        bridge_(std::make_shared<Bridge>(options)),
        graph_(std::move(program), inputs, options, weights, stages_, bridge_) {
    const SymbolMap::Guard guard(graph_.prepared().map);
    stages_.run({{"flatten", [&] { flatten(options); }}}, [&] { return print(flat_.graph.model); });
    stages_.run(
        {{"lower", [&] { lower(options); }},
         {"fold-weights", [&] { foldWeights(model(), options.foldWeights, flat_.replaceable); }},
         {"simplify", [&] { finish(options); }},
         {"name", [&] { name(options); }}},
        [&] { return print(model()); });
  }

  const ExportGraph& source() const { return graph_; }
  Model& model() { return lowered_.model; }

  std::optional<ExportSummary> summary;
  Metadata metadata;

 private:
  void flatten(const ExportOptions& options) {
    flat_ = flattenGraph(graph_, options, *bridge_);
    refuse(checkFlatGraph(flat_.graph.model));
  }

  void lower(const ExportOptions& options) {
    lowered_ = lowerToOnnx(flat_.graph, options.opset);
    refuse(checkScopes(model()));
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      model()[model().main().outputs[i]].name = model().keep(flat_.outputNames[i]);
    }
  }

  /// Holds the graph against the TorchScript facts, simplifies it, and states its shapes.
  void finish(const ExportOptions& options) {
    dropUnusedInputs(model());
    mergeBranchTails(model());
    makeNamesUnique(model());
    SymbolMap& map = SymbolMap::instance();
    summary = summarize(graph_, flat_.inputNames, flat_.outputNames);
    ExportFacts facts = factsForFinishing(graph_, *summary, options, flat_.replaceable);
    for (const auto& [source, value] : lowered_.counterparts) {
      // A weight or an input knows its own shape, and one value may stand for others in branches.
      const std::string name(model()[value].name);
      if (map.find(name) != nullptr ||
          !(name.starts_with('%') || std::ranges::count(flat_.outputNames, name) > 0))
        continue;
      map.set(name, flat_.graph.model[source].fact);
      if (flat_.withDefaults.contains(source))
        facts.withDefaults[name] = flat_.withDefaults.at(source);
    }
    std::unordered_map<std::string_view, const Origin*> origins;
    forEachNode(model().main(), [&](const GraphNode& node) {
      for (const ValueId output : node.outputs) origins[model()[output].name] = node.origin;
    });
    const Finished finished = finishModel(model(), facts);
    const auto siteOfValue = [&](const std::string& value) {
      return origins[value] != nullptr ? origins[value]->site() : Site{value, {}, 0, {}};
    };
    complete(*summary, finished, siteOfValue);
    if (const GraphNode* branch = findBranchOfTwoShapes(model())) {
      const Site site = siteOfValue(std::string(model()[branch->outputs.front()].name));
      throw ModelError(
          std::format("cannot export {}: the sides of its branch give different shapes; use a "
                      "newer opset, 11 or later",
                      site.str()));
    }
    metadata = std::move(facts.metadata);
    describeDefinitions(abbreviateDims(model()), metadata);
  }

  void name(const ExportOptions& options) {
    nameByOrigin(model());
    makeNamesUnique(model());
    if (options.weights != ExportOptions::Weights::Initializers) {
      makeWeightsInputs(model(), flat_.replaceable,
                        options.weights == ExportOptions::Weights::OverridableInputs);
    }
  }

  StageRunner stages_;
  std::shared_ptr<Bridge> bridge_;
  ExportGraph graph_;
  Flattened flat_;
  LoweredGraph lowered_;
};

OnnxModel::OnnxModel(const Program& program, const std::vector<std::string>& inputs,
                     const ExportOptions& options, const ExportGraph::Weights& weights) {
  if (!kOpsets.contains(options.opset)) {
    throw UsageError(std::format("the opset must be from {} to {}, not {}", kOpsets.lo, kOpsets.hi,
                                 options.opset));
  }
  const auto compile = [&](const ExportOptions& chosen) {
    compilation_ = std::make_unique<Compilation>(
        Program{program.graph->copy(), program.self, program.schema}, inputs, chosen, weights);
  };
  try {
    compile(options);
  } catch (const ModelError&) {
    if (options.guardDefaults) throw;
    ExportOptions guarded = options;
    guarded.guardDefaults = true;
    compile(guarded);
  }
}

OnnxModel::~OnnxModel() = default;

const ExportSummary& OnnxModel::summary() const { return compilation_->summary.value(); }

const std::vector<at::Tensor>& OnnxModel::tensorsRead() const {
  return compilation_->source().tensorsRead;
}

std::string OnnxModel::text() const { return print(compilation_->model()); }

void OnnxModel::write(const ByteSink& sink) const {
  streamModel(compilation_->model(), compilation_->metadata, sink);
}

void OnnxModel::save(const std::string& path) const {
  checkOnnxTarget(path);
  Replacement file(path);
  const ByteSink toFile = std::bind_front(&Replacement::write, &file);
  if (!needsExternalData(compilation_->model())) {
    write(toFile);
    return Replacement::commit({&file});
  }
  const std::filesystem::path dataPath = path + ".data";
  if (std::filesystem::is_symlink(path) || std::filesystem::is_symlink(dataPath) ||
      file.isDevice()) {
    throw UsageError("cannot write " + path +
                     ": a model of over 2 GB needs ordinary files, not links or devices");
  }
  checkOnnxTarget(dataPath);
  Replacement data(dataPath);
  const ExternalData external{dataPath.filename(), std::bind_front(&Replacement::write, &data)};
  streamModel(compilation_->model(), compilation_->metadata, toFile, &external);
  Replacement::commit({&data, &file});
}

ExportSummary exportOnnx(const jit::Module& module, const std::vector<std::string>& inputs,
                         const std::string& path, const ExportOptions& options) {
  checkOnnxTarget(path);
  std::vector<std::pair<jit::Module, bool>> modes;
  const auto restore = c10::make_scope_exit([&] {
    for (auto& [each, mode] : modes) each.setattr("training", mode);
  });
  for (const jit::Module& each : module.modules()) {
    if (each.hasattr("training")) modes.emplace_back(each, each.is_training());
  }
  for (auto& [each, mode] : modes) each.setattr("training", options.training);
  ExportOptions chosen = options;
  chosen.cameInTrainingMode = std::ranges::any_of(modes, &std::pair<jit::Module, bool>::second);
  const OnnxModel model(Program::of(module, options.method), inputs, chosen);
  model.save(path);
  return model.summary();
}

}  // namespace shapeprop
