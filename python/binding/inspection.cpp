// The part of shapeprop._onnx_native that only reads a model.

#include "python/binding/inspection.h"

#include <pybind11/stl.h>

#include "csrc/shape/size_space.h"
#include "csrc/shape/spec_syntax.h"
#include "export/annotate/inspection.h"
#include "passes/report.h"

namespace py = pybind11;

namespace shapeprop::onnx_side {
namespace {

/// The names in a file need not be valid UTF-8.
py::object decoded(const std::string& text) {
  return py::bytes(text).attr("decode")("utf-8", "surrogateescape");
}

template <typename Texts>
py::list allDecoded(const Texts& texts) {
  py::list list;
  for (const std::string& text : texts) list.append(decoded(text));
  return list;
}

py::object nameOf(DType dtype) {
  if (dtype == DType::Unknown) return py::none();
  return py::cast(torchName(dtype));
}

py::list described(const std::vector<Inspection::Port>& ports) {
  py::list list;
  for (const Inspection::Port& port : ports) {
    py::list containers;
    for (const Container container : port.containers)
      containers.append(container == Container::Sequence ? "sequence" : "optional");
    py::list dims;
    for (size_t axis = 0; port.dims && axis < port.dims->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*port.dims)[axis]);
      dims.append(name != nullptr ? decoded(*name) : py::cast((*port.dims)[axis]));
    }
    list.append(py::make_tuple(decoded(port.name), nameOf(port.dtype),
                               port.dims ? py::object(py::tuple(dims)) : py::object(py::none()),
                               py::tuple(containers)));
  }
  return list;
}

std::string reportOf(const Inspection& inspection, bool everyValue) {
  Report report{inspection.map, {}, {}, {}, {}};
  for (const auto& input : inspection.inputs) report.inputs.push_back({input.name, input.fact});
  for (const auto& output : inspection.outputs) report.outputs.push_back(output.fact);
  for (const auto& [site, count] : inspection.missingRules)
    report.missingRules.push_back({site, count});
  if (everyValue) {
    report.values.emplace();
    for (const auto& [name, fact, site] : inspection.values)
      report.values->push_back({name, site, fact});
  }
  return report.json();
}

/// The name, the dtype if it is spelled out, and the dims or else the value, all of them numbers.
py::tuple readSpec(const std::string& text) {
  const SymbolMap::Guard guard;
  const auto [name, spec] = parseSpec(text);
  // A bare word with an x in it is a shape: 1x3x224x224.
  const bool isNumber = spec.form == Spec::Form::Bare && spec.text.find('x') == std::string::npos &&
                        spec.text.find("×") == std::string::npos;
  const TypeSketch type{isNumber ? Fact::Kind::Unknown : Fact::Kind::Tensor, {}};
  const Fact fact = bindInputs({{name, type, std::nullopt}}, {text}, {}).front().fact;
  if (!guard.map()->pool().inputs().empty()) {
    throw UsageError("the input '" + text + "' must give each size as a number");
  }
  if (!fact.isTensor()) {
    py::object value = py::none();
    if (fact.is(Fact::Kind::Int)) value = py::cast(fact.integer().value());
    if (fact.is(Fact::Kind::Bool)) value = py::cast(fact.truth().isTrue());
    return py::make_tuple(decoded(name), py::none(), py::tuple(), value);
  }
  py::list dims;
  for (const Expr dim : fact.tensor().dims()) dims.append(dim.value());
  const bool hasDType = spec.form == Spec::Form::Group && !spec.text.empty();
  return py::make_tuple(decoded(name), nameOf(hasDType ? fact.tensor().dtype : DType::Unknown),
                        py::tuple(dims), py::none());
}

SizeSpace makeSpace(const std::vector<std::tuple<std::string, int64_t, int64_t>>& ranges) {
  SizeSpace::Ranges converted;
  for (const auto& [name, lo, hi] : ranges) converted.emplace_back(name, Range{lo, hi});
  return SizeSpace(std::move(converted));
}

}  // namespace

void bindInspection(py::module_& module) {
  using Self = const Inspection&;
  py::class_<Inspection>(module, "Inspection", py::module_local())
      .def("json", &reportOf)
      .def("inputs", [](Self self) { return described(self.inputs); })
      .def("outputs", [](Self self) { return described(self.outputs); })
      .def("foreign_constraints", [](Self self) { return allDecoded(self.foreignConstraints); })
      .def("false_claims", [](Self self) { return allDecoded(self.falseClaims); })
      .def("external_files", [](Self self) { return allDecoded(self.externalFiles); })
      .def("batch",
           [](Self self) { return allDecoded(std::array{self.batch.size, self.batch.obstacle}); })
      .def("metadata", [](Self self, const std::string& key) {
        return self.metadata.contains(key) ? decoded(self.metadata.at(key))
                                           : py::object(py::none());
      });
  py::class_<SizeSpace>(module, "SizeSpace", py::module_local())
      .def(py::init(&makeSpace))
      .def("evaluate", &SizeSpace::evaluate)
      .def("holds", &SizeSpace::holds)
      .def("names_in", &SizeSpace::namesIn)
      .def("nearest", &SizeSpace::nearest);
  module.def("read_spec", &readSpec);
}

}  // namespace shapeprop::onnx_side
