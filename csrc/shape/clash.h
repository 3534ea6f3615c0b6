#pragma once

#include "csrc/expr/expr.h"

namespace shapeprop {

/// A contradiction between two sizes, which lets a walker tell where each came from.
struct Clash : Contradiction {
  Clash(const std::string& message, Expr first, Expr second)
      : Contradiction(message), first(first), second(second) {}

  Expr first;
  Expr second;
};

}  // namespace shapeprop
