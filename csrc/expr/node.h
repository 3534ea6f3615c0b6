#pragma once

#include <optional>
#include <string>
#include <vector>

#include "csrc/expr/polynomial.h"

namespace shapeprop {

class Pool;

/// `a % c` with a constant `c` is stored as `a - c*(a//c)`; `Mod` has a symbolic divisor.
enum class Op : uint8_t { Symbol, FloorDiv, Mod, Min, Max, Sum };

enum class SymbolKind : uint8_t {
  Input,     ///< A size or an integer that the caller passes in.
  Fresh,     ///< One number that could not be expressed, such as a size that depends on data.
  Wildcard,  ///< In the summary of a list: a number that may differ from element to element.
  Quotient,  ///< `q` in `base == modulus*q + residue`, while that congruence is assumed.
};

struct SymbolInfo {
  SymbolKind kind = SymbolKind::Fresh;
  /// The range that it was made with. Assumptions narrow `Assumed::range` instead.
  Range range;
  /// Another expression that it never exceeds.
  std::optional<Expr> limit;
  /// Printed when the symbol stands alone. Any text, such as "batch size".
  mutable std::string name;
  /// Printed inside arithmetic: `name`, made a Python identifier.
  mutable std::string identifier;

  const Node* base = nullptr;
  int64_t modulus = 1;
  int64_t residue = 0;
};

/// Says that `sum` lies in `range`.
struct Relation {
  const Node* sum = nullptr;
  Range range;
};

/// What the open scopes of the pool assume of one node.
struct Assumed {
  Range range;
  std::optional<Expr> rewrite;
  std::vector<Relation> relations;
  bool nonZero = false;
  /// For a quotient symbol: its congruence is in force.
  bool active = false;
};

/// One interned expression. Only the algebra and code that lowers expressions look inside.
struct Node {
  Op op = Op::Symbol;
  std::vector<Expr> operands;
  Polynomial sum;
  SymbolInfo symbol;

  Pool* pool = nullptr;
  size_t hash = 0;
  int size = 1;
  /// The number of the youngest symbol in it. A quotient is as old as its base.
  int newest = 0;
  bool onlyInputs = true;
  bool perIteration = false;
  bool symbolicDivisor = false;

  mutable Assumed assumed;
  // Caches, valid while the pool's epoch stays the same.
  mutable uint64_t simplifiedEpoch = 0;
  mutable uint64_t boundsEpoch = 0;
  mutable Expr simplified;
  mutable Range bounds;

  bool isExtremum() const { return op == Op::Min || op == Op::Max; }
  bool isDivisionByConstant() const { return op == Op::FloorDiv && operands[1].isConstant(); }
  bool isQuotient() const { return op == Op::Symbol && symbol.kind == SymbolKind::Quotient; }

  template <typename Visit>
  void forEachChild(const Visit& visit) const {
    for (const Expr operand : operands) {
      if (!operand.isConstant()) visit(*operand.node());
    }
    for (const Term& term : sum.terms) {
      for (const Node* factor : term.factors) visit(*factor);
    }
  }
};

/// Applies `node`'s operator, simplifying, to the images of its children.
Expr rebuild(const Node& node, const std::function<Expr(Expr)>& image);

Range boundsOf(const Polynomial& polynomial);
/// Bounds of the node in its present form, without simplifying it first.
Range boundsAsStated(const Node& node);

}  // namespace shapeprop
