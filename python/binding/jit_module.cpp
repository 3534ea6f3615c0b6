// shapeprop._native: the JIT passes, for Python's modules, functions and bare graphs.

#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind.h>

#include "csrc/shape/requirements.h"
#include "passes/analysis.h"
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

void bindAnalysis(py::module_& module) {
  py::class_<Request>(module, "Request").def(py::init(&makeRequest));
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
      .def("sizes_near",
           [](const Analysis& self, const Sizes& wanted) { return sizesNear(*self.map, wanted); })
      .def_property_readonly("graph", [](const Analysis& self) { return self.program.graph; });
  module.def("analyze", &analyze);
  module.def("propagate_shapes", &propagateShapes);
}

}  // namespace
}  // namespace shapeprop

PYBIND11_MODULE(_native, module) {
  shapeprop::translateErrors();
  shapeprop::bindAnalysis(module);
}
