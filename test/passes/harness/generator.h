#pragma once

#include "test/passes/harness/trial.h"

namespace shapeprop::testing {

struct RandomProgram {
  Script script;
  std::vector<std::string> inputs;
  Domain domain;
};

/// A function or a module with views, lists, branches, loops and in-place writes. One seed always
/// gives the same program.
RandomProgram generateProgram(uint64_t seed);

}  // namespace shapeprop::testing
