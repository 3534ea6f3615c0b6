#pragma once

#include <string_view>

#include "csrc/expr/condition.h"

namespace shapeprop {

/// Limits on any text that is parsed: an expression, a condition or an input spec.
constexpr size_t kMaxTextLength = 1 << 16;
constexpr int kMaxNesting = 64;

/// Gives the symbol for a name, or throws `UsageError`.
using NameResolver = std::function<Expr(const std::string& name)>;

/// Reads Python integer arithmetic with `Min` and `Max`. It also takes sympy's spellings, which
/// other tools leave in ONNX files: `floor(H/2)`, `ceiling(H/2)`, `Mod(H, 2)`, `H**2`.
/// Throws `UsageError`.
Expr parseExpr(std::string_view text, const NameResolver& resolve);

/// Reads comparisons, which may be chained, joined by `and`, `or` and `not`.
Cond parseCond(std::string_view text, const NameResolver& resolve);

/// A resolver that accepts the symbols that `pool` already has.
NameResolver knownSymbols(const class Pool& pool);

/// Whether an expression may hold it as one name.
bool isName(std::string_view text);

/// `name` as a Python identifier: with `_` for each other character, and before a keyword.
std::string asIdentifier(std::string_view name);

/// Letters, digits, `_`, and every byte outside ASCII.
bool isNameCharacter(char character);

}  // namespace shapeprop
