#include "export/driver/port_names.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "csrc/expr/errors.h"

namespace shapeprop {
namespace {

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(" \t") + 1 - first));
}

bool isWithin(const std::string& name, const std::string& group) {
  return (name + ".").starts_with(group + ".");
}

void checkGiven(const Names& given, size_t ports, size_t spare, std::string_view what) {
  if (given.size() > ports + spare) {
    throw UsageError(
        std::format("{0} {1} names are given for {2} {1}s", given.size(), what, ports));
  }
  for (const std::string& name : given) {
    if (name.find_first_not_of("0123456789") == std::string::npos) {
      throw UsageError(
          std::format("'{}' cannot name an {}: it must be text, and not a number", name, what));
    }
  }
}

}  // namespace

Pick::Pick(const Names& written) {
  for (const std::string_view word : written) {
    const size_t split = std::min(word.find('='), word.size());
    std::string group = trimmed(word.substr(0, split));
    // "0" and "logits" are short for "output.0" and "output.logits".
    if (!isWithin(group, "output")) group.insert(0, "output.");
    for (const std::string& other : groups()) {
      if (isWithin(group, other) || isWithin(other, group)) {
        throw UsageError(std::format("'{}' and '{}' pick the same output", other, group));
      }
    }
    const std::string name = trimmed(word.substr(std::min(split + 1, word.size())));
    newNames_.emplace_back(group, name.empty() ? group : name);
  }
}

Names Pick::groups() const {
  const auto keys = std::views::keys(newNames_);
  return {keys.begin(), keys.end()};
}

std::string Pick::nameOf(const std::string& output) const {
  for (const auto& [group, name] : newNames_) {
    if (isWithin(output, group)) return name + output.substr(group.size());
  }
  return output;
}

Names nameInputs(Names given, const Names& own, const Names& weights) {
  checkGiven(given, own.size(), weights.size(), "input");
  while (given.size() < own.size()) given.push_back(own[given.size()]);
  return given;
}

Names nameOutputs(Names given, const Names& own, const Pick& pick, const Names& taken) {
  checkGiven(given, own.size(), 0, "output");
  while (given.size() < own.size()) {
    const std::string& madeUp = own[given.size()];
    std::string name = pick.nameOf(madeUp);
    if (name == madeUp) {
      while (std::ranges::count(taken, name) > 0) name += '_';
    }
    given.push_back(std::move(name));
  }
  return given;
}

void refuseClashes(const Names& inputs, const Names& outputs, const Names& weights) {
  std::set<std::string_view> seen;
  const auto refuse = [](const std::string& name) {
    throw UsageError("two inputs, outputs or weights would be named '" + name + "'");
  };
  for (const Names* names : {&inputs, &outputs}) {
    for (const std::string& name : *names) {
      if (!seen.insert(name).second) refuse(name);
    }
  }
  for (const std::string& name : weights) {
    if (std::ranges::count(outputs, name) > 0) refuse(name);
  }
}

}  // namespace shapeprop
