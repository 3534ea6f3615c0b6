#pragma once

#include <pybind11/pybind11.h>

namespace shapeprop::onnx_side {

/// Adds the classes `Inspection` and `SizeSpace`, and `read_spec`.
void bindInspection(pybind11::module_& module);

}  // namespace shapeprop::onnx_side
