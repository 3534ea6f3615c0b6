// Turns a TorchScript file into an ONNX file, with no Python. A trace needs no specs.

#include <iostream>

#include "export/driver/export.h"
#include "passes/saved_model.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: export_onnx MODEL.pt OUT.onnx [SPEC...]\n";
    return 2;
  }
  try {
    const torch::jit::Module module = shapeprop::loadModule(argv[1]);
    const auto specs = shapeprop::specsOrSignature(module, argv[1], {argv + 3, argv + argc});
    const shapeprop::ExportSummary summary = shapeprop::exportOnnx(module, specs, argv[2]);
    for (const std::string& warning : summary.warnings) std::cerr << "warning: " << warning << '\n';
    for (const shapeprop::Fact& output : summary.analysis.report(false).outputs) {
      std::cout << output.str() << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
