// shapeprop._native: the JIT passes, for Python's modules, functions and bare graphs.

#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind.h>

#include "csrc/shape/requirements.h"
#include "passes/analysis.h"
#include "passes/generalize/generalize.h"
#include "passes/saved_model.h"
#include "passes/signature.h"
#include "passes/source.h"
#include "passes/specialize/specialize.h"
#include "python/binding/errors.h"
#include "python/binding/export.h"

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
             return dim ? evaluate(*dim, valuationOf(*self.map, sizes)) : std::nullopt;
           })
      .def("sizes_near",
           [](const Analysis& self, const Sizes& wanted) { return sizesNear(*self.map, wanted); })
      .def_property_readonly("graph", [](const Analysis& self) { return self.program.graph; });
  module.def("analyze", &analyze);
  module.def("signature_of", &signatureOf);
  module.def("traced_inputs", &tracedInputs);
  module.def("propagate_shapes", &propagateShapes);
}

void bindRewriting(py::module_& module) {
  module.def("specialize", [](Program program, const Request& request) {
    return toModule(specialize(std::move(program), request));
  });
  module.def("site_of", [](jit::Node* node) { return siteOf(node).str(); });
}

void bindGeneralize(py::module_& module) {
  module.def("generalize", [](const Program& program, const Request& request, const Sizes& traced,
                              const std::vector<std::pair<Program, Sizes>>& pairs) {
    std::vector<OtherTrace> others;
    for (const auto& [other, sizes] : pairs) others.push_back({other, sizes});
    Generalized freed = generalize(program, request, traced, others);
    py::list rewrites;
    for (const auto& [site, before, after, isGuess] : freed.rewrites) {
      rewrites.append(
          py::make_tuple(site.op, site.file, site.line, site.module, before, after, isGuess));
    }
    py::list fixed;
    for (const FixedSize& each : freed.fixed) {
      fixed.append(py::make_tuple(each.name, each.size, each.isInherent, each.str()));
    }
    return py::make_tuple(std::move(freed.analysis), rewrites, fixed, freed.warnings);
  });
  module.def("module_of", &moduleOf);
}

}  // namespace
}  // namespace shapeprop

PYBIND11_MODULE(_native, module) {
  // Two builds of one torch may differ in their pybind11, and then do not know each other's types.
  if (py::detail::get_type_info(typeid(torch::jit::Graph)) == nullptr)
    throw py::import_error("its pybind11 is not the one that shapeprop was built with");
  shapeprop::translateErrors();
  shapeprop::bindAnalysis(module);
  shapeprop::bindRewriting(module);
  shapeprop::bindExport(module);
  shapeprop::bindGeneralize(module);
}
