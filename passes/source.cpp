#include "passes/source.h"

#include <charconv>
#include <ranges>

namespace shapeprop {
namespace {

bool isInsideTorch(const std::string& file) {
  return file.find("/torch/") != std::string::npos || file.starts_with("<");
}

void appendPart(std::string& path, const std::string& part) {
  if (part.empty()) return;
  // The tracer names a module in containers "layers.0" below "layers", and
  // "layers.0.1" below that.
  for (size_t start = 0; start < path.size(); ++start) {
    if ((start == 0 || path[start - 1] == '.') && part.starts_with(path.substr(start) + ".")) {
      path.replace(start, std::string::npos, part);
      return;
    }
  }
  path += (path.empty() ? "" : ".") + part;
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

struct Line {
  std::string file;
  int number = 0;
};

/// A trace keeps Python's stack as the source text, innermost first: "model.py(12): forward".
std::optional<Line> firstLineOutsideTorch(const std::string& stack) {
  for (const auto part : std::views::split(stack, '\n')) {
    const std::string_view frame(part.begin(), part.end());
    const size_t close = frame.rfind("): ");
    const size_t open = frame.rfind('(', close);
    if (close == std::string_view::npos || open == std::string_view::npos) break;
    Line line{std::string(frame.substr(0, open))};
    // The frames from these on are those of whoever asked for the trace.
    if (line.file.ends_with("/torch/jit/_trace.py") ||
        line.file.ends_with("/shapeprop/tracing/subject.py")) {
      break;
    }
    std::from_chars(frame.data() + open + 1, frame.data() + close, line.number);
    if (!isInsideTorch(line.file)) return line;
  }
  return std::nullopt;
}

std::optional<Line> lineOf(const jit::SourceRange& stated) {
  // A loaded model was compiled from the code in its archive, which points to the original.
  const jit::SourceRange range = stated.findSourceRangeThatGenerated().value_or(stated);
  const auto position = range.file_line_col();
  if (!position) return std::nullopt;
  Line line{std::get<0>(*position), static_cast<int>(std::get<1>(*position))};
  if (line.file.empty() || line.file.starts_with("code/__torch__")) return std::nullopt;
  const auto& text = range.source()->text_str();
  if (isInsideTorch(line.file) && text.substr(0, line.file.size()) == line.file) {
    return firstLineOutsideTorch(text.str()).value_or(line);
  }
  return line;
}

}  // namespace

std::string modulePathOf(const jit::Node* node) {
  std::string path = pathOf(const_cast<jit::Node*>(node)->scope());
  const auto stack = node->callstack();
  if (!path.empty() || !stack) return path;
  // A frozen graph was inlined by torch, which leaves the submodules in the call stack.
  for (const auto& [function, range, module] : stack.value()->vec()) {
    if (module && module->instance_name() != "SELF") appendPart(path, module->instance_name());
  }
  return path;
}

Site siteOf(const jit::Node* node) {
  Site site{node->kind().toQualString(), {}, 0, modulePathOf(node)};
  if (node->hasAttributeS(kStandsFor)) site.op = node->s(c10::Symbol::attr(kStandsFor));
  std::vector<jit::SourceRange> ranges;
  if (const auto stack = node->callstack()) {
    for (const auto& [function, range, module] : stack.value()->vec()) ranges.push_back(range);
  }
  ranges.push_back(node->sourceRange());
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
    const auto line = lineOf(*range);
    if (!line) continue;
    if (site.file.empty() || !isInsideTorch(line->file)) {
      site.file = line->file;
      site.line = line->number;
    }
    if (!isInsideTorch(line->file)) break;
  }
  return site;
}

}  // namespace shapeprop
