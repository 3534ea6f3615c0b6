#pragma once

#include <span>
#include <string_view>

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop::aten {

/// As much of an operator's schema as a rule may ask about.
struct Signature {
  /// "aten::add", also for `add_` and `add.out`, unless `add_` has a rule of its own.
  std::string name;
  /// "Tensor", "dim_IntList", or empty.
  std::string overload;
  /// Without the `out=` arguments.
  std::vector<std::string> arguments;
};

/// An argument's position, or its name in the schema.
struct Argument {
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(int position) : position(static_cast<size_t>(position)) {}
  Argument(size_t position) : position(position) {}
  Argument(const char* name) : name(name) {}
  // NOLINTEND(google-explicit-constructor)

  size_t position = 0;
  std::string_view name;
};

/// One use of an operator, as a rule sees it. The typed accessors throw `Undecidable` when the
/// argument is not known that well, which leaves the results unknown.
class Call {
 public:
  Call(const Signature& signature, std::span<const Fact> arguments, size_t resultCount,
       std::optional<int64_t> unpackedLength = std::nullopt)
      : signature_(signature),
        arguments_(arguments),
        resultCount_(resultCount),
        unpackedLength_(unpackedLength) {}

  const std::string& name() const { return signature_.name; }
  const std::string& overload() const { return signature_.overload; }
  size_t size() const { return arguments_.size(); }
  size_t resultCount() const { return resultCount_; }
  /// The length that a list result must have, if the next thing that happens is its unpacking.
  std::optional<int64_t> unpackedLength() const { return unpackedLength_; }
  std::span<const Fact> arguments() const { return arguments_; }

  /// None if this overload has no such argument.
  const Fact& operator[](Argument argument) const;
  /// Whether this overload has the argument at all.
  bool takes(std::string_view name) const;
  /// Whether the argument is there and not None. Throws if it may be either.
  bool given(Argument argument) const;

  const TensorFact& tensor(Argument argument) const { return (*this)[argument].tensor(); }
  const Dims& dims(Argument argument) const { return tensor(argument).dims(); }
  Expr integer(Argument argument) const { return (*this)[argument].integer(); }
  std::optional<Expr> optionalInteger(Argument argument) const;
  /// An integer that must be a constant, such as an axis.
  int64_t constant(Argument argument) const;
  /// A bool that must be decided. False if it is None or absent.
  bool flag(Argument argument) const;
  const std::string& text(Argument argument) const { return (*this)[argument].text(); }
  /// An `int[]` whose length is known. An unknown element is a fresh symbol of any sign.
  Dims integers(Argument argument) const;
  /// An `int[]` or an `int` of constants.
  Axes axes(Argument argument) const;
  /// A `Tensor[]` whose length is known.
  std::vector<TensorFact> tensors(Argument argument) const;
  /// A `ScalarType?`: `fallback` if it is None or absent, and Unknown if it is not known.
  DType dtype(Argument argument, DType fallback) const;

 private:
  const Signature& signature_;
  std::span<const Fact> arguments_;
  size_t resultCount_;
  std::optional<int64_t> unpackedLength_;
};

/// Gives the result, or a tuple of them if the operator has several.
///
/// A rule states what the operator needs with `demand`, which throws `Contradiction` if that cannot
/// hold. A rule that leaves a need on sizes unstated calls `SymbolMap::markIncomplete`.
///
/// The pass derives from the schema which results alias which arguments, and the in-place and
/// `out=` forms, so a tensor rule never sets an identity.
using Rule = std::function<Fact(const Call&)>;

/// Space-separated names, and their rule. A name is "view", "quantized::add", or with an overload
/// "max.dim"; the namespace is `aten` unless given.
struct RuleEntry {
  std::string_view names;
  Rule rule;
};

/// TorchScript gives one name to unrelated operators, such as `add` of tensors and of lists.
enum class Operands : uint8_t { Tensors, Script };

/// Registers rules when it is constructed: each family has one at namespace scope.
struct Rules {
  Rules(Operands operands, std::initializer_list<RuleEntry> entries);
};

/// Adds a rule, or replaces the one of that name. Safe to call at any time, from any thread.
void registerRule(std::string_view names, const Rule& rule, Operands operands = Operands::Tensors);

/// The rule for this overload, else the one for the name, else an empty function.
Rule findRule(Operands operands, const std::string& name, const std::string& overload);

/// Every registered name, sorted.
std::vector<std::string> ruleNames(Operands operands);

}  // namespace shapeprop::aten
