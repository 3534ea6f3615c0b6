#pragma once

#include "csrc/shape/domain.h"
#include "csrc/shape/fact.h"

namespace shapeprop {

/// As much of a TorchScript type as reading a spec needs.
struct TypeSketch {
  /// `Unknown` takes any spec.
  Fact::Kind kind = Fact::Kind::Unknown;
  /// The element of a list or an optional, the members of a tuple, or a dict's key and value.
  std::vector<TypeSketch> parts;
};

struct Parameter {
  std::string name;
  TypeSketch type;
  std::optional<Fact> defaultValue;
};

struct BoundInput {
  std::string name;
  Fact fact;
  /// False if it took its default.
  bool given = true;
};

/// Binds specs to parameters, in order or by name, and assumes `domain` in the current
/// `SymbolMap`. Returns one input for each parameter. Throws `UsageError`.
std::vector<BoundInput> bindInputs(const std::vector<Parameter>& parameters,
                                   const std::vector<std::string>& specs, const Domain& domain);

}  // namespace shapeprop
