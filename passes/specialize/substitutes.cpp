#include "passes/specialize/substitutes.h"

#include <ranges>

namespace shapeprop {

Substitutes::Substitutes(const char* source, std::initializer_list<Entry> entries)
    : templates_(source) {
  for (const Entry& entry : entries) {
    for (const auto name : std::views::split(entry.operators, ' ')) {
      entries_.emplace(std::string(name.begin(), name.end()), entry);
    }
  }
}

Values Substitutes::operator()(const Rewrite& rewrite) {
  if (!rewrite.node->kind().is_aten()) return {};
  const std::string name = rewrite.node->kind().toUnqualString();
  const std::string& overload = rewrite.call.overload();
  const auto found = entries_.find(overload.empty() ? name : name + "." + overload);
  if (found == entries_.end()) return {};
  const Entry& entry = found->second;
  if (entry.applies != nullptr && !entry.applies(rewrite.call)) return {};
  return templates_.insert(rewrite.graph(), entry.function != nullptr ? entry.function : name,
                           rewrite.node->inputs());
}

}  // namespace shapeprop
