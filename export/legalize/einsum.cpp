#include <ranges>

#include "export/legalize/legalize.h"

namespace shapeprop::onnx_side {
namespace {

/// A tensor with a label for each axis. Those of an ellipsis are digits, counted from its end.
struct Term {
  Tensor x;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }

  Dims dimsOf(const std::string& some) const {
    Dims dims;
    for (const char label : some) dims.push_back(x.dim(static_cast<int64_t>(labels.find(label))));
    return dims;
  }

  /// Sums over the labels that are left out.
  Tensor arranged(const std::string& wanted) const {
    Axes order;
    for (const char label : wanted) order.push_back(static_cast<int64_t>(labels.find(label)));
    Axes summed;
    for (const char label : labels) {
      if (wanted.find(label) != std::string::npos) continue;
      summed.push_back(std::ssize(order));
      order.push_back(static_cast<int64_t>(labels.find(label)));
    }
    return summed.empty() ? x.permute(order) : x.permute(order).reduce("ReduceSum", summed, false);
  }
};

std::string spelledOut(std::string labels, size_t rank) {
  const size_t dots = labels.find("...");
  if (dots == std::string::npos) return labels;
  const std::string digits = "9876543210";
  return labels.replace(dots, 3, digits.substr(digits.size() + labels.size() - 3 - rank));
}

/// Keeps the labels that are `needed` later.
Term contract(const Term& a, const Term& b, const std::string& needed) {
  std::string batch;
  std::string inner;
  std::string rows;
  std::string columns;
  const auto isNeeded = [&](char label) { return needed.find(label) != std::string::npos; };
  for (const char label : a.labels) {
    if (b.has(label) || isNeeded(label))
      (!b.has(label) ? rows : isNeeded(label) ? batch : inner) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](char label) { return !a.has(label) && isNeeded(label); });
  const auto matrices = [&](const Term& term, const std::string& first, const std::string& second) {
    return term.arranged(batch + first + second)
        .reshape(term.dimsOf(batch) +
                 Dims{product(term.dimsOf(first)), product(term.dimsOf(second))});
  };
  const Tensor result = binary("MatMul", matrices(a, rows, inner), matrices(b, inner, columns));
  return {result.reshape(subDims(result.dims(), 0, -2) + a.dimsOf(rows) + b.dimsOf(columns)),
          batch + rows + columns};
}

}  // namespace

Tensor multiplyOut(std::string_view equation, const Tensors& operands) {
  const size_t arrow = equation.find("->");
  if (arrow == std::string_view::npos) throw Undecidable("its equation names no result");
  std::vector<Term> terms;
  size_t broadcastAxes = 0;
  for (const auto part : std::views::split(equation.substr(0, arrow), ',')) {
    const Tensor& x = operands.at(terms.size());
    const Term& term =
        terms.emplace_back(x, spelledOut({part.begin(), part.end()}, x.dims().size()));
    broadcastAxes = std::max<size_t>(broadcastAxes, std::ranges::count_if(term.labels, isdigit));
    if (std::set(term.labels.begin(), term.labels.end()).size() < term.labels.size()) {
      throw Refusal("it takes a diagonal; use a newer opset, 12 or later");
    }
  }
  const std::string stated(equation.substr(arrow + 2));
  const std::string result = spelledOut(stated, stated.size() - 3 + broadcastAxes);
  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    total = contract(total, terms[i], needed);
  }
  return total.arranged(result);
}

}  // namespace shapeprop::onnx_side
