#pragma once

#include <map>
#include <unordered_map>

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// A value whose shape is not proved to be that of the TorchScript value that it stands for.
struct Doubt {
  std::string value;
  Dims expected;
  Dims found;
  /// The conditions under which the value is computed.
  std::vector<Cond> path;
};

/// Brings what the TorchScript analysis proved into the walk of the converted graph.
class Seeds {
 public:
  /// The symbols that exist now are TorchScript's.
  /// The facts in `sharper` take the place of the `SymbolMap`'s.
  explicit Seeds(std::unordered_map<std::string, Fact> sharper = {});

  /// `own`, completed by the current `SymbolMap`'s fact for `name`.
  Fact refine(ValueId id, const std::string& name, const Fact& own, const std::vector<Cond>& path);
  /// `own`, completed by `seed`. Where the two may be at odds it stays as it is, and `doubt` is
  /// set.
  Fact combine(const Fact& own, const Fact& seed, std::optional<Doubt>& doubt) const;

  /// Drops the doubts about the values from `first` up to `end`.
  void forget(ValueId first, ValueId end);
  const std::map<ValueId, Doubt>& doubts() const { return doubts_; }

 private:
  Expr better(Expr own, Expr seed) const;

  std::unordered_map<std::string, Fact> sharper_;
  int mark_;
  std::map<ValueId, Doubt> doubts_;
};

}  // namespace shapeprop::onnx_side
