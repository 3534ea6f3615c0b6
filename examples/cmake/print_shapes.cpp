// Prints the outputs and constraints of a TorchScript file, with no Python.

#include <torch/csrc/jit/serialization/import.h>

#include <iostream>

#include "passes/analysis.h"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: print_shapes MODEL.pt SPEC...\n";
    return 2;
  }
  try {
    const torch::jit::Module module = torch::jit::load(argv[1], c10::kCPU);
    const shapeprop::Analysis analysis =
        shapeprop::analyze(shapeprop::Program::of(module), {{argv + 2, argv + argc}, {}});
    for (const shapeprop::Fact& output : analysis.report(false).outputs) {
      std::cout << output.str() << '\n';
    }
    for (const shapeprop::Constraint& constraint : analysis.map->constraints()) {
      std::cout << "if " << constraint.condition << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
