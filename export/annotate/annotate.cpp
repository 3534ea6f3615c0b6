#include "export/annotate/annotate.h"

#include <algorithm>
#include <format>

#include "csrc/shape/defaults.h"
#include "export/annotate/claims.h"
#include "export/annotate/definitions.h"
#include "export/annotate/guard.h"
#include "export/annotate/inputs.h"
#include "export/annotate/stated_domain.h"
#include "export/annotate/stated_shapes.h"
#include "export/annotate/walker.h"
#include "export/annotate/witnesses.h"
#include "export/proto/model_file.h"
#include "export/simplify/simplify.h"

namespace shapeprop::onnx_side {
namespace {

void takeStock(const Model& model, Annotated& result) {
  result.externalFiles = model.externalFiles;
  // By operator, domain, and whether it lacks a rule.
  std::map<std::tuple<std::string_view, std::string_view, bool>, int> counts;
  forEachNode(model.main(), [&](const GraphNode& node) {
    ++counts[{node.op, node.domain, node.function == nullptr && findRule(node) == nullptr}];
  });
  for (const auto& [kind, count] : counts) {
    const auto& [op, domain, lacksRule] = kind;
    const std::string name = domain.empty() ? std::string(op) : std::format("{}::{}", domain, op);
    result.operators[name] += count;
    if (lacksRule) result.missingRules[name] += count;
  }
  if (model.opset > kNewestOpset) {
    result.warnings.push_back(
        std::format("the model uses opset {}, and its operators were taken to work as in opset {}",
                    model.opset, kNewestOpset));
  }
}

/// The input sizes that may vary by now.
Dims variableInputs() {
  Dims inputs = SymbolMap::instance().pool().inputs();
  std::erase_if(inputs, [](Expr input) { return input.constant() || byLabel(input) != input; });
  return inputs;
}

void reportPinned(const Dims& inputs, Warnings& warnings) {
  for (const Expr input : inputs) {
    if (const auto value = input.constant()) {
      warnings.push_back(std::format("the ONNX graph runs only if {} is {}, and its shapes say so",
                                     input.str(), *value));
    }
  }
}

void rewrite(Model& model, bool thoroughly, Warnings& warnings) {
  if (thoroughly) simplify(model);
  if (const int count = inlineBrokenBranches(model)) {
    warnings.push_back(std::format(
        "{} If node(s) had a side that cannot run, and were replaced by the other side", count));
  }
}

/// Holds the ONNX walk's findings against sizes that meet the TorchScript constraints alone.
class CounterexampleSearch {
 public:
  CounterexampleSearch(std::vector<Constraint> added, bool scriptIsComplete)
      : added_(std::move(added)), scriptIsComplete_(scriptIsComplete) {}

  std::optional<Disagreement> confirm(const Doubt& doubt) {
    const bool sameRank = doubt.expected.size() == doubt.found.size();
    const auto shows = [&](const Valuation& sizes) {
      const auto holds = [&](const Cond& condition) { return evaluate(condition, sizes) == true; };
      const auto agree = [&](Expr a, Expr b) { return !differAt(a, b, sizes); };
      return firstBroken(sizes) == added_.end() && std::ranges::all_of(doubt.path, holds) &&
             !std::ranges::equal(doubt.expected, doubt.found, agree);
    };
    if ((sameRank || !doubt.path.empty()) && witnesses_.find(shows) == nullptr) return std::nullopt;
    return Disagreement{doubt.value, describe(doubt.expected), describe(doubt.found)};
  }

  void reportExtraConstraints(Finished& result) {
    for (auto constraint = added_.cbegin(); constraint != added_.cend(); ++constraint) {
      // Each was simplified under those before it, so only the first that breaks is to blame.
      const Sizes* sizes = witnesses_.find([&](const Valuation& valuation) {
        return evaluate(constraint->condition, valuation) == false &&
               firstBroken(valuation) == constraint;
      });
      if (sizes == nullptr) continue;
      if (scriptAccepts(valuationOf(*sizes))) {
        result.extraConstraints.push_back(*constraint);
      } else {
        result.warnings.push_back(std::format(
            "the ONNX graph needs {} ({}), so it fails at {}, where the model may run",
            constraint->condition.str(), constraint->site.str(), describeSizes(*sizes)));
      }
    }
  }

 private:
  std::vector<Constraint>::const_iterator firstBroken(const Valuation& sizes) const {
    return std::ranges::find_if(added_, [&](const Constraint& constraint) {
      return evaluate(constraint.condition, sizes) == false;
    });
  }

  bool scriptAccepts(const Valuation& sizes) const {
    return scriptIsComplete_ &&
           std::ranges::all_of(SymbolMap::instance().constraints(), [&](const Constraint& needed) {
             return evaluate(needed.condition, sizes) == true;
           });
  }

  std::vector<Constraint> added_;
  bool scriptIsComplete_;
  Witnesses witnesses_;
};

std::vector<Doubt> seedOutputs(Model& model, const Facts& expected, const Seeds& seeds) {
  std::vector<Doubt> doubts;
  const ValueIds& outputs = model.main().outputs;
  // With another number of outputs there is no telling which stands for which.
  for (size_t i = 0; expected.size() == outputs.size() && i < outputs.size(); ++i) {
    Value& output = model[outputs[i]];
    std::optional<Doubt> doubt;
    output.fact = seeds.combine(output.fact, expected[i], doubt);
    if (doubt) doubts.push_back({std::string(output.name), doubt->expected, doubt->found, {}});
  }
  return doubts;
}

/// Walks a converted model, calls `use` while what it demands is assumed, and then reports where it
/// differs from the TorchScript model.
void walkAgainstScript(Model& model, const Facts& inputs, const Facts& outputs, Seeds seeds,
                       bool scriptIsComplete, Finished& result, const std::function<void()>& use) {
  std::vector<Doubt> outputDoubts;
  std::vector<Constraint> added;
  {
    const SymbolMap::Scope scope(SymbolMap::instance());
    Walker(model, &seeds).run(inputs);
    outputDoubts = seedOutputs(model, outputs, seeds);
    added = scope.constraints();
    use();
  }
  CounterexampleSearch search(std::move(added), scriptIsComplete);
  for (const auto& [id, doubt] : seeds.doubts()) {
    if (!result.inside) result.inside = search.confirm(doubt);
  }
  for (const Doubt& doubt : outputDoubts) {
    if (!result.atOutput) result.atOutput = search.confirm(doubt);
  }
  search.reportExtraConstraints(result);
}

}  // namespace

Annotated annotate(std::string_view bytes, const AnnotateOptions& options) try {
  const SymbolMap::Guard guard;
  ModelFile file(bytes);
  Model& model = file.model();
  Annotated result;
  const Domain stated = readDomain(file.metadata());
  const Facts inputs = readInputs(model, {options.inputs, options.domain.promised()}, stated);
  Definitions adopted = adoptDefinitions(file.metadata());
  std::optional<StatedShapes> shapes;
  {
    const AssumedDefaults defaults;
    if (!defaults.arePossible()) throw UsageError("no input sizes meet the assumptions");
    // Export may have found them under the defaults, and a spec may give a name to another dim.
    if (options.inputs.empty()) requireConstraints(file.metadata());
    const Dims variable = variableInputs();
    Walker(model, nullptr).run(inputs);
    reportPinned(variable, result.warnings);
    reserveDeclaredNames(model);
    adoptOutputNames(model);
    checkDeclared(model, result.warnings);
    declareFacts(model, true);
    shapes.emplace(model);
  }
  if (options.simplify || shapes->decideAnything()) {
    Walker(model, nullptr).run(inputs);
    rewrite(model, options.simplify, result.warnings);
    shapes->complete(model);
  }
  takeStock(model, result);
  Metadata metadata = describeDomain(stated, options.domain);
  describeDefinitions(abbreviateDims(model, std::move(adopted)), metadata, file.metadata());
  result.isPatch = options.allowPatch && !model.rewritten && model.graphs.size() == 1;
  result.model = result.isPatch ? file.serializePatch(metadata) : file.serialize(metadata);
  return result;
} catch (const Undecidable& error) {
  // The walk goes on past an overflow, but rewriting and printing cannot.
  throw ModelError(error.what());
}

Finished finishModel(Model& model, const ExportFacts& facts) {
  for (Initializer& initializer : model.main().initializers) {
    if (!facts.replaceable.contains(std::string(model[initializer.value].name))) continue;
    initializer.fact = TensorFact(initializer.fact.tensor().dtype, initializer.fact.tensor().shape);
  }
  Finished result;
  const bool scriptIsComplete = SymbolMap::instance().isComplete();
  Facts inputs;
  std::optional<OutputNames> names;
  std::optional<StatedShapes> shapes;
  {
    const AssumedDefaults defaults;
    inputs = adoptInputs(model);
    const Dims variable = variableInputs();
    Warnings pinned;
    walkAgainstScript(model, inputs, facts.outputs, Seeds(facts.withDefaults), scriptIsComplete,
                      result, [&] {
                        reportPinned(variable, pinned);
                        names.emplace(model, facts, result.warnings);
                        declareFacts(model, false);
                        shapes.emplace(model);
                      });
    if (result.atOutput || !result.extraConstraints.empty()) return result;
    std::ranges::move(pinned, std::back_inserter(result.warnings));
  }
  Finished beyond;
  walkAgainstScript(model, inputs, facts.outputs, Seeds(), scriptIsComplete, beyond, [&] {
    rewrite(model, facts.simplify, result.warnings);
    if (facts.guard) guardDomain(model);
    shapes->complete(model);
    names->declare(model);
  });
  if (beyond.atOutput || !beyond.extraConstraints.empty()) return beyond;
  takeStock(model, result);
  return result;
}

}  // namespace shapeprop::onnx_side
