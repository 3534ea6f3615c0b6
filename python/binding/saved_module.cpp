// shapeprop._saved: exports a saved file. It needs libtorch, but not `import torch`, which takes
// longer than most exports.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <nlohmann/json.hpp>

#include "export/driver/export.h"
#include "passes/saved_model.h"
#include "python/binding/errors.h"

namespace py = pybind11;

namespace shapeprop {
namespace {

using Names = std::vector<std::string>;
using Ranges = std::map<std::string, std::pair<int64_t, int64_t>>;

struct SavedModel {
  std::string path;
  jit::Module module;
};

ExportOptions optionsOf(const Ranges& ranges, Names assume, const py::kwargs& given) {
  ExportOptions options;
  options.domain = {{}, std::move(assume)};
  for (const auto& [name, ends] : ranges) options.domain.ranges[name] = {ends.first, ends.second};
  options.method = given["method"].cast<std::string>();
  options.opset = given["opset_version"].cast<int64_t>();
  options.inputNames = given["input_names"].cast<Names>();
  options.outputNames = given["output_names"].cast<Names>();
  options.pick = given["pick"].cast<Names>();
  options.state =
      ExportOptions::stateOf(given["lift_state"].cast<bool>(), given["freeze_state"].cast<bool>());
  options.dequantize = given["dequantize"].cast<bool>();
  options.simplify = given["simplify"].cast<bool>();
  options.dumpStages = given["dump_stages"].cast<std::string>();
  return options;
}

/// Returns the summary as JSON.
std::string exportTo(const SavedModel& model, const std::string& target, const Names& inputs,
                     const Ranges& ranges, Names assume, const py::kwargs& given) {
  const ExportOptions options = optionsOf(ranges, std::move(assume), given);
  const py::gil_scoped_release released;
  const ExportSummary summary =
      exportOnnx(model.module, specsOrSignature(model.module, model.path, inputs, options.method),
                 target, options);
  const nlohmann::ordered_json json{
      {"report", nlohmann::ordered_json::parse(summary.analysis.report(false).json())},
      {"input_names", summary.inputNames},
      {"operators", summary.operators},
      {"removed_branches", summary.removedBranches},
      {"frozen", summary.frozen},
      {"warnings", summary.warnings}};
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

void bind(py::module_& module) {
  py::class_<SavedModel>(module, "SavedModel", py::module_local())
      .def(py::init([](const std::string& path) { return SavedModel{path, loadModule(path)}; }))
      .def("export", &exportTo);
}

}  // namespace
}  // namespace shapeprop

PYBIND11_MODULE(_saved, module) {
  shapeprop::translateErrors();
  shapeprop::bind(module);
}
