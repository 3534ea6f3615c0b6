#include <map>
#include <mutex>
#include <ranges>

#include "passes/rules/call.h"

namespace shapeprop::aten {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<Operands, std::map<std::string, Rule>> rules;
};

Registry& registry() {
  // Never destroyed: a rule may hold a Python object, which must not be released at exit.
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

Rules::Rules(Operands operands, std::initializer_list<RuleEntry> entries) {
  for (const RuleEntry& entry : entries) registerRule(entry.names, entry.rule, operands);
}

void registerRule(std::string_view names, const Rule& rule, Operands operands) {
  const std::scoped_lock lock(registry().mutex);
  for (const auto word : std::views::split(names, ' ')) {
    const std::string name(word.begin(), word.end());
    if (name.empty()) continue;
    registry().rules[operands][name.find("::") == std::string::npos ? "aten::" + name : name] =
        rule;
  }
}

Rule findRule(Operands operands, const std::string& name, const std::string& overload) {
  const std::scoped_lock lock(registry().mutex);
  const auto& rules = registry().rules[operands];
  auto found = rules.find(name + "." + overload);
  if (found == rules.end()) found = rules.find(name);
  return found == rules.end() ? Rule() : found->second;
}

std::vector<std::string> ruleNames(Operands operands) {
  const std::scoped_lock lock(registry().mutex);
  const auto names = std::views::keys(registry().rules[operands]);
  return {names.begin(), names.end()};
}

}  // namespace shapeprop::aten
