#pragma once

#include "passes/jit.h"

namespace shapeprop {

/// Loads a TorchScript file onto the CPU. Throws `UsageError`, with the cause on one line.
/// Loading can run code that is in the file.
jit::Module loadModule(const std::string& path);

/// The inputs at which the method was traced, as specs. Empty if the file does not hold them.
std::vector<std::string> tracedInputs(const std::string& path,
                                      const std::string& method = "forward");

/// `given`; or if that is empty and the file holds a trace, the signature at its traced inputs.
/// `module` is what `loadModule` gave for `path`, which no longer knows them.
std::vector<std::string> specsOrSignature(const jit::Module& module, const std::string& path,
                                          const std::vector<std::string>& given,
                                          const std::string& method = "forward");

}  // namespace shapeprop
