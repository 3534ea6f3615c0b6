#pragma once

#include <stdexcept>

namespace shapeprop {

/// The caller's input is at fault: a spec, an option or a file. Exit status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The model cannot do what was asked. Exit status 1.
struct ModelError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An operator fails for every input that reaches it.
struct Contradiction : ModelError {
  using ModelError::ModelError;
};

/// Too little is known to go on. The walkers catch it and give the node unknown results.
struct Undecidable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Overflow : Undecidable {
  Overflow() : Undecidable("a size overflows 64 bits") {}
};

}  // namespace shapeprop
