#pragma once

#include "csrc/shape/symbol_map.h"

namespace shapeprop {

/// Assumes, while it lives, the defaults that the current `SymbolMap` left out.
class AssumedDefaults {
 public:
  explicit AssumedDefaults(bool ranges = true, bool labels = true);

  /// False if no sizes meet them.
  bool arePossible() const { return possible_; }

 private:
  SymbolMap::Scope scope_;
  bool possible_ = true;
};

/// A dim of an input as the user named it: by its label, not by the symbol of its own axis.
Expr byLabel(Expr dim);

}  // namespace shapeprop
