#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "csrc/expr/expr.h"

namespace shapeprop {

/// What the user says of the input sizes, beyond their names.
struct Domain {
  std::map<std::string, Range> ranges;
  /// Python conditions: "H % 32 == 0".
  std::vector<std::string> assumptions;
};

/// Turns the dims of the inputs into expressions of the current `SymbolMap`.
class DimReader {
 public:
  explicit DimReader(const Domain& domain) : domain_(domain) {}

  /// Call for every dim before reading any: which names stand alone decides what is arithmetic.
  void notice(const std::string& text);

  /// A dim of a spec. It is arithmetic, unless it is words such as `batch-size` or `batch size`.
  Expr readSpec(const std::string& text);
  /// A name from `dynamic_axes` or an ONNX file. It is arithmetic only if every name in it also
  /// stands alone.
  Expr readForeign(const std::string& text);
  /// The input symbol of this name, with the user's range or else `range`.
  Expr symbol(const std::string& name, Range range);
  /// A new input symbol for a dim that has no name.
  Expr anonymous();

  /// Assumes the domain's conditions. Throws `UsageError` for one on an unknown name.
  void finish() const;

 private:
  Expr checkedSize(Expr dim, const std::string& text) const;

  const Domain& domain_;
  std::set<std::string> alone_;
  int anonymous_ = 0;
};

}  // namespace shapeprop
