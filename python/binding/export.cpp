#include "python/binding/export.h"

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind.h>

#include "export/driver/summary.h"
#include "export/lower/table.h"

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
      .def_readwrite("bridged", &Options::bridged)
      .def_readwrite("bridge", &Options::bridge)
      .def_property_readonly("weights_may_change", &Options::weightsMayChange);
}

void bindSummary(py::module_& module) {
  py::class_<ExportSummary>(module, "ExportSummary")
      .def_readonly("analysis", &ExportSummary::analysis)
      .def_readonly("input_names", &ExportSummary::inputNames)
      .def_readonly("output_names", &ExportSummary::outputNames)
      .def_readonly("sources", &ExportSummary::sources)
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

/// The JIT half, and the finishing, around the stock exporter's lowering.
struct StockExport {
  StockExport(const Program& program, const Request& request, const ExportOptions& options,
              const ExportGraph::Weights& weights)
      : options(options),
        stages(options.dumpStages),
        graph({program.graph->copy(), program.self, program.schema}, request.inputs, options,
              weights, stages, [](auto, const auto&) { return true; }),
        parameters(graph.prepareForStock()) {
    for (const jit::Value* input : graph.graph()->inputs().slice(graph.inputs.size()))
      weightNames.push_back(input->debugName());
    std::tie(inputNames, outputNames) = graph.namePorts(options, weightNames);
  }

  py::tuple finish(const py::bytes& converted) const {
    const SymbolMap::Guard guard(graph.prepared().map);
    ExportSummary summary = summarize(graph, inputNames, outputNames);
    std::set<std::string> replaceable;
    if (options.weightsMayChange()) replaceable.insert(weightNames.begin(), weightNames.end());
    onnx_side::ExportFacts facts = factsForFinishing(graph, summary, options, replaceable);
    facts.withDefaults = graph.seedsWithDefaults;
    const onnx_side::Finished finished =
        onnx_side::finishExport(std::string_view(converted), facts);
    complete(summary, finished, std::bind_front(&ExportGraph::siteOfConverted, &graph));
    return py::make_tuple(py::bytes(finished.model), std::move(summary));
  }

  ExportOptions options;
  StageRunner stages;
  ExportGraph graph;
  std::vector<c10::IValue> parameters;
  Names weightNames, inputNames, outputNames;
};

}  // namespace

void bindExport(py::module_& module) {
  bindOptions(module);
  bindSummary(module);
  module.def("operator_table", &onnx_side::operatorTable);
  py::class_<OnnxModel>(module, "OnnxModel")
      .def(py::init([](const Program& program, const Request& request, const ExportOptions& options,
                       const ExportGraph::Weights& weights) {
        return std::make_unique<OnnxModel>(program, request.inputs, options, weights);
      }))
      .def("summary", [](const OnnxModel& self) { return self.summary(); })
      .def("tensors_read", &OnnxModel::tensorsRead)
      .def("save", &OnnxModel::save, py::call_guard<py::gil_scoped_release>())
      .def("write", [](const OnnxModel& self, const py::function& sink) {
        self.write([&](std::string_view bytes) { sink(py::bytes(bytes)); });
      });
  py::class_<StockExport>(module, "StockExport")
      .def(py::init<Program, Request, ExportOptions, ExportGraph::Weights>())
      .def_property_readonly("graph", [](const StockExport& self) { return self.graph.graph(); })
      .def_readonly("parameters", &StockExport::parameters)
      .def_readonly("input_names", &StockExport::inputNames)
      .def_readonly("output_names", &StockExport::outputNames)
      .def("tensors_read", [](const StockExport& self) { return self.graph.tensorsRead; })
      .def("may_be_empty",
           [](const StockExport& self, jit::Value* value) { return self.graph.mayBeEmpty(value); })
      .def("find_seeds",
           [](StockExport& self, const std::shared_ptr<jit::Graph>& graph) {
             self.graph.findSeeds(graph);
           })
      .def("publish_seeds", [](StockExport& self) { self.graph.publishSeeds(); })
      .def("finish", &StockExport::finish);
}

}  // namespace shapeprop
