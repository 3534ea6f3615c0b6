#include "csrc/shape/domain.h"

#include <algorithm>
#include <cctype>

#include "csrc/expr/excerpt.h"
#include "csrc/expr/parser.h"
#include "csrc/shape/satisfiability.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

/// No machine holds a tensor with a longer dim.
constexpr Range kPossibleSizes{0, int64_t{1} << 44};
/// Offsets and counts start at 0, unlike sizes.
constexpr Range kUsualIntegers{0, Pool::kDefaultRange.hi};
constexpr Range kPossibleIntegers{-(int64_t{1} << 62), int64_t{1} << 62};

bool isIdentifier(const std::string& text) { return isName(text); }

/// The parts of `batch-size` or `batch size`; nothing for `T-1` or `N - M`.
std::vector<std::string> wordsOf(const std::string& text) {
  std::vector<std::string> words(1);
  for (const char character : text) {
    if (character == '-' || character == ' ' || character == '.') {
      words.emplace_back();
    } else {
      words.back() += character;
    }
  }
  return std::ranges::all_of(words, isIdentifier) ? words : std::vector<std::string>();
}

Expr checkedSize(Expr dim, const std::string& text) {
  if (!dim.dependsOnlyOnInputs()) throw UsageError("the dim " + excerpt(text) + " is too large");
  const Cond valid = ge(dim, 0);
  if (valid.isFalse() || (dim.isSymbol() && !valid.isTrue())) {
    throw UsageError("the dim " + excerpt(text) + " would be negative");
  }
  SymbolMap::instance().assume(valid);
  return dim;
}

Cond parseOnInputs(const std::string& text, const NameResolver& resolve) {
  const Cond condition = parseCond(text, resolve);
  if (!condition.allExprs(&Expr::dependsOnlyOnInputs)) throw UsageError("it is too large");
  return condition;
}

}  // namespace

void DimReader::notice(const std::string& text) {
  if (!isIdentifier(text)) return;
  alone_.insert(text);
  currentPool().reserveName(text);
}

Expr DimReader::symbol(const std::string& name, const std::string& label, Range usual,
                       Range possible) {
  if (const auto given = domain_.defaultRanges.find(label); given != domain_.defaultRanges.end()) {
    usual = given->second;
  }
  if (const auto given = domain_.ranges.find(label); given != domain_.ranges.end()) {
    usual = possible = given->second;
  }
  if (usual.isEmpty()) throw UsageError("the range of '" + label + "' is empty");
  if (!domain_.promisesOnly) return currentPool().input(name, usual);
  const size_t count = currentPool().inputs().size();
  const Expr input = currentPool().input(name, possible.hull(usual));
  if (currentPool().inputs().size() > count) {
    SymbolMap::instance().droppedDefaults().ranges.emplace_back(input, usual);
  }
  return input;
}

Expr DimReader::size(const std::string& name) {
  return symbol(name, name, Pool::kDefaultRange, kPossibleSizes);
}

Expr DimReader::integer(const std::string& name) {
  return symbol(name, name, kUsualIntegers, kPossibleIntegers);
}

Expr DimReader::flag(const std::string& name) { return symbol(name, name, {0, 1}, {0, 1}); }

Expr DimReader::anonymous() {
  while (true) {
    const std::string name = "S" + std::to_string(anonymous_++);
    if (!alone_.contains(name) && !currentPool().find(name)) return size(name);
  }
}

std::string DimReader::unusedName(const std::string& label) const {
  const auto axes = axesByLabel_.find(label);
  for (size_t count = axes == axesByLabel_.end() ? 1 : axes->second.size() + 1;; ++count) {
    const std::string name = asIdentifier(label) + "_" + std::to_string(count);
    if (!alone_.contains(name) && !currentPool().find(name)) return name;
  }
}

Expr DimReader::labelled(const std::string& label) {
  if (!domain_.promisesOnly) return checkedSize(size(label), label);
  std::vector<Expr>& axes = axesByLabel_[label];
  const Expr axis =
      symbol(axes.empty() ? label : unusedName(label), label, Pool::kDefaultRange, kPossibleSizes);
  if (!axes.empty()) SymbolMap::instance().droppedDefaults().labels.push_back({axis, axes[0]});
  axes.push_back(axis);
  return checkedSize(axis, label);
}

std::optional<Expr> DimReader::arithmetic(const std::string& text) {
  // A name that has a range is a symbol, whatever it looks like.
  if (isIdentifier(text) || domain_.ranges.contains(text) || domain_.defaultRanges.contains(text)) {
    return std::nullopt;
  }
  try {
    bool named = false;
    const Expr dim = parseExpr(text, [&](const std::string& name) {
      if (!alone_.contains(name)) throw UsageError("not a symbol");
      named = true;
      return size(name);
    });
    if (named && dim.dependsOnlyOnInputs() && !ge(dim, 0).isFalse()) return dim;
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): it is one name, then.
  }
  return std::nullopt;
}

Expr DimReader::readSpec(const std::string& text) {
  if (text == "?" || text == "-1" || text == "None" || text == "*") return anonymous();
  if (!wordsOf(text).empty()) return readQuoted(text);
  return checkedSize(parseExpr(text, [&](const std::string& name) { return size(name); }), text);
}

Expr DimReader::readQuoted(const std::string& text) {
  if (text.empty() || text == "?") return anonymous();
  if (domain_.labels.contains(text)) return labelled(text);
  const auto dim = arithmetic(text);
  return checkedSize(dim ? *dim : size(text), text);
}

Expr DimReader::readDeclared(const std::string& text) {
  const auto meaning = arithmetic(text);
  if (!meaning) return labelled(text);
  if (!domain_.promisesOnly) return checkedSize(*meaning, text);
  const Expr axis = currentPool().input(unusedName(text), kPossibleSizes);
  SymbolMap::instance().droppedDefaults().labels.push_back({axis, *meaning});
  return axis;
}

void DimReader::assumeOfEachAxis(const std::string& condition) const {
  const NameResolver known = knownSymbols(currentPool());
  std::set<std::string> mentioned;
  SymbolMap::instance().assume(parseOnInputs(condition, [&](const std::string& name) {
    mentioned.insert(known(name).node()->symbol.name);
    return known(name);
  }));
  for (const auto& [label, axes] : axesByLabel_) {
    for (size_t i = 1; i < axes.size() && mentioned.contains(label); ++i) {
      SymbolMap::instance().assume(parseOnInputs(condition, [&](const std::string& name) {
        return known(name) == axes[0] ? axes[i] : known(name);
      }));
    }
  }
}

void DimReader::finish() const {
  const NameResolver known = knownSymbols(currentPool());
  for (const auto& [name, range] : domain_.ranges) known(name);
  for (const std::string& text : domain_.assumptions) {
    const auto explained = [&](const std::exception& error) {
      return UsageError("in the assumption " + excerpt(text) + ": " + error.what());
    };
    try {
      assumeOfEachAxis(text);
    } catch (const UsageError& error) {
      throw explained(error);
    } catch (const Overflow& error) {
      throw explained(error);
    } catch (const Contradiction& error) {
      throw explained(error);
    }
  }
  if (!domain_.assumptions.empty()) refuseUnsatisfiable(SymbolMap::instance());
  for (const std::string& text : domain_.constraints) {
    SymbolMap::instance().assume(parseCond(text, known));
  }
}

}  // namespace shapeprop
