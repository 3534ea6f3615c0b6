// shapeprop._native: the JIT passes, for Python's modules, functions and bare graphs.

#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind.h>

#include "csrc/shape/example.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/requirements.h"
#include "export/annotate.h"
#include "passes/analysis.h"
#include "passes/generalize.h"
#include "passes/source.h"
#include "passes/specialize/export_graph.h"
#include "passes/specialize/specialize.h"
#include "python/binding/errors.h"

namespace shapeprop {
namespace {

using Ranges = std::map<std::string, std::pair<int64_t, int64_t>>;

Request makeRequest(std::vector<std::string> inputs, const Ranges& ranges,
                    std::vector<std::string> assume) {
  Request request{std::move(inputs), {{}, std::move(assume)}};
  for (const auto& [name, ends] : ranges) request.domain.ranges[name] = {ends.first, ends.second};
  return request;
}

Request withDefaults(Request request, std::set<std::string> labels, const Ranges& ranges) {
  request.domain.labels = std::move(labels);
  for (const auto& [name, ends] : ranges) {
    request.domain.defaultRanges[name] = {ends.first, ends.second};
  }
  return request;
}

void bindAnalysis(py::module_& module) {
  py::class_<Request>(module, "Request")
      .def(py::init(&makeRequest))
      .def("with_defaults", &withDefaults);
  py::class_<Program>(module, "Program")
      .def(py::init([](const jit::Module& model, const std::string& method) {
        return Program::of(model, method);
      }))
      .def(py::init(
          [](const jit::StrongFunctionPtr& model) { return Program::of(*model.function_); }))
      .def(py::init([](const std::shared_ptr<jit::Graph>& model) { return Program::of(model); }));
  py::class_<Analysis>(module, "Analysis")
      .def("json",
           [](const Analysis& self, bool everyValue) { return self.report(everyValue).json(); })
      .def("accepts",
           [](const Analysis& self, const Sizes& sizes) { return accepts(*self.map, sizes); })
      .def("evaluate",
           [](const Analysis& self, const std::string& name, const Sizes& sizes) {
             const auto dim = self.map->dimOf(name);
             return dim ? evaluate(*dim, valuationOf(sizes)) : std::nullopt;
           })
      .def("sizes_near",
           [](const Analysis& self, const Sizes& wanted) { return sizesNear(*self.map, wanted); })
      .def("tied_sizes",
           [](const Analysis& self, const Sizes& example) { return tiedSizes(*self.map, example); })
      .def_property_readonly("graph", [](const Analysis& self) { return self.program.graph; });
  module.def("analyze", &analyze);
  module.def("propagate_shapes", &propagateShapes);
}

std::vector<std::string> namesOf(const std::vector<ExportGraph::Port>& ports) {
  std::vector<std::string> names;
  for (const auto& port : ports) names.push_back(port.name);
  return names;
}

using DimNames = std::map<std::string, std::map<int64_t, std::string>>;

/// A number crosses the edge of an ONNX graph as a 0-d tensor.
Fact asTensor(const Fact& fact) {
  return fact.isNumber() ? Fact(scalarTensor(fact, scalarType(fact))) : fact;
}

py::dict finish(const ExportGraph& self, const py::bytes& model,
                const std::vector<std::string>& inputNames, DimNames outputDimNames,
                std::map<std::string, std::string> metadata, bool simplify, bool guarded,
                std::set<std::string> replaceable) {
  const SymbolMap::Guard guard(self.prepared().map);
  for (size_t i = 0; i < self.inputs.size(); ++i) {
    guard.map()->setInput(inputNames.at(i), asTensor(self.inputs[i].fact));
  }
  onnx_side::ExportFacts facts{
      {},      self.seedsWithDefaults, std::move(outputDimNames), std::move(metadata), simplify,
      guarded, std::move(replaceable)};
  for (const auto& output : self.outputs) facts.outputs.push_back(asTensor(output.fact));
  const onnx_side::Finished done = onnx_side::finishExport(std::string_view(model), facts);

  const auto pack = [](const std::optional<onnx_side::Disagreement>& found) -> py::object {
    return found ? py::make_tuple(found->value, found->expected, found->found)
                 : py::object(py::none());
  };
  py::list extra;
  for (const auto& [condition, site] : done.extraConstraints)
    extra.append(py::make_tuple(site.file, condition.str()));
  using namespace pybind11::literals;
  return py::dict("model"_a = py::bytes(done.model), "warnings"_a = done.warnings,
                  "operators"_a = done.operators, "inside"_a = pack(done.inside),
                  "at_output"_a = pack(done.atOutput), "extra_constraints"_a = extra);
}

void bindExport(py::module_& module) {
  module.def("specialize", [](Program program, const Request& request) {
    return toModule(specialize(std::move(program), request));
  });
  module.def("site_of", [](jit::Node* node) { return siteOf(node).str(); });
  using State = ExportOptions::State;
  py::enum_<State>(module, "State")
      .value("REFUSE", State::Refuse)
      .value("LIFT", State::Lift)
      .value("FREEZE", State::Freeze);
  py::class_<ExportOptions>(module, "ExportOptions")
      .def(py::init<State, bool, std::vector<std::string>, int64_t, std::vector<std::string>, bool,
                    bool, bool, bool>());
  py::class_<ExportGraph>(module, "ExportGraph")
      .def(py::init<Program, Request, const ExportGraph::Weights&, const ExportOptions&>())
      .def_readonly("first_state", &ExportGraph::firstState)
      .def_readonly("frozen", &ExportGraph::frozen)
      .def_readonly("is_quantized", &ExportGraph::isQuantized)
      .def_property_readonly("graph", &ExportGraph::graph)
      .def_property_readonly("original", &ExportGraph::original)
      .def_property_readonly("input_names",
                             [](const ExportGraph& self) { return namesOf(self.inputs); })
      .def_property_readonly("output_names",
                             [](const ExportGraph& self) { return namesOf(self.outputs); })
      .def_readonly("parameters", &ExportGraph::parameters)
      .def_readonly("warnings", &ExportGraph::warnings)
      .def_property_readonly("removed_branches",
                             [](const ExportGraph& self) {
                               std::vector<std::string> places;
                               for (const Site& site : self.removedBranches)
                                 places.push_back(site.location());
                               return places;
                             })
      .def("may_be_empty", &ExportGraph::mayBeEmpty)
      .def("find_seeds", &ExportGraph::findSeeds)
      .def("publish_seeds", &ExportGraph::publishSeeds)
      .def("site_of", [](const ExportGraph& self,
                         const std::string& name) { return self.siteOfConverted(name).str(); })
      .def("finish", &finish);
}

void bindGeneralize(py::module_& module) {
  module.def("generalize", [](const Program& program, const Request& request, const Sizes& traced) {
    Generalized freed = generalize(program, request, traced);
    py::list rewrites;
    for (const auto& [site, before, after] : freed.rewrites) {
      rewrites.append(py::make_tuple(site.op, site.file, site.line, site.module, before, after));
    }
    return py::make_tuple(std::move(freed.analysis), rewrites, freed.warnings);
  });
  module.def("module_of", &moduleOf);
}

}  // namespace
}  // namespace shapeprop

PYBIND11_MODULE(_native, module) {
  shapeprop::translateErrors();
  shapeprop::bindAnalysis(module);
  shapeprop::bindExport(module);
  shapeprop::bindGeneralize(module);
}
