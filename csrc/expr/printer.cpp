// Prints expressions and conditions as Python. The stored form is the one that is easiest to
// reason about; this file restores `%`, factored products and the bases of quotient symbols.

#include <algorithm>
#include <numeric>
#include <ostream>

#include "csrc/expr/pool.h"

namespace shapeprop {
namespace {

enum class Binding : uint8_t { Sum, Division, Product, Atom };

struct Text {
  std::string text;
  Binding binding = Binding::Atom;

  std::string within(Binding needed) const { return binding < needed ? "(" + text + ")" : text; }
};

struct Summand {
  int64_t coefficient;
  std::vector<Text> factors;
};

struct Layout {
  std::vector<Summand> summands;
  int64_t constant = 0;
};

Text print(const Polynomial& sum);

Text print(Expr expr) { return print(Polynomial::of(expr)); }

Text number(int64_t value) {
  return {std::to_string(value), value < 0 ? Binding::Sum : Binding::Atom};
}

Text division(const Text& a, const char* sign, const Text& b) {
  return {a.within(Binding::Atom) + sign + b.within(Binding::Atom), Binding::Division};
}

/// `root == modulus*quotient + residue`
struct Lineage {
  const Node* root;
  int64_t modulus = 1;
  int64_t residue = 0;
};

Lineage lineageOf(const Node& symbol) {
  if (!symbol.isQuotient()) return {&symbol};
  const Lineage base = lineageOf(*symbol.symbol.base);
  return {base.root, checked::mul(base.modulus, symbol.symbol.modulus),
          checked::add(base.residue, checked::mul(base.modulus, symbol.symbol.residue))};
}

Text printSymbol(const Node& root, int64_t divisor) {
  root.pool->ensureNamed(root);
  const Text name{root.symbol.identifier};
  return divisor == 1 ? name : division(name, "//", number(divisor));
}

Text printAtom(const Node& atom) {
  if (atom.op == Op::Symbol) {
    const Lineage lineage = lineageOf(atom);
    return printSymbol(*lineage.root, lineage.modulus);
  }
  if (!atom.isExtremum()) {
    const Text dividend = print(atom.operands[0]);
    return division(dividend, atom.op == Op::Mod ? " % " : "//", print(atom.operands[1]));
  }
  std::string text = atom.op == Op::Min ? "Min(" : "Max(";
  for (const Expr operand : atom.operands) text += print(operand).text + ", ";
  text.replace(text.size() - 2, 2, ")");
  return {text};
}

/// Moves each `a - c*(a//c)` out of `sum` and into the layout, as `a % c`.
void extractRemainders(Polynomial& sum, Layout& layout) {
  for (const Term& term : std::vector(sum.terms)) {
    const Node* atom = term.linearAtom();
    if (atom == nullptr || !atom->isDivisionByConstant()) continue;
    const int64_t divisor = atom->operands[1].value();
    const int64_t coefficient = sum.coefficientOf(term.factors);
    if (coefficient == 0 || coefficient % divisor != 0) continue;
    const Polynomial dividend = Polynomial::of(atom->operands[0]);
    const Polynomial rest =
        sum.without({coefficient, term.factors}).plus(dividend, coefficient / divisor);
    if (rest.terms.size() + 1 >= sum.terms.size()) continue;
    layout.summands.push_back(
        {-(coefficient / divisor), {division(print(dividend), " % ", number(divisor))}});
    sum = rest;
  }
}

Summand summandOf(const Term& term, int64_t& constant) {
  Summand summand{term.coefficient, {}};
  for (const Node* factor : term.factors) {
    if (!factor->isQuotient()) {
      summand.factors.push_back(printAtom(*factor));
      continue;
    }
    // With H == 32*q: 32*q is H, and 2*q is H//16.
    const Lineage lineage = lineageOf(*factor);
    int64_t shared = std::gcd(checked::abs(summand.coefficient), lineage.modulus);
    if (lineage.residue != 0) {
      if (shared != lineage.modulus || term.factors.size() > 1) shared = 1;
      if (shared != 1) {
        constant =
            checked::add(constant, checked::mul(-(summand.coefficient / shared), lineage.residue));
      }
    }
    summand.coefficient /= shared;
    summand.factors.push_back(printSymbol(*lineage.root, lineage.modulus / shared));
  }
  return summand;
}

Layout layoutOf(Polynomial sum) {
  Layout remainders;
  extractRemainders(sum, remainders);
  Layout layout{{}, sum.constant};
  for (const Term& term : sum.terms) layout.summands.push_back(summandOf(term, layout.constant));
  // A sum of plain names reads `P + T`, whichever input names its symbol first.
  const auto isName = [](const Term& term) {
    return term.linearAtom() != nullptr && Expr::of(term.linearAtom()).isSymbol() &&
           Expr::of(term.linearAtom()).dependsOnlyOnInputs();
  };
  if (std::ranges::all_of(sum.terms, isName)) {
    std::ranges::stable_sort(layout.summands, {},
                             [](const Summand& summand) { return summand.factors.front().text; });
  }
  layout.summands.insert(layout.summands.end(), remainders.summands.begin(),
                         remainders.summands.end());
  return layout;
}

Text product(int64_t coefficient, const std::vector<Text>& factors) {
  if (coefficient == 1 && factors.size() == 1) return factors.front();
  std::string text = coefficient == 1 ? "" : std::to_string(coefficient) + "*";
  for (const Text& factor : factors) text += factor.within(Binding::Product) + "*";
  text.pop_back();
  return {text, coefficient < 0 ? Binding::Sum : Binding::Product};
}

Text render(Layout layout) {
  if (layout.summands.empty()) return number(layout.constant);
  std::ranges::stable_partition(layout.summands,
                                [](const Summand& summand) { return summand.coefficient > 0; });
  const Summand& first = layout.summands.front();
  if (layout.summands.size() == 1 && layout.constant == 0 && first.coefficient > 0) {
    return product(first.coefficient, first.factors);
  }
  std::string text;
  if (first.coefficient < 0 && layout.constant > 0) {
    text = std::to_string(std::exchange(layout.constant, 0));
  }
  for (const Summand& summand : layout.summands) {
    const Text magnitude = product(checked::abs(summand.coefficient), summand.factors);
    if (!text.empty()) {
      text += (summand.coefficient < 0 ? " - " : " + ") + magnitude.within(Binding::Division);
    } else {
      text = summand.coefficient < 0 ? "-" + magnitude.within(Binding::Product) : magnitude.text;
    }
  }
  if (layout.constant < 0) text += " - " + std::to_string(layout.constant).substr(1);
  if (layout.constant > 0) text += " + " + std::to_string(layout.constant);
  return {text, Binding::Sum};
}

/// `H*W - H - W + 1` -> `(H - 1)*(W - 1)`
std::optional<Text> printFactored(const Polynomial& sum) {
  const bool isSum = sum.terms.size() + (sum.constant != 0 ? 1 : 0) > 1;
  if (!isSum || sum.terms.front().factors.size() < 2 || sum.terms.front().coefficient < 0) {
    return std::nullopt;
  }
  for (const Node* atom : sum.terms.front().factors) {
    const auto [slope, offset] = sum.divide(Polynomial::of(Expr::of(atom)));
    const auto [shift, rest] = offset.divide(slope);
    if (rest.isZero() && shift.terms.empty()) {
      const Text first = print(Polynomial::of(Expr::of(atom)).plus(shift));
      return product(1, {first, print(slope)});
    }
  }
  return std::nullopt;
}

Text print(const Polynomial& sum) {
  // `(H + 1)//2 - 1` -> `(H - 1)//2`
  if (sum.terms.size() == 1 && sum.constant < 0 && sum.terms.front().coefficient == 1) {
    const Node* atom = sum.terms.front().linearAtom();
    if (atom != nullptr && atom->isDivisionByConstant()) {
      const int64_t divisor = atom->operands[1].value();
      const Polynomial dividend =
          Polynomial::of(atom->operands[0]).plus(Polynomial::of(sum.constant), divisor);
      return division(print(dividend), "//", number(divisor));
    }
  }
  if (auto factored = printFactored(sum)) return *factored;
  return render(layoutOf(sum));
}

std::string printComparison(const Cond& condition) {
  const Polynomial sum = Polynomial::of(condition.expr());
  const Layout layout = layoutOf(sum);
  if (condition.kind() == Cond::Kind::NonNegative && layout.summands.size() == 1 &&
      sum.terms.size() > 1) {  // Only a remainder makes one summand of several terms.
    const Summand& remainder = layout.summands.front();
    const std::string& text = remainder.factors.front().text;
    if (remainder.coefficient == -1 && layout.constant == 0) return text + " == 0";
    if (remainder.coefficient == 1 && layout.constant == -1) return text + " != 0";
  }
  Layout left;
  Layout right{{}, checked::mul(layout.constant, -1)};
  for (const Summand& summand : layout.summands) {
    (summand.coefficient > 0 ? left : right)
        .summands.push_back({checked::abs(summand.coefficient), summand.factors});
  }
  std::string sign = condition.kind() == Cond::Kind::Zero ? " == " : " != ";
  if (condition.kind() == Cond::Kind::NonNegative) sign = left.summands.empty() ? " <= " : " >= ";
  if (left.summands.empty()) {
    left.summands.swap(right.summands);
    right.constant = layout.constant;
  }
  const std::string text = render(left).text;
  return text + sign + render(right).text;
}

}  // namespace

std::string Expr::str() const {
  std::string text = print(*this).text;
  // Only a name inside arithmetic has to be an identifier.
  if (!isConstant()) {
    if (const auto symbol = node_->pool->find(text)) return symbol->node()->symbol.name;
  }
  return text;
}

std::string Cond::str() const {
  if (isDecided()) return isTrue() ? "True" : "False";
  if (parts().empty()) return printComparison(*this);
  std::string text;
  for (const Cond& part : parts()) {
    if (!text.empty()) text += kind_ == Kind::All ? " and " : " or ";
    text += part.parts().empty() ? part.str() : "(" + part.str() + ")";
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, Expr expr) { return out << expr.str(); }
std::ostream& operator<<(std::ostream& out, const Cond& condition) {
  return out << condition.str();
}

}  // namespace shapeprop
