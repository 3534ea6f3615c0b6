#pragma once

#include "csrc/shape/inputs.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {

struct MissingRule {
  /// The operator, and where it is first used.
  Site first;
  int count = 0;
};

struct ValueReport {
  std::string name;
  Site site;
  Fact fact;
};

/// An analysis as users see it, with nothing of the JIT in it.
struct Report {
  /// Raised when a reader of the old format would misread the new one.
  static constexpr int kFormat = 1;

  std::shared_ptr<SymbolMap> map;
  std::vector<BoundInput> inputs;
  /// Flattened, in order.
  Facts outputs;
  std::vector<MissingRule> missingRules;
  std::optional<std::vector<ValueReport>> values;

  /// The format is described in docs/specs.md.
  std::string json() const;
};

}  // namespace shapeprop
