#pragma once

#include "csrc/shape/domain.h"
#include "csrc/shape/fact.h"
#include "passes/jit.h"

namespace shapeprop {

/// What the values of one piece of state have in common: their nesting, dtypes and ranks, and a
/// range for each size. Widening reaches a fixed point in a few steps.
class StateForm {
 public:
  static constexpr std::string_view kSizePrefix = "state_";

  /// The form that has just the sizes of `first`.
  explicit StateForm(c10::IValue first);
  /// A form that `fact` fits, whose first value is made of zeros. Empty if there is none.
  static std::optional<StateForm> of(const Fact& fact, const c10::TypePtr& type);

  const c10::IValue& first() const { return first_; }

  /// Whether `fact` differs from this form in its sizes at most.
  bool fits(const Fact& fact) const;
  /// Makes room for the sizes of a fact that fits. Returns whether any was needed.
  bool widen(const Fact& fact);

  /// An input spec. Its symbols are named after `path`, and entered in `domain`.
  std::string spec(const std::string& path, Domain& domain) const;

 private:
  c10::IValue first_;
  /// Of each dim of a tensor, or of an int itself.
  std::vector<Range> sizes_;
  std::vector<StateForm> members_;
};

}  // namespace shapeprop
