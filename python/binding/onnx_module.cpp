// shapeprop._onnx_native: the ONNX side, on serialized models.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "export/annotate/inspection.h"
#include "python/binding/errors.h"
#include "python/binding/inspection.h"

namespace py = pybind11;

namespace shapeprop::onnx_side {
namespace {

using Ranges = std::map<std::string, std::pair<int64_t, int64_t>>;

AnnotateOptions optionsOf(std::vector<std::string> inputs, const Ranges& ranges,
                          std::vector<std::string> assume) {
  AnnotateOptions options{std::move(inputs), {{}, std::move(assume)}};
  for (const auto& [name, ends] : ranges) options.domain.ranges[name] = {ends.first, ends.second};
  return options;
}

std::string_view viewOf(const py::buffer_info& bytes) {
  return {static_cast<const char*>(bytes.ptr), static_cast<size_t>(bytes.size)};
}

Annotated annotateBuffer(const py::buffer& model, std::vector<std::string> inputs,
                         const Ranges& ranges, std::vector<std::string> assume, bool simplify,
                         bool allowPatch) {
  AnnotateOptions options = optionsOf(std::move(inputs), ranges, std::move(assume));
  options.simplify = simplify;
  options.allowPatch = allowPatch;
  const py::buffer_info bytes = model.request();
  const py::gil_scoped_release released;
  return annotate(viewOf(bytes), options);
}

Inspection inspectBuffer(const py::buffer& model, std::vector<std::string> inputs,
                         const Ranges& ranges, std::vector<std::string> assume) {
  const py::buffer_info bytes = model.request();
  const py::gil_scoped_release released;
  return inspect(viewOf(bytes), optionsOf(std::move(inputs), ranges, std::move(assume)));
}

/// The names in a file need not be valid UTF-8, so Python decodes them.
template <typename Texts>
py::list asBytes(const Texts& texts) {
  py::list list;
  for (const std::string& text : texts) list.append(py::bytes(text));
  return list;
}

void bind(py::module_& module) {
  // As a buffer it is the new model, which Python then need not copy.
  py::class_<Annotated>(module, "Annotated", py::buffer_protocol(), py::module_local())
      .def_buffer([](const Annotated& self) {
        return py::buffer_info(reinterpret_cast<const uint8_t*>(self.model.data()),
                               std::ssize(self.model));
      })
      .def_readonly("is_patch", &Annotated::isPatch)
      .def("warnings", [](const Annotated& self) { return asBytes(self.warnings); })
      .def("external_files", [](const Annotated& self) { return asBytes(self.externalFiles); })
      .def("missing_rules", [](const Annotated& self) {
        py::dict counts;
        for (const auto& [name, count] : self.missingRules) counts[py::bytes(name)] = count;
        return counts;
      });
  module.def("annotate", &annotateBuffer);
  bindInspection(module);
  module.def("inspect", &inspectBuffer);
  module.def("operators_with_rules", &operatorsWithRules);
}

}  // namespace
}  // namespace shapeprop::onnx_side

PYBIND11_MODULE(_onnx_native, module) {
  shapeprop::translateErrors();
  shapeprop::onnx_side::bind(module);
}
