#include "passes/source.h"

namespace shapeprop {
namespace {

bool isInsideTorch(const std::string& file) {
  return file.find("/torch/") != std::string::npos || file.starts_with("<");
}

void appendPart(std::string& path, const std::string& part) {
  if (part.empty()) return;
  // The exporter's tracer names a module in a container "layers.0" below "layers".
  const size_t lastDot = path.rfind('.');
  const std::string last = path.substr(lastDot == std::string::npos ? 0 : lastDot + 1);
  if (!last.empty() && part.starts_with(last + ".")) {
    path += part.substr(last.size());
  } else {
    path += (path.empty() ? "" : ".") + part;
  }
}

std::string pathOf(const jit::ScopePtr& scope) {
  if (scope->isRoot()) return {};
  std::string path = pathOf(scope->parent());
  const std::string name = scope->name().toUnqualString();
  if (const size_t split = name.find("::"); split != std::string::npos) {
    appendPart(path, name.substr(split + 2));
  }
  return path;
}

}  // namespace

Site siteOf(const jit::Node* node) {
  Site site{node->kind().toQualString(), {}, 0, pathOf(const_cast<jit::Node*>(node)->scope())};
  std::vector<jit::SourceRange> ranges;
  if (const auto stack = node->callstack()) {
    // A frozen graph was inlined by torch, which leaves the submodules in the call stack.
    const bool hasPath = !site.module.empty();
    for (const auto& [function, range, module] : stack.value()->vec()) {
      ranges.push_back(range);
      if (!hasPath && module && module->instance_name() != "SELF") {
        appendPart(site.module, module->instance_name());
      }
    }
  }
  ranges.push_back(node->sourceRange());
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
    const auto position = range->file_line_col();
    if (!position || std::get<0>(*position).empty()) continue;
    const auto& [file, line, column] = *position;
    if (site.file.empty() || !isInsideTorch(file)) {
      site.file = file;
      site.line = static_cast<int>(line);
    }
    if (!isInsideTorch(file)) break;
  }
  return site;
}

}  // namespace shapeprop
