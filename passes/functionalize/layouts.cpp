#include "passes/functionalize/layouts.h"

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/kernels/reshape.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool expands(c10::Symbol kind) {
  return kind == op::expand || kind == op::expand_as || kind == op::broadcast_to;
}

const Dims& dimsOf(jit::Value* tensor, const Findings& findings) {
  return findings.of(tensor).tensor().dims();
}

Dims unknownStrides(size_t rank) {
  Dims strides;
  while (strides.size() < rank) strides.push_back(freshInt(Range::atLeast(0)));
  return strides;
}

/// The strides, but for dims of size 1: theirs address nothing, and facts that lack them have none.
Dims stepsOf(jit::Value* value, const Findings& findings) {
  const TensorFact& tensor = findings.of(value).tensor();
  const Dims& dims = tensor.dims();
  if (tensor.layout.contiguous || (dims.size() == 1 && tensor.layout.fillsStorage))
    return defaultStrides(dims);
  if (const auto strides = stridesOf(tensor)) return *strides;
  Dims steps = unknownStrides(dims.size());
  jit::Node* maker = value->node();
  const c10::Symbol kind = maker->kind();
  const bool swaps = kind == op::t || kind == op::transpose;
  if (!expands(kind) && !swaps && kind != op::permute && kind != op::unsqueeze) return steps;

  const Dims& from = dimsOf(maker->input(0), findings);
  Dims given = stepsOf(maker->input(0), findings);
  const auto axisOf = [&](const Fact& axis) {
    const auto constant = axis.integer().constant();
    if (!constant) throw Undecidable("an axis is not known");
    return static_cast<int64_t>(normalizeAxis(*constant, dims));
  };
  const auto argument = [&](size_t i) { return findings.of(maker->input(i)); };
  if (kind == op::unsqueeze) {
    given.insert(given.begin() + axisOf(argument(1)), 0);
    return given;
  }
  if (swaps && dims.size() > 1) {
    std::swap(given[kind == op::t ? 0 : axisOf(argument(1))],
              given[kind == op::t ? 1 : axisOf(argument(2))]);
  }
  if (swaps) return given;
  const size_t added = dims.size() - from.size();
  for (size_t i = 0; i < dims.size(); ++i) {
    if (kind == op::permute) {
      steps[i] = given[axisOf(findings.at(maker, 1).items()[i])];
    } else if (i < added) {
      steps[i] = 0;
    } else {
      const bool kept = eq(from[i - added], dims[i]).isTrue();
      steps[i] = kept ? given[i - added] : select(eq(from[i - added], 1), 0, given[i - added]);
    }
  }
  return steps;
}

/// A view can merge two dims only where the outer one goes on just after the inner one ends.
Cond isViewable(const Dims& dims, const Dims& steps, const Dims& target) {
  const Dims inner = defaultStrides(dims);
  const Dims boundaries = defaultStrides(target) + Dims{product(target)};
  Cond viewable(true);
  for (size_t outer = 0; outer < dims.size(); ++outer) {
    Cond unmerged = le(dims[outer], 1);
    for (const Expr boundary : boundaries) unmerged = unmerged || eq(boundary, inner[outer]);
    // Its neighbour is the next dim that is not 1.
    for (size_t next = outer + 1; next < dims.size() && !unmerged.isTrue(); ++next) {
      viewable =
          viewable && (unmerged || le(dims[next], 1) || eq(steps[outer], steps[next] * dims[next]));
      unmerged = unmerged || gt(dims[next], 1);
    }
  }
  return viewable;
}

}  // namespace

bool viewsOrCopies(c10::Symbol kind) {
  return kind == op::reshape || kind == op::reshape_as || kind == op::flatten ||
         viewsOnlyDense(kind);
}

bool viewsOnlyDense(c10::Symbol kind) { return kind == op::ravel || kind == op::contiguous; }

bool keepsOrder(c10::Symbol kind) {
  return viewsOrCopies(kind) || kind == op::view || kind == op::view_as || kind == op::unflatten ||
         kind == op::squeeze || kind == op::unsqueeze || kind == op::detach || kind == op::alias;
}

Cond isContiguous(jit::Value* tensor, const Fact& format, const Findings& findings) {
  const auto is = [&](at::MemoryFormat named) {
    return format == Fact(Expr(static_cast<int64_t>(named)));
  };
  const bool plain = format.isNone() || is(at::MemoryFormat::Contiguous);
  try {
    if (plain && findings.of(tensor).tensor().layout.contiguous) return Cond(true);
    const Dims& dims = dimsOf(tensor, findings);
    Axes order = allAxes(std::ssize(dims));
    if (is(at::MemoryFormat::ChannelsLast) || is(at::MemoryFormat::ChannelsLast3d)) {
      if (dims.size() != (is(at::MemoryFormat::ChannelsLast) ? 4 : 5)) return Cond(false);
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    } else if (!plain) {
      return freshBool();
    }
    const Dims steps = stepsOf(tensor, findings);
    const Dims dense = defaultStrides(permute(dims, order));
    Cond contiguous(true);
    for (size_t i = 0; i < order.size(); ++i)
      contiguous = contiguous && (le(dims[order[i]], 1) || eq(steps[order[i]], dense[i]));
    return contiguous;
  } catch (const Undecidable&) {
    return freshBool();
  }
}

Cond givesView(jit::Node* node, const Findings& findings) {
  jit::Value* operand = node->input(0);
  if (viewsOnlyDense(node->kind())) {
    const bool takesFormat = node->inputs().size() > 1;
    return isContiguous(operand, takesFormat ? findings.of(node->input(1)) : Fact::none(),
                        findings);
  }
  try {
    if (findings.of(operand).tensor().layout.contiguous) return Cond(true);
    return isViewable(dimsOf(operand, findings), stepsOf(operand, findings),
                      dimsOf(node->output(), findings));
  } catch (const Undecidable&) {
    return freshBool();
  }
}

bool mayRepeatElements(jit::Node* node, const Findings& findings) {
  const c10::Symbol kind = node->kind();
  try {
    if (expands(kind)) {
      return !le(product(dimsOf(node->output(), findings)),
                 product(dimsOf(node->input(0), findings)))
                  .isTrue();
    }
    if (kind == op::unfold) {
      return !le(findings.of(node->input(2)).integer(), findings.of(node->input(3)).integer())
                  .isTrue();
    }
  } catch (const Undecidable&) {
    return true;
  }
  return kind == op::as_strided || kind == op::meshgrid || kind == op::broadcast_tensors;
}

}  // namespace shapeprop
