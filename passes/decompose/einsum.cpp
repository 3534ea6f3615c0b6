// In ONNX, every ellipsis of an equation stands for equally many dims, and the result keeps them.
// Its shape inference, which ONNX Runtime trusts, takes a label's first size even if that is 1.

#include <ranges>

#include "csrc/shape/kernels/broadcast.h"
#include "passes/decompose/decompose.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kLabels = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// An equation with one letter for each dim.
struct Equation {
  std::vector<std::string> terms;
  std::string result;
  bool hadUnfitEllipsis = false;
};

/// Replaces the ellipsis by the first `count` of `letters`, backwards, so that last dims match.
void spellOut(std::string& term, const std::string& letters, size_t count) {
  if (count > letters.size()) throw Undecidable("the equation has too many dims");
  if (const size_t dots = term.find(kEllipsis); dots != std::string::npos)
    term.replace(dots, kEllipsis.size(), std::string(letters.rend() - count, letters.rend()));
}

std::string impliedResult(const std::string& terms) {
  std::string labels;
  std::ranges::copy_if(kLabels, std::back_inserter(labels),
                       [&](char label) { return std::ranges::count(terms, label) == 1; });
  std::ranges::sort(labels);
  return std::string(kEllipsis) + labels;
}

Equation parse(std::string text, const Facts& operands) {
  std::erase(text, ' ');
  std::string spare;
  std::ranges::copy_if(kLabels, std::back_inserter(spare),
                       [&](char label) { return text.find(label) == std::string::npos; });
  const size_t arrow = text.find("->");
  Equation equation;
  equation.result = arrow == std::string::npos ? impliedResult(text) : text.substr(arrow + 2);
  std::set<size_t> counts;
  for (const auto part : std::views::split(std::string_view(text).substr(0, arrow), ',')) {
    std::string term(part.begin(), part.end());
    if (term.find(kEllipsis) != std::string::npos) {
      const size_t rank = operands.at(equation.terms.size()).tensor().rank();
      const size_t count = rank + kEllipsis.size() - term.size();
      counts.insert(count);
      spellOut(term, spare, count);
    }
    equation.terms.push_back(term);
  }
  // Splitting no text gives no part.
  if (equation.terms.empty()) equation.terms.emplace_back();
  equation.hadUnfitEllipsis =
      counts.size() > (equation.result.find(kEllipsis) == std::string::npos ? 0U : 1U);
  spellOut(equation.result, spare, counts.empty() ? 0 : *counts.rbegin());
  return equation;
}

std::map<char, Expr> broadcastSizes(const Equation& equation, const Facts& operands) {
  const SymbolMap::Scope demands(SymbolMap::instance());
  std::map<char, Expr> sizes;
  for (size_t i = 0; i < operands.size(); ++i) {
    for (size_t axis = 0; axis < equation.terms[i].size(); ++axis) {
      Expr& size = sizes.try_emplace(equation.terms[i][axis], 1).first->second;
      size = broadcast(size, operands[i].tensor().dim(axis));
    }
  }
  return sizes;
}

}  // namespace

Values decomposeEinsum(const Rewrite& rewrite) {
  const Facts& facts = rewrite.call["tensors"].items();
  jit::Node* list = rewrite.node->input(1)->node();
  Equation equation = parse(rewrite.call.text("equation"), facts);
  if (list->kind() != prim::ListConstruct || equation.terms.size() != facts.size()) return {};

  jit::Graph& graph = rewrite.graph();
  const std::map<char, Expr> sizes = broadcastSizes(equation, facts);
  Values operands = list->inputs().vec();
  for (size_t i = 0; i < operands.size(); ++i) {
    std::string& term = equation.terms[i];
    const Dims& dims = facts[i].tensor().dims();
    // One that is 0 or 1 may be stated as 1, but cannot be dropped.
    Dims widened = dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] != 1 && le(dims[axis], 1).isTrue()) widened[axis] = sizes.at(term[axis]);
    }
    const auto isEqual = [](Expr a, Expr b) { return eq(a, b).isTrue(); };
    if (!std::ranges::equal(widened, dims, isEqual)) {
      jit::Value* target = rewrite.builder.build(widened);
      if (target == nullptr) return {};
      operands[i] = graph.insert(op::expand, {operands[i], target});
    }
    for (int64_t axis = std::ssize(term) - 1; axis >= 0; --axis) {
      if (dims[axis] != 1 || sizes.at(term[axis]) == 1) continue;
      operands[i] = graph.insert(op::select, {operands[i], axis, 0});
      term.erase(axis, 1);
    }
  }
  const bool isExplicit = rewrite.call.text("equation").find("->") != std::string::npos;
  if (isExplicit && !equation.hadUnfitEllipsis && list->inputs().equals(operands)) return {};
  const c10::IValue text(c10::Join(",", equation.terms) + "->" + equation.result);
  jit::Node* narrowed = graph.insertNode(graph.createList(c10::TensorType::get(), operands));
  return {graph.insert(op::einsum, {text, narrowed->output()})};
}

jit::Value* differentiateEinsum(const Rewrite& rewrite, jit::Value* gradient) {
  const Equation equation = parse(rewrite.call.text("equation"), rewrite.call["tensors"].items());
  jit::Graph& graph = rewrite.graph();
  const Values operands = rewrite.node->input(1)->node()->inputs().vec();
  if (equation.terms.size() != operands.size()) throw Undecidable("its operands are not known");
  Values gradients;
  for (size_t i = 0; i < operands.size(); ++i) {
    std::string sources = equation.result;
    Values factors{gradient};
    for (size_t other = 0; other < operands.size(); ++other) {
      if (other == i) continue;
      sources += "," + equation.terms[other];
      factors.push_back(operands[other]);
    }
    const std::string& term = equation.terms[i];
    if (std::set(term.begin(), term.end()).size() != term.size())
      rewrite.refuse("a gradient is taken through a repeated letter; use torch.diagonal");
    const auto isInSources = [&](char label) { return sources.find(label) != std::string::npos; };
    std::string text = sources + "->";
    std::ranges::copy_if(term, std::back_inserter(text), isInSources);
    jit::Value* own = graph.insert(op::einsum, {c10::IValue(text), insertList(graph, factors)});
    for (int64_t axis = 0; axis < std::ssize(term); ++axis) {
      if (!isInSources(term[axis])) own = graph.insert(op::unsqueeze, {own, axis});
    }
    gradients.push_back(own);
  }
  return insertList(graph, gradients);
}

}  // namespace shapeprop
