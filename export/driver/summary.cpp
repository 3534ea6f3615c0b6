#include "export/driver/summary.h"

#include <ATen/ops/scalar_tensor.h>

#include <format>
#include <nlohmann/json.hpp>

#include "csrc/expr/parser.h"
#include "csrc/shape/kernels/contents.h"

namespace shapeprop {
namespace {

using Json = nlohmann::ordered_json;

at::Tensor tensorOf(const c10::IValue& first) {
  if (first.isTensor()) return first.toTensor().detach().cpu().clone(at::MemoryFormat::Contiguous);
  return at::scalar_tensor(first.toScalar(), first.toScalar().type());
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view part = bytes.substr(at, 3);
    uint32_t group = 0;
    for (size_t i = 0; i < 3; ++i)
      group = group << 8U | (i < part.size() ? static_cast<uint8_t>(part[i]) : 0U);
    for (size_t i = 0; i < 4; ++i)
      text += i <= part.size() ? kDigits[group >> (18 - 6 * i) & 63U] : '=';
  }
  return text;
}

Json entryOf(const ExportSummary::State& piece) {
  Json entry{
      {"input", piece.input}, {"output", piece.output}, {"shape", piece.first.sizes().vec()}};
  const at::Tensor flat = piece.first.flatten();
  const at::Scalar fill = flat.numel() > 0 ? flat[0].item() : 0;
  if (!std::isfinite(fill.toDouble()) || !flat.eq(fill).all().item<bool>()) {
    entry["base64"] = base64({static_cast<const char*>(flat.const_data_ptr()), flat.nbytes()});
  } else {
    entry["fill"] = fill.isBoolean()         ? Json(fill.toBool())
                    : fill.isFloatingPoint() ? Json(fill.toDouble())
                                             : Json(fill.toLong());
  }
  return entry;
}

/// A caller has no way to check a condition on a size that depends on data.
bool isOnInputs(const std::string& condition, const Json& symbols) {
  for (auto word = condition.begin(); word != condition.end();) {
    const auto end = std::find_if_not(word, condition.end(), isNameCharacter);
    const auto symbol = symbols.find(std::string(word, end));
    if (symbol != symbols.end() && symbol->at("input") == false) return false;
    word = std::find_if(end, condition.end(), isNameCharacter);
  }
  return true;
}

/// The domain and the constraints, which the file cannot check once the asserts are gone.
std::map<std::string, std::string> metadataOf(const ExportSummary& summary, const Json& report) {
  Json entries{{"format", report["format"]},
               {"ranges", Json::object()},
               {"assumptions", report["assumptions"]},
               {"constraints", Json::array()}};
  for (const auto& [name, symbol] : report["symbols"].items()) {
    if (symbol["input"] == true) entries["ranges"][name] = {symbol["min"], symbol["max"]};
  }
  for (const Json& constraint : report["constraints"]) {
    if (isOnInputs(constraint["condition"], report["symbols"]))
      entries["constraints"].push_back(constraint["condition"]);
  }
  for (const ExportSummary::State& piece : summary.state)
    entries["state"].push_back(entryOf(piece));
  std::map<std::string, std::string> metadata;
  for (const auto& [key, value] : entries.items()) {
    metadata["shapeprop." + key] = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return metadata;
}

/// A number crosses the edge of an ONNX graph as a 0-d tensor.
Fact asTensor(const Fact& fact) {
  return fact.isNumber() ? Fact(scalarTensor(fact, scalarType(fact))) : fact;
}

}  // namespace

ExportSummary summarize(const ExportGraph& graph, std::vector<std::string> inputNames,
                        std::vector<std::string> outputNames) {
  inputNames.resize(graph.inputs.size());
  ExportSummary summary{graph.original(), std::move(inputNames), std::move(outputNames)};
  summary.analysis.backEnd = nullptr;
  for (const ExportGraph::Port& output : graph.outputs) {
    summary.sources.push_back(output.name);
    summary.places.push_back(output.place);
  }
  for (const Site& site : graph.removedBranches) {
    if (!site.file.empty() && std::ranges::count(summary.removedBranches, site.location()) == 0) {
      summary.removedBranches.push_back(site.location());
    }
  }
  for (auto back = -std::ssize(graph.firstState); back < 0; ++back) {
    summary.state.push_back({summary.inputNames.end()[back], summary.outputNames.end()[back],
                             tensorOf(graph.firstState.end()[back])});
  }
  summary.frozen = graph.frozen;
  summary.isQuantized = graph.isQuantized;
  summary.warnings = graph.warnings;
  return summary;
}

onnx_side::ExportFacts factsForFinishing(const ExportGraph& graph, ExportSummary& summary,
                                         const ExportOptions& options,
                                         std::set<std::string> replaceable) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    SymbolMap::instance().setInput(summary.inputNames[i], asTensor(graph.inputs[i].fact));
  }
  const Json report = Json::parse(summary.analysis.report(false).json());
  for (const Json& warning : report["warnings"]) summary.warnings.push_back(warning);
  onnx_side::ExportFacts facts{{},
                               {},
                               options.outputDimNames,
                               metadataOf(summary, report),
                               options.simplify,
                               options.guardDefaults,
                               std::move(replaceable)};
  for (const ExportGraph::Port& output : graph.outputs)
    facts.outputs.push_back(asTensor(output.fact));
  return facts;
}

void complete(ExportSummary& summary, const onnx_side::Finished& finished,
              const std::function<Site(const std::string&)>& siteOf) {
  if (finished.atOutput) {
    const auto [value, expected, found] = finished.inside.value_or(*finished.atOutput);
    throw ModelError(
        std::format("cannot export {}: its lowering gives {} where the model gives {}; write it "
                    "with other operators",
                    siteOf(value).str(), found, expected));
  }
  for (const auto& [condition, site] : finished.extraConstraints) {
    throw ModelError(
        std::format("cannot export {}: its lowering only works if {}; assume that, or write it "
                    "with other operators",
                    siteOf(site.file).str(), condition.str()));
  }
  summary.operators = finished.operators;
  std::ranges::copy(finished.warnings, std::back_inserter(summary.warnings));
}

}  // namespace shapeprop
