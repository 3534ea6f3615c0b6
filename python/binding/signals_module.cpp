// shapeprop._signals: stopping a job at a signal, with no temporary file left.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "csrc/shape/interruption.h"
#include "export/files/temporaries.h"

namespace py = pybind11;

namespace shapeprop {
namespace {

/// Running any Python lets the main thread handle its signals, and raise KeyboardInterrupt.
void pollPython() {
  if (Py_IsInitialized() == 0 || PyGILState_GetThisThreadState() == nullptr) return;
  const py::gil_scoped_acquire held;
  py::module_::import("shapeprop.interruption").attr("poll")();
}

void bind(py::module_& module) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const std::system_error& error) {
      errno = error.code().value();
      PyErr_SetFromErrno(PyExc_OSError);
    }
  });
  const py::call_guard<py::gil_scoped_release> released;
  module.def("exit_on_interrupt", &exitOnInterrupt);
  module.def("make_folder", &makeTemporaryFolder, released);
  module.def("remove_folder", &removeTemporaryFolder, released);
  module.def("move_all", &moveAll, released);
  setInterruptHook(pollPython);
}

}  // namespace
}  // namespace shapeprop

PYBIND11_MODULE(_signals, module) { shapeprop::bind(module); }
