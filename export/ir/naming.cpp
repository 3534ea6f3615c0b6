#include "export/ir/naming.h"

#include <algorithm>
#include <format>
#include <unordered_map>

namespace shapeprop::onnx_side {
namespace {

/// An index stays with its container.
std::string folderOf(std::string module) {
  for (size_t i = 0; i + 1 < module.size(); ++i) {
    if (module[i] == '.' && std::isdigit(static_cast<unsigned char>(module[i + 1])) == 0)
      module[i] = '/';
  }
  return module.empty() ? "/" : "/" + module + "/";
}

}  // namespace

void nameByOrigin(Model& model) {
  std::unordered_map<std::string, int> counts;
  const std::set<ValueId> outputs(model.main().outputs.begin(), model.main().outputs.end());
  forEachNode(model.main(), [&](GraphNode& node) {
    // The emitter's own values have only numbers.
    const bool isNumbered = std::ranges::any_of(
        node.outputs, [&](ValueId id) { return model[id].name.starts_with('%'); });
    if (node.origin == nullptr && !isNumbered) return;
    std::string name =
        folderOf(node.origin != nullptr ? node.origin->module : "") + std::string(node.op);
    if (const int earlier = counts[name]++) name += "_" + std::to_string(earlier);
    node.name = model.keep(name);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (outputs.contains(node.outputs[i])) continue;
      model[node.outputs[i]].name = model.keep(std::format("{}_output_{}", name, i));
    }
  });
}

}  // namespace shapeprop::onnx_side
