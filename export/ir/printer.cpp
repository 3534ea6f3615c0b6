#include "export/ir/printer.h"

#include <format>
#include <utility>

namespace shapeprop::onnx_side {
namespace {

template <typename Items, typename Spell>
std::string listOf(const Items& items, const Spell& spell) {
  std::string text;
  for (bool isFirst = true; const auto& item : items) {
    text += (std::exchange(isFirst, false) ? "" : ", ") + spell(item);
  }
  return text;
}

class Printer {
 public:
  explicit Printer(const Model& model) : model_(model) {}

  void print(const Graph& graph, std::string_view title, const std::string& indent) {
    text += std::format("{}{}({}):\n", indent, title, definitions(graph.inputs));
    for (const Initializer& initializer : graph.initializers) {
      text += std::format("{}  {} = weight\n", indent, definitions({initializer.value}));
    }
    for (const GraphNode& node : graph.nodes) print(node, indent + "  ");
    text += std::format("{}  return ({})\n", indent, uses(graph.outputs));
  }

  std::string text;

 private:
  void print(const GraphNode& node, const std::string& indent) {
    std::vector<std::string> settings;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) continue;
      settings.push_back(std::format("{}={}", attribute.name, valueOf(attribute)));
    }
    const std::string place = node.origin != nullptr ? node.origin->site().location() : "";
    text += std::format("{}{} = {}{}{}{}({}){}\n", indent, definitions(node.outputs), node.domain,
                        node.domain.empty() ? "" : "::", node.op,
                        settings.empty() ? "" : "[" + listOf(settings, std::identity()) + "]",
                        uses(node.inputs), place.empty() ? "" : "  # " + place);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph != nullptr) print(*attribute.graph, attribute.name, indent + "  ");
    }
  }

  static std::string valueOf(const Attribute& attribute) {
    const auto plain = [](const auto& item) { return std::format("{}", item); };
    switch (attribute.kind) {
      case Attribute::Kind::Integer:
        return plain(attribute.integer);
      case Attribute::Kind::Float:
        return plain(attribute.real);
      case Attribute::Kind::Text:
        return std::format("'{}'", attribute.text);
      case Attribute::Kind::Integers:
        return "[" + listOf(attribute.integers, plain) + "]";
      case Attribute::Kind::Floats:
        return "[" + listOf(attribute.reals, plain) + "]";
      case Attribute::Kind::Texts:
        return "[" + listOf(attribute.texts, plain) + "]";
      default:
        return attribute.value.str();
    }
  }

  /// Names need not be unique until a file is written, so each bears its number.
  std::string nameOf(ValueId id) const {
    if (id == kAbsent) return "_";
    const std::string_view name = model_[id].name;
    return std::format("%{}{}", name.starts_with('%') ? "" : std::format("{}.", name), id);
  }
  std::string uses(const ValueIds& values) const {
    return listOf(values, [&](ValueId id) { return nameOf(id); });
  }
  std::string definitions(const ValueIds& values) const {
    return listOf(values, [&](ValueId id) {
      return id == kAbsent ? nameOf(id) : nameOf(id) + ": " + model_[id].fact.str();
    });
  }

  const Model& model_;
};

}  // namespace

std::string print(const Model& model) {
  Printer printer(model);
  printer.print(model.main(), "graph", "");
  return std::move(printer.text);
}

}  // namespace shapeprop::onnx_side
