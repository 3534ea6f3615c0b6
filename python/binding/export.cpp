#include "python/binding/export.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind.h>

#include "export/driver/export.h"
#include "export/lower/table.h"
#include "passes/scripts/scripts.h"

namespace shapeprop {
namespace {

void bindOptions(py::module_& module) {
  using Options = ExportOptions;
  py::enum_<Options::Weights>(module, "Weights")
      .value("INITIALIZERS", Options::Weights::Initializers)
      .value("OVERRIDABLE_INPUTS", Options::Weights::OverridableInputs)
      .value("INPUTS", Options::Weights::Inputs);
  py::class_<Options>(module, "ExportOptions")
      .def(py::init([](const Request& request, bool liftState, bool freezeState) {
        Options options;
        options.domain = request.domain;
        options.state = Options::stateOf(liftState, freezeState);
        return options;
      }))
      .def_readwrite("opset", &Options::opset)
      .def_readwrite("input_names", &Options::inputNames)
      .def_readwrite("output_names", &Options::outputNames)
      .def_readwrite("pick", &Options::pick)
      .def_readwrite("output_dim_names", &Options::outputDimNames)
      .def_readwrite("dequantize", &Options::dequantize)
      .def_readwrite("simplify", &Options::simplify)
      .def_readwrite("training", &Options::training)
      .def_readwrite("came_in_training_mode", &Options::cameInTrainingMode)
      .def_readwrite("weights", &Options::weights)
      .def_readwrite("fold_weights", &Options::foldWeights)
      .def_readwrite("guard_defaults", &Options::guardDefaults)
      .def_readwrite("dump_stages", &Options::dumpStages)
      .def("set_bridge", [](Options& self, decltype(Options::Bridge::lowers) lowers,
                            decltype(Options::Bridge::convert) convert) {
        self.bridge = {std::move(lowers), std::move(convert)};
      });
}

void bindSummary(py::module_& module) {
  py::class_<ExportSummary>(module, "ExportSummary")
      .def_readonly("analysis", &ExportSummary::analysis)
      .def_readonly("input_names", &ExportSummary::inputNames)
      .def_readonly("output_names", &ExportSummary::outputNames)
      .def_readonly("sources", &ExportSummary::sources)
      .def_readonly("places", &ExportSummary::places)
      .def_readonly("operators", &ExportSummary::operators)
      .def_readonly("removed_branches", &ExportSummary::removedBranches)
      .def_readonly("frozen", &ExportSummary::frozen)
      .def_readonly("is_quantized", &ExportSummary::isQuantized)
      .def_readonly("warnings", &ExportSummary::warnings)
      .def_property_readonly("state", [](const ExportSummary& self) {
        py::list pieces;
        for (const auto& [input, output, first] : self.state)
          pieces.append(py::make_tuple(input, output, first));
        return pieces;
      });
}

}  // namespace

void bindExport(py::module_& module) {
  bindOptions(module);
  bindSummary(module);
  module.def("operator_table", &onnx_side::operatorTable);
  py::enum_<Role>(module, "Role")
      .value("DECOMPOSITION", Role::Decomposition)
      .value("COMPLEX_DECOMPOSITION", Role::ComplexDecomposition)
      .value("DERIVATIVE", Role::Derivative);
  module.def("operators_with_scripts", &operatorsWithScripts);
  py::class_<OnnxModel>(module, "OnnxModel")
      .def(py::init([](const Program& program, const Request& request, const ExportOptions& options,
                       const std::vector<std::pair<std::string, at::Tensor>>& weights) {
        return std::make_unique<OnnxModel>(program, request.inputs, options, weights);
      }))
      .def("summary", [](const OnnxModel& self) { return self.summary(); })
      .def("text", &OnnxModel::text)
      .def("tensors_read", &OnnxModel::tensorsRead)
      .def("save", &OnnxModel::save, py::call_guard<py::gil_scoped_release>())
      .def("write", [](const OnnxModel& self, const py::function& sink) {
        self.write([&](std::string_view bytes) { sink(py::bytes(bytes)); });
      });
}

}  // namespace shapeprop
