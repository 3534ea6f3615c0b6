#include "csrc/expr/parser.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <span>
#include <variant>

#include "csrc/expr/excerpt.h"
#include "csrc/expr/pool.h"

namespace shapeprop {
namespace {

constexpr int64_t kMaxExponent = 16;
/// Joining conditions takes cubic time.
constexpr int kMaxComparisons = 256;

constexpr std::array kOwnKeywords{"and", "or", "not", "True", "False"};
/// Users may write these, but what we print must be Python, in which `Min` and `Max` are called.
constexpr std::array kReservedInPython{
    "Max",      "Min",      "None",   "as",     "assert", "async", "await",  "break",
    "class",    "continue", "def",    "del",    "elif",   "else",  "except", "finally",
    "for",      "from",     "global", "if",     "import", "in",    "is",     "lambda",
    "nonlocal", "pass",     "raise",  "return", "try",    "while", "with",   "yield"};

bool isAmong(std::span<const char* const> words, std::string_view word) {
  return std::ranges::any_of(words, [&](const char* each) { return word == each; });
}

bool isDigit(char character) { return character >= '0' && character <= '9'; }

/// `/` is only meaningful under `floor` or `ceiling`, or where it is exact.
struct Fraction {
  Expr top;
  Expr bottom = 1;
};

/// One grammar serves numbers and conditions, since a parenthesis may open either.
using Value = std::variant<Fraction, Cond>;

class Parser {
 public:
  Parser(std::string_view text, const NameResolver& resolve) : text_(text), resolve_(resolve) {}

  Expr wholeExpr() { return whole(&Parser::integer); }
  Cond wholeCond() { return whole(&Parser::truth); }

 private:
  template <typename Result>
  Result whole(Result (Parser::*convert)(const Value&) const) {
    if (text_.size() > kMaxTextLength) {
      throw UsageError("an expression is longer than " + std::to_string(kMaxTextLength) + " bytes");
    }
    try {
      const Value value = disjunction();
      skipSpace();
      if (at_ < text_.size()) fail("unexpected " + excerpt(text_.substr(at_)));
      return (this->*convert)(value);
    } catch (const Overflow& error) {
      fail(error.what());
    } catch (const Contradiction& error) {
      fail(error.what());
    }
  }

  [[noreturn]] void fail(const std::string& reason) const {
    throw UsageError("cannot read " + excerpt(text_) + ": " + reason);
  }

  void skipSpace() {
    while (at_ < text_.size() && std::isspace(static_cast<unsigned char>(text_[at_])) != 0) ++at_;
  }

  bool accept(std::string_view token) {
    skipSpace();
    const size_t end = at_ + token.size();
    if (!text_.substr(at_).starts_with(token)) return false;
    if (isNameCharacter(token.back()) && end < text_.size() && isNameCharacter(text_[end])) {
      return false;
    }
    at_ = end;
    return true;
  }

  Fraction fraction(const Value& value) const {
    if (const auto* number = std::get_if<Fraction>(&value)) return *number;
    fail("expected a number, not a condition");
  }

  Expr integer(const Value& value) const {
    const auto [top, bottom] = fraction(value);
    if (mod(top, bottom) != 0) fail("'/' may leave a fraction; write '//'");
    return floorDiv(top, bottom);
  }

  Cond truth(const Value& value) const {
    if (const auto* condition = std::get_if<Cond>(&value)) return *condition;
    fail("expected a comparison, such as 'H % 32 == 0'");
  }

  template <typename Parse>
  Value nested(const Parse& parse) {
    if (++depth_ > kMaxNesting)
      fail("it is nested more than " + std::to_string(kMaxNesting) + " deep");
    Value value = parse();
    --depth_;
    return value;
  }

  Value disjunction() {
    Value value = conjunction();
    while (accept("or")) value = truth(value) || truth(conjunction());
    return value;
  }

  Value conjunction() {
    Value value = negation();
    while (accept("and")) value = truth(value) && truth(negation());
    return value;
  }

  Value negation() {
    if (accept("not")) return !truth(nested([&] { return negation(); }));
    return comparison();
  }

  Value comparison() {
    using Compare = Cond (*)(Expr, Expr);
    static constexpr std::array<std::pair<std::string_view, Compare>, 7> kComparisons{
        {{"==", eq}, {"!=", ne}, {"<=", le}, {">=", ge}, {"<", lt}, {">", gt}, {"=", eq}}};
    Value left = sum();
    std::optional<Cond> chain;
    while (true) {
      const auto* found = std::ranges::find_if(
          kComparisons, [&](const auto& entry) { return accept(entry.first); });
      if (found == kComparisons.end()) return chain ? Value(*chain) : left;
      if (++comparisons_ > kMaxComparisons) {
        fail("it has over " + std::to_string(kMaxComparisons) + " comparisons");
      }
      const Value right = sum();
      chain = chain.value_or(Cond()) && found->second(integer(left), integer(right));
      left = right;
    }
  }

  Value sum() {
    Value value = product();
    while (true) {
      const bool adds = accept("+");
      if (!adds && !accept("-")) return value;
      const Fraction a = fraction(value);
      const Fraction b = fraction(product());
      value = Fraction{a.top * b.bottom + (adds ? 1 : -1) * b.top * a.bottom, a.bottom * b.bottom};
    }
  }

  Value product() {
    Value value = unary();
    while (true) {
      if (accept("//")) {
        const Expr dividend = integer(value);
        value = Fraction{floorDiv(dividend, integer(unary()))};
      } else if (accept("%")) {
        const Expr dividend = integer(value);
        value = Fraction{mod(dividend, integer(unary()))};
      } else if (const bool multiplies = accept("*"); multiplies || accept("/")) {
        const Fraction a = fraction(value);
        Fraction b = fraction(unary());
        if (!multiplies) std::swap(b.top, b.bottom);
        value = Fraction{a.top * b.top, a.bottom * b.bottom};
      } else {
        return value;
      }
    }
  }

  Value unary() {
    const bool negates = accept("-");
    if (negates || accept("+")) {
      const Fraction operand = fraction(nested([&] { return unary(); }));
      return Fraction{negates ? -operand.top : operand.top, operand.bottom};
    }
    Value base = primary();
    if (!accept("**")) return base;
    const auto exponent = integer(nested([&] { return unary(); })).constant();
    if (!exponent || *exponent < 0 || *exponent > kMaxExponent) {
      fail("an exponent must be a number from 0 to " + std::to_string(kMaxExponent));
    }
    Expr power = 1;
    for (int64_t i = 0; i < *exponent; ++i) power = power * integer(base);
    return Fraction{power};
  }

  Value primary() {
    if (accept("(")) {
      Value value = nested([&] { return disjunction(); });
      if (!accept(")")) fail("expected ')'");
      return value;
    }
    const size_t start = at_;
    while (at_ < text_.size() && isNameCharacter(text_[at_])) ++at_;
    const std::string word(text_.substr(start, at_ - start));
    if (word.empty()) fail("expected a number or a name at character " + std::to_string(at_ + 1));
    if (isDigit(word.front())) {
      int64_t number = 0;
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
      if (error == std::errc::result_out_of_range) throw Overflow();
      if (end != word.data() + word.size()) fail("'" + word + "' is neither a number nor a name");
      return Fraction{number};
    }
    if (word == "True" || word == "False") return Cond(word == "True");
    if (!isName(word)) fail("expected a number or a name, not '" + word + "'");
    return Fraction{accept("(") ? call(word) : resolve_(word)};
  }

  Expr call(std::string name) {
    std::vector<Value> arguments{nested([&] { return sum(); })};
    while (accept(",")) arguments.push_back(nested([&] { return sum(); }));
    if (!accept(")")) fail("expected ')'");
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    const auto [top, bottom] = fraction(arguments.front());
    if (arguments.size() == 1 && name == "floor") return floorDiv(top, bottom);
    if (arguments.size() == 1 && (name == "ceil" || name == "ceiling")) return ceilDiv(top, bottom);
    Expr result = integer(arguments.front());
    if (arguments.size() == 2 && name == "floordiv") return floorDiv(result, integer(arguments[1]));
    if (arguments.size() == 2 && (name == "mod" || name == "pythonmod")) {
      return mod(result, integer(arguments[1]));
    }
    if (name != "min" && name != "max") fail("there is no function '" + name + "'; use Min or Max");
    for (const Value& argument : arguments) {
      result = name == "min" ? min(result, integer(argument)) : max(result, integer(argument));
    }
    return result;
  }

  std::string_view text_;
  const NameResolver& resolve_;
  size_t at_ = 0;
  int depth_ = 0;
  int comparisons_ = 0;
};

}  // namespace

Expr parseExpr(std::string_view text, const NameResolver& resolve) {
  return Parser(text, resolve).wholeExpr();
}

Cond parseCond(std::string_view text, const NameResolver& resolve) {
  return Parser(text, resolve).wholeCond();
}

NameResolver knownSymbols(const Pool& pool) {
  return [&pool](const std::string& name) {
    if (const auto symbol = pool.find(name)) return *symbol;
    std::string known;
    for (const Expr input : pool.inputs()) {
      known += (known.empty() ? "; the inputs have " : ", ") + input.node()->symbol.identifier;
    }
    throw UsageError("there is no symbol '" + name + "'" + known);
  };
}

bool isNameCharacter(char character) {
  const auto byte = static_cast<unsigned char>(character);
  return byte >= 0x80 || std::isalnum(byte) != 0 || character == '_';
}

bool isName(std::string_view text) {
  return !text.empty() && !isDigit(text.front()) && std::ranges::all_of(text, isNameCharacter) &&
         !isAmong(kOwnKeywords, text);
}

std::string asIdentifier(std::string_view name) {
  std::string identifier(name);
  std::ranges::replace_if(identifier, std::not_fn(isNameCharacter), '_');
  if (!isName(identifier) || isAmong(kReservedInPython, identifier)) {
    identifier.insert(identifier.begin(), '_');
  }
  return identifier;
}

}  // namespace shapeprop
