#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "csrc/expr/expr.h"

namespace shapeprop {

/// What is said of the input sizes, beyond their names. The user promises the ranges and the
/// assumptions. The rest are defaults: stated shapes may rely on them, and rewrites may not.
struct Domain {
  std::map<std::string, Range> ranges;
  /// Python conditions: "H % 32 == 0".
  std::vector<std::string> assumptions;
  /// Take the place of the default range, for these sizes.
  std::map<std::string, Range> defaultRanges = {};
  /// Names that only label axes, as those of `dynamic_axes` do. They are never arithmetic.
  std::set<std::string> labels = {};
  /// Leaves the defaults out: a size may be 0 or huge, and each labelled axis is a symbol of its
  /// own. A range or an assumption on a label then holds for each of its axes.
  bool promisesOnly = false;
  /// Conditions that the model is known to demand, as an analysis over this domain prints them.
  std::vector<std::string> constraints = {};

  Domain promised() const {
    Domain copy = *this;
    copy.promisesOnly = true;
    return copy;
  }
};

/// Turns the dims of the inputs into expressions of the current `SymbolMap`.
class DimReader {
 public:
  explicit DimReader(const Domain& domain) : domain_(domain) {}

  /// Call for every dim before reading any: which names stand alone decides what is arithmetic.
  void notice(const std::string& text);

  /// A dim of a spec. It is arithmetic, unless it is words such as `batch-size` or `batch size`.
  Expr readSpec(const std::string& text);
  /// A quoted name. It is arithmetic only if every name in it also stands alone.
  Expr readQuoted(const std::string& text);
  /// The same for a `dim_param` of an ONNX file, which is only a label.
  Expr readDeclared(const std::string& text);
  /// The input symbol of this name: a size, an integer argument, or a bool argument.
  Expr size(const std::string& name);
  Expr integer(const std::string& name);
  Expr flag(const std::string& name);
  /// A new input symbol for a dim that has no name.
  Expr anonymous();

  /// Assumes the domain's conditions. Throws `UsageError` for one on an unknown name, and if no
  /// sizes meet them.
  void finish() const;
  /// Assumes a condition for each axis of the labels in it. Throws `UsageError`.
  void assumeOfEachAxis(const std::string& condition) const;

 private:
  Expr symbol(const std::string& name, const std::string& label, Range usual, Range possible);
  Expr labelled(const std::string& label);
  std::string unusedName(const std::string& label) const;
  std::optional<Expr> arithmetic(const std::string& text);

  const Domain& domain_;
  std::set<std::string> alone_;
  /// With `promisesOnly`. The first axis of each bears the label as its name.
  std::map<std::string, std::vector<Expr>> axesByLabel_;
  int anonymous_ = 0;
};

}  // namespace shapeprop
