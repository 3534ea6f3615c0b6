#pragma once

#include <map>

#include "csrc/shape/symbol_map.h"

/// What the constraints of a finished analysis say about the input sizes.
namespace shapeprop {

/// Values of input symbols, by name.
using Sizes = std::map<std::string, int64_t>;

struct Requirement {
  /// A Python condition.
  std::string condition;
  Site site;
  /// The input symbols that it leaves one value, or hardly more.
  std::vector<std::string> pins;

  /// What to tell a user of its pins.
  std::string warning() const;
};

/// The constraints in their simplest form. Within the domain, they accept just the same sizes.
std::vector<Requirement> requirementsOf(SymbolMap& map);

/// Whether the model runs at these sizes; empty if that is open. Sizes outside the domain are not
/// accepted. Throws `UsageError` for a name that is not an input symbol.
std::optional<bool> accepts(SymbolMap& map, const Sizes& sizes);

/// Sizes that break no constraint, each as near to its `wanted` value as the search finds.
std::optional<Sizes> sizesNear(SymbolMap& map, const Sizes& wanted);

Valuation valuationOf(const Sizes& sizes);
/// Also gives the symbols that stand for formulas.
Valuation valuationOf(const SymbolMap& map, const Sizes& sizes);

}  // namespace shapeprop
