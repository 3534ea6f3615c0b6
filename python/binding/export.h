#pragma once

#include <pybind11/pybind11.h>

namespace shapeprop {

/// Adds export, by either back end, to shapeprop._native.
void bindExport(pybind11::module_& module);

}  // namespace shapeprop
