#pragma once

#include <string>
#include <vector>

#include "csrc/shape/domain.h"
#include "csrc/shape/symbol_map.h"

/// Compiles TorchScript, analyses it, runs it at several sizes, and holds the facts of every value
/// against the runs. This header includes nothing of torch, so tests that use it compile quickly.
namespace shapeprop::testing {

struct Script {
  // NOLINTBEGIN(google-explicit-constructor)
  Script(const char* source) : source(source) {}
  Script(std::string source) : source(std::move(source)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Functions, of which `f` is tried; or the methods of a module, of which `forward` is. A module
  /// is saved and loaded first, and keeps its state from one run to the next.
  std::string source;
  /// The classes that the source may use, as a saved file spells them.
  std::string classes;
  /// The module's attributes: a name and the expression that makes its value.
  std::vector<std::pair<std::string, std::string>> attributes;
  std::vector<std::pair<std::string, Script>> submodules;
};

struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Trial {
  /// The fact of the result, or "fails" if the analysis finds that no input runs.
  std::string result;
  /// Joined by "; ".
  std::string constraints;
  std::vector<std::string> missingRules;

  /// Wrong facts, and sizes that were rejected though the model ran.
  std::vector<std::string> faults;
  /// Sizes that were accepted though the model failed, each with the error.
  std::vector<std::string> missedFailures;
  int succeeded = 0;
  int failed = 0;
  /// Runs that were cut short because a value grew large, or a loop did not end.
  int abandoned = 0;
  /// How many times a fact was held against a real value.
  int64_t checks = 0;
};

/// Runs at up to `runs` different sizes. They are small, and the same on every call.
Trial runTrial(const Script& script, const std::vector<std::string>& inputs,
               const Domain& domain = {}, int runs = 24);

/// The type that `propagateShapes` gives the result of each `op` node, such as "Float a 3 b". Each
/// `ShapeSymbol` is a letter, in the order that they first occur.
std::vector<std::string> propagatedTypes(const Script& script,
                                         const std::vector<std::string>& inputs,
                                         const std::string& op);

/// The map after `Analysis::publish`.
std::shared_ptr<SymbolMap> publishedMap(const Script& script,
                                        const std::vector<std::string>& inputs);

/// What the operator `shapeprop::infer` returns for a module.
std::string inferThroughDispatcher(const Script& script, const std::vector<std::string>& inputs);

}  // namespace shapeprop::testing
