// Prints the outputs and constraints of a TorchScript file, with no Python. A trace needs no specs.

#include <iostream>

#include "csrc/shape/requirements.h"
#include "passes/analysis.h"
#include "passes/saved_model.h"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: print_shapes MODEL.pt [SPEC...]\n";
    return 2;
  }
  try {
    const torch::jit::Module module = shapeprop::loadModule(argv[1]);
    const auto specs = shapeprop::specsOrSignature(module, argv[1], {argv + 2, argv + argc});
    const shapeprop::Analysis analysis =
        shapeprop::analyze(shapeprop::Program::of(module), {specs, {}});
    for (const shapeprop::Fact& output : analysis.report(false).outputs) {
      std::cout << output.str() << '\n';
    }
    for (const shapeprop::Requirement& requirement : shapeprop::requirementsOf(*analysis.map)) {
      std::cout << "if " << requirement.condition << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
