#include "csrc/shape/domain.h"

#include <algorithm>
#include <cctype>

#include "csrc/expr/excerpt.h"
#include "csrc/expr/parser.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

Pool& pool() { return SymbolMap::instance().pool(); }

bool isIdentifier(const std::string& text) { return asIdentifier(text) == text; }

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

}  // namespace

void DimReader::notice(const std::string& text) {
  if (!isIdentifier(text)) return;
  alone_.insert(text);
  pool().reserveName(text);
}

Expr DimReader::symbol(const std::string& name, Range range) {
  if (const auto given = domain_.ranges.find(name); given != domain_.ranges.end()) {
    range = given->second;
  }
  if (range.isEmpty()) throw UsageError("the range of '" + name + "' is empty");
  return pool().input(name, range);
}

Expr DimReader::anonymous() {
  while (true) {
    const std::string name = "S" + std::to_string(anonymous_++);
    if (!alone_.contains(name) && !pool().find(name)) return symbol(name, Pool::kDefaultRange);
  }
}

Expr DimReader::checkedSize(Expr dim, const std::string& text) const {
  if (!dim.dependsOnlyOnInputs()) throw UsageError("the dim " + excerpt(text) + " is too large");
  const Cond valid = ge(dim, 0);
  if (valid.isFalse() || (dim.isSymbol() && !valid.isTrue())) {
    throw UsageError("the dim " + excerpt(text) + " would be negative");
  }
  SymbolMap::instance().assume(valid);
  return dim;
}

Expr DimReader::readSpec(const std::string& text) {
  if (text == "?" || text == "-1" || text == "None" || text == "*") return anonymous();
  const auto resolve = [&](const std::string& name) { return symbol(name, Pool::kDefaultRange); };
  if (!wordsOf(text).empty()) return readForeign(text);
  return checkedSize(parseExpr(text, resolve), text);
}

Expr DimReader::readForeign(const std::string& text) {
  if (text.empty() || text == "?") return anonymous();
  if (!isIdentifier(text)) {
    try {
      bool named = false;
      const Expr dim = parseExpr(text, [&](const std::string& name) {
        if (!alone_.contains(name)) throw UsageError("not a symbol");
        named = true;
        return symbol(name, Pool::kDefaultRange);
      });
      if (named) return checkedSize(dim, text);
    } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): it is one name, then.
    }
  }
  return checkedSize(symbol(text, Pool::kDefaultRange), text);
}

void DimReader::finish() const {
  const NameResolver known = knownSymbols(pool());
  for (const auto& [name, range] : domain_.ranges) known(name);
  for (const std::string& text : domain_.assumptions) {
    const auto explained = [&](const std::exception& error) {
      return UsageError("in the assumption " + excerpt(text) + ": " + error.what());
    };
    try {
      const Cond condition = parseCond(text, known);
      if (!condition.allExprs(&Expr::dependsOnlyOnInputs)) throw UsageError("it is too large");
      SymbolMap::instance().assume(condition);
    } catch (const UsageError& error) {
      throw explained(error);
    } catch (const Overflow& error) {
      throw explained(error);
    } catch (const Contradiction& error) {
      throw explained(error);
    }
  }
}

}  // namespace shapeprop
