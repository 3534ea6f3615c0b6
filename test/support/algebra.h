#pragma once

#include <gtest/gtest.h>

#include "csrc/expr/parser.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop::testing {

/// Lets a test read as algebra. Capitals are sizes, from 1; `p` and `q` may be 0; other small
/// letters may be negative.
class AlgebraTest : public ::testing::Test {
 protected:
  static Pool& pool() { return SymbolMap::instance().pool(); }

  static Expr symbol(const std::string& name) {
    if (name[0] < 'a') return pool().input(name);
    return pool().input(name, {name == "p" || name == "q" ? 0 : -1000, 1000});
  }

  static Expr expr(const std::string& text) { return parseExpr(text, symbol); }
  static Cond cond(const std::string& text) { return parseCond(text, symbol); }
  static std::string simplify(const std::string& text) { return expr(text).str(); }
  static void assume(const std::string& text) { ASSERT_TRUE(pool().assume(cond(text))); }

  static Dims dims(const std::vector<std::string>& texts) {
    Dims result;
    for (const std::string& text : texts) result.push_back(expr(text));
    return result;
  }

 private:
  SymbolMap::Guard guard_;
};

}  // namespace shapeprop::testing
