#pragma once

#include <string>
#include <vector>

/// The names of a file's inputs and outputs. Each function throws `UsageError`.
namespace shapeprop {

using Names = std::vector<std::string>;

/// The outputs that the user picked: "output.1", or "0=logits" with a new name.
class Pick {
 public:
  explicit Pick(const Names& written);

  /// Each in full: "output.0".
  Names groups() const;
  /// A group's new name takes the place of its part of each member's name.
  std::string nameOf(const std::string& output) const;

 private:
  std::vector<std::pair<std::string, std::string>> newNames_;
};

/// The `given` names, and then the model's own. Those past its inputs are for `weights`.
Names nameInputs(Names given, const Names& own, const Names& weights);
/// The same for outputs. A name that export made up gives way to one that is `taken`.
Names nameOutputs(Names given, const Names& own, const Pick& pick, const Names& taken);

void refuseClashes(const Names& inputs, const Names& outputs, const Names& weights);

}  // namespace shapeprop
