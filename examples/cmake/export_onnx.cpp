// Turns a TorchScript file into an ONNX file, with no Python.

#include <torch/csrc/jit/serialization/import.h>

#include <iostream>

#include "export/driver/export.h"

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: export_onnx MODEL.pt OUT.onnx SPEC...\n";
    return 2;
  }
  try {
    const torch::jit::Module module = torch::jit::load(argv[1], c10::kCPU);
    const shapeprop::ExportSummary summary =
        shapeprop::exportOnnx(module, {argv + 3, argv + argc}, argv[2]);
    for (const std::string& warning : summary.warnings) std::cerr << "warning: " << warning << '\n';
    for (const shapeprop::Fact& output : summary.analysis.report(false).outputs) {
      std::cout << output.str() << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
