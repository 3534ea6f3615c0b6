#include "passes/functionalize/layouts.h"

#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/kernels/reshape.h"
#include "passes/functionalize/result_layouts.h"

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

int64_t axisOf(const Fact& axis, const Dims& dims) {
  const auto constant = axis.integer().constant();
  if (!constant) throw Undecidable("an axis is not known");
  return static_cast<int64_t>(normalizeAxis(*constant, dims));
}

/// For each dim of a transposed or permuted tensor, the dim of the operand that it is.
std::optional<Axes> permutationOf(jit::Node* node, const Findings& findings) {
  const c10::Symbol kind = node->kind();
  if (kind != op::t && kind != op::transpose && kind != op::permute) return std::nullopt;
  const Dims& dims = dimsOf(node->output(), findings);
  Axes axes = allAxes(std::ssize(dims));
  if (axes.size() < 2) return axes;
  const auto axisAt = [&](size_t i) { return axisOf(findings.of(node->input(i)), dims); };
  if (kind == op::permute) {
    for (size_t i = 0; i < axes.size(); ++i)
      axes[i] = axisOf(findings.at(node, 1).items()[i], dims);
  } else {
    std::swap(axes[kind == op::t ? 0 : axisAt(1)], axes[kind == op::t ? 1 : axisAt(2)]);
  }
  return axes;
}

/// The dims from the greatest stride to the least, if that is known and no element is repeated.
/// Those of size 1 may stand anywhere.
std::optional<Axes> orderOf(jit::Value* value, const Findings& findings) {
  // For each dim of `value`, the dim that it is of the tensor that the search started from.
  Axes order = allAxes(std::ssize(dimsOf(value, findings)));
  while (!findings.of(value).tensor().layout.contiguous && !isMadeContiguous(value, findings)) {
    jit::Node* maker = value->node();
    const c10::Symbol kind = maker->kind();
    if (jit::Value* source = layoutSourceOf(value, findings)) {
      value = source;
      continue;
    }
    if (const auto permutation = permutationOf(maker, findings)) {
      const Axes before = order;
      for (size_t i = 0; i < order.size(); ++i) order[(*permutation)[i]] = before[i];
    } else if (kind == op::select && maker->input(0)->type()->cast<c10::TensorType>()) {
      const Dims& dims = dimsOf(maker->input(0), findings);
      order.insert(order.begin() + axisOf(findings.of(maker->input(1)), dims), -1);
    } else if (kind != op::slice && kind != op::narrow && kind != op::detach) {
      return std::nullopt;
    }
    value = maker->input(0);
  }
  Axes kept;
  std::ranges::copy_if(order, std::back_inserter(kept), [](int64_t axis) { return axis >= 0; });
  return kept;
}

/// The strides, but for dims of size 1: theirs address nothing, and facts that lack them have none.
Dims stepsOf(jit::Value* value, const Findings& findings) {
  const TensorFact& tensor = findings.of(value).tensor();
  const Dims& dims = tensor.dims();
  if (tensor.layout.contiguous || (dims.size() == 1 && tensor.layout.fillsStorage) ||
      isMadeContiguous(value, findings)) {
    return defaultStrides(dims);
  }
  if (const auto strides = stridesOf(tensor)) return *strides;
  Dims steps = unknownStrides(dims.size());
  if (layoutSourceOf(value, findings) != nullptr) {
    const auto order = orderOf(value, findings);
    if (!order) return steps;
    const Dims dense = defaultStrides(permute(dims, *order));
    for (size_t i = 0; i < dims.size(); ++i) steps[(*order)[i]] = dense[i];
    return steps;
  }
  jit::Node* maker = value->node();
  if (const auto permutation = permutationOf(maker, findings))
    return permute(stepsOf(maker->input(0), findings), *permutation);
  if (!expands(maker->kind()) && maker->kind() != op::unsqueeze) return steps;

  const Dims& from = dimsOf(maker->input(0), findings);
  Dims given = stepsOf(maker->input(0), findings);
  if (maker->kind() == op::unsqueeze) {
    given.insert(given.begin() + axisOf(findings.of(maker->input(1)), dims), 0);
    return given;
  }
  const size_t added = dims.size() - from.size();
  for (size_t i = 0; i < dims.size(); ++i) {
    if (i < added) {
      steps[i] = 0;
    } else {
      const bool kept = eq(from[i - added], dims[i]).isTrue();
      steps[i] = kept ? given[i - added] : select(eq(from[i - added], 1), 0, given[i - added]);
    }
  }
  return steps;
}

/// Whether each stride, from the last dim to the first, is proved to step over the dims after it.
bool stepsOverInnerDims(const Dims& dims, const Dims& strides) {
  Expr reach = 0;
  for (size_t i = dims.size(); i-- > 0;) {
    if (!(le(dims[i], 1) || gt(strides[i], reach)).isTrue()) return false;
    reach = reach + (dims[i] - 1) * strides[i];
  }
  return true;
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
    if (kind == op::as_strided) {
      const TensorFact& view = findings.of(node->output()).tensor();
      return !view.layout.strides || !stepsOverInnerDims(view.dims(), *view.layout.strides);
    }
    if (kind == op::unfold) {
      return !le(findings.of(node->input(2)).integer(), findings.of(node->input(3)).integer())
                  .isTrue();
    }
  } catch (const Undecidable&) {
    return true;
  }
  return kind == op::meshgrid || kind == op::broadcast_tensors;
}

}  // namespace shapeprop
