#pragma once

#include <pybind11/pybind11.h>

#include "csrc/expr/errors.h"

namespace shapeprop {

/// Makes the calling module raise the classes of `shapeprop.errors` for our exceptions.
inline void translateErrors() {
  pybind11::register_local_exception_translator([](std::exception_ptr thrown) {
    const auto raise = [](const char* name, std::string_view message) {
      const auto text = pybind11::bytes(message).attr("decode")("utf-8", "replace");
      pybind11::set_error(pybind11::module_::import("shapeprop.errors").attr(name), text);
    };
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const UsageError& error) {
      raise("UsageError", error.what());
    } catch (const ModelError& error) {
      raise("ModelError", error.what());
    } catch (const Undecidable& error) {
      raise("ModelError", error.what());
    }
  });
}

}  // namespace shapeprop
