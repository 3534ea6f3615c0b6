#include "csrc/shape/kernels/contents.h"

#include <algorithm>

#include "csrc/shape/kernels/reshape.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

constexpr int64_t kMaxIntegers = 1 << 16;

std::optional<Extremes> extremesOf(const TensorFact& tensor) {
  if (tensor.extremes) return tensor.extremes;
  const Fact element = soleElement(tensor);
  if (!element.is(Kind::Int)) return std::nullopt;
  return Extremes{element.integer(), element.integer()};
}

/// Extremes stay attained under a monotonic function of one operand.
std::optional<Extremes> combineExtremes(BinaryOp op, const TensorFact& a, const TensorFact& b) {
  if (!a.extremes && !b.extremes) return std::nullopt;
  const auto x = extremesOf(a);
  const auto y = extremesOf(b);
  if (!x || !y || (x->least != x->greatest && y->least != y->greatest)) return std::nullopt;
  if (op == BinaryOp::Add) return Extremes{x->least + y->least, x->greatest + y->greatest};
  if (op == BinaryOp::Subtract) return Extremes{x->least - y->greatest, x->greatest - y->least};
  if (op == BinaryOp::Multiply && x->least.bounds().lo >= 0 && y->least.bounds().lo >= 0) {
    return Extremes{x->least * y->least, x->greatest * y->greatest};
  }
  return std::nullopt;
}

}  // namespace

TensorFact scalarTensor(const Fact& number, DType dtype) { return filledTensor(dtype, {}, number); }

TensorFact vectorTensor(const Dims& values) {
  TensorFact tensor(DType::Int64, Dims{std::ssize(values)}, Layout::packed());
  if (std::ssize(values) <= TensorFact::kMaxContents) {
    tensor.contents.emplace(values.begin(), values.end());
  }
  return tensor;
}

TensorFact filledTensor(DType dtype, const Dims& shape, const Fact& number) {
  TensorFact tensor(dtype, shape, Layout::packed());
  Fact element = convert(number, dtype).withId(0);
  if (element.isUnknown()) return tensor;
  tensor.contents = tabulate(shape, [&](const Index&) { return element; });
  if (!tensor.contents && element.is(Kind::Int)) {
    tensor.extremes = Extremes{element.integer(), element.integer()};
  }
  return tensor;
}

TensorFact rangeTensor(DType dtype, Expr start, Expr step, Expr length) {
  TensorFact tensor(dtype, Dims{length}, Layout::packed());
  if (!isInteger(dtype)) return tensor;
  const Expr last = start + step * (length - 1);
  if (convert(start, dtype).isUnknown() || convert(last, dtype).isUnknown()) return tensor;
  tensor.contents = tabulate({length}, [&](const Index& at) { return start + step * at[0]; });
  if (gt(step, 0).isTrue()) tensor.extremes = Extremes{start, last};
  if (lt(step, 0).isTrue()) tensor.extremes = Extremes{last, start};
  return tensor;
}

Dims integersOf(const TensorFact& tensor) {
  const auto count = product(tensor.dims()).constant();
  if (!count || *count > kMaxIntegers) throw Undecidable("the length of a shape is not known");
  Dims values;
  for (size_t i = 0; i < static_cast<size_t>(*count); ++i) {
    const Fact element = tensor.contents ? convert((*tensor.contents)[i], DType::Int64) : Fact();
    values.push_back(element.is(Kind::Int) ? element.integer() : freshInt());
  }
  return values;
}

Fact soleElement(const TensorFact& tensor) {
  return tensor.contents && tensor.contents->size() == 1 ? tensor.contents->front() : Fact();
}

Contents tabulate(const Dims& shape, const std::function<Fact(const Index&)>& element) {
  const auto sizes = constantsOf(shape);
  if (!sizes) return std::nullopt;
  int64_t count = 1;
  for (const int64_t size : *sizes) {
    if (size > TensorFact::kMaxContents || count * size > TensorFact::kMaxContents) return {};
    count *= size;
  }
  Facts elements;
  Index index(sizes->size());
  for (int64_t i = 0; i < count; ++i) {
    elements.push_back(element(index));
    for (size_t axis = index.size(); axis-- > 0 && ++index[axis] == (*sizes)[axis];)
      index[axis] = 0;
  }
  if (count > 0 && std::ranges::all_of(elements, &Fact::isUnknown)) return std::nullopt;
  return elements;
}

Fact elementAt(const TensorFact& tensor, const Index& index) {
  if (!tensor.contents) {
    const bool uniform = tensor.extremes && tensor.extremes->least == tensor.extremes->greatest;
    return uniform ? Fact(tensor.extremes->least) : Fact();
  }
  const Dims& dims = tensor.dims();
  if (index.size() < dims.size()) return {};
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t size = dims[axis].constant().value_or(0);
    const int64_t at = size == 1 ? 0 : index[index.size() - dims.size() + axis];
    if (at < 0 || at >= size) return {};
    position = position * size + at;
  }
  return (*tensor.contents)[static_cast<size_t>(position)];
}

TensorFact reshaped(const TensorFact& tensor, std::optional<Dims> shape) {
  TensorFact result(tensor.dtype, std::move(shape));
  if (tensor.contents && result.shape && constantsOf(*result.shape))
    result.contents = tensor.contents;
  result.extremes = tensor.extremes;
  if (tensor.layout.contiguous) {
    result.layout = {true, tensor.layout.defaultStrides, std::nullopt, tensor.layout.offset};
  }
  return result;
}

TensorFact permuted(const TensorFact& tensor, const Axes& order) {
  TensorFact result(tensor.dtype, permute(tensor.dims(), order));
  result.extremes = tensor.extremes;
  result.layout.offset = tensor.layout.offset;
  result.layout.fillsStorage = tensor.layout.fillsStorage;
  if (const auto strides = stridesOf(tensor)) result.layout.strides = permute(*strides, order);
  if (!tensor.contents) return result;
  result.contents = tabulate(result.dims(), [&](const Index& at) {
    Index source(at.size());
    for (size_t i = 0; i < at.size(); ++i) source[normalizeAxis(order[i], tensor.rank())] = at[i];
    return elementAt(tensor, source);
  });
  return result;
}

TensorFact expanded(const TensorFact& tensor, const Dims& shape) {
  TensorFact result(tensor.dtype, shape);
  result.extremes = extremesOf(tensor);
  result.layout.offset = tensor.layout.offset;
  if (tensor.contents) {
    result.contents = tabulate(shape, [&](const Index& at) { return elementAt(tensor, at); });
  }
  return result;
}

TensorFact converted(const TensorFact& tensor, DType dtype) {
  TensorFact result(dtype, tensor.shape);
  if (tensor.contents) {
    result.contents.emplace();
    for (const Fact& element : *tensor.contents)
      result.contents->push_back(convert(element, dtype));
  }
  if (tensor.extremes && convert(tensor.extremes->least, dtype).is(Kind::Int) &&
      convert(tensor.extremes->greatest, dtype).is(Kind::Int)) {
    result.extremes = tensor.extremes;
  }
  return result;
}

TensorFact sliced(const TensorFact& tensor, int64_t axis, Expr start, Expr length, Expr step) {
  const size_t along = normalizeAxis(axis, tensor.rank());
  if (start == 0 && step == 1 && eq(length, tensor.dims()[along]).isTrue()) return tensor;
  TensorFact result(tensor.dtype, withDim(tensor.dims(), axis, length));
  if (auto strides = stridesOf(tensor)) {
    if (tensor.layout.offset)
      result.layout.offset = *tensor.layout.offset + start * (*strides)[along];
    (*strides)[along] = (*strides)[along] * step;
    result.layout.strides = std::move(strides);
  }
  result.layout.contiguous = tensor.layout.contiguous && along == 0 && step == 1;
  if (tensor.extremes && tensor.extremes->least == tensor.extremes->greatest) {
    result.extremes = tensor.extremes;
  }
  const auto first = start.constant();
  const auto stride = step.constant();
  if (!tensor.contents || !first || !stride) return result;
  result.contents = tabulate(result.dims(), [&](Index at) {
    at[along] = checked::add(*first, checked::mul(*stride, at[along]));
    return elementAt(tensor, at);
  });
  return result;
}

TensorFact gathered(const TensorFact& tensor, int64_t axis, const TensorFact& indices) {
  const auto along = static_cast<int64_t>(normalizeAxis(axis, tensor.rank()));
  TensorFact result(tensor.dtype, subDims(tensor.dims(), 0, along) + indices.dims() +
                                      subDims(tensor.dims(), along + 1));
  if (!tensor.contents || !indices.contents) return result;
  const int64_t size = tensor.dim(axis).constant().value_or(0);
  result.contents = tabulate(result.dims(), [&](const Index& at) {
    const auto picked = at.begin() + along;
    const Fact index = elementAt(indices, Index(picked, picked + indices.rank()));
    const auto position = index.is(Kind::Int) ? index.integer().constant() : std::nullopt;
    if (!position) return Fact();
    Index source(at.begin(), picked);
    source.push_back(*position < 0 ? *position + size : *position);
    source.insert(source.end(), picked + indices.rank(), at.end());
    return elementAt(tensor, source);
  });
  return result;
}

Contents concatContents(const std::vector<TensorFact>& parts, int64_t axis, const Dims& shape) {
  const size_t along = normalizeAxis(axis, shape);
  return tabulate(shape, [&](Index at) {
    for (const TensorFact& part : parts) {
      const auto length = part.dims()[along].constant();
      if (!length) break;
      if (at[along] < *length) return elementAt(part, at);
      at[along] -= *length;
    }
    return Fact();
  });
}

Fact reduceContents(BinaryOp op, const TensorFact& tensor, DType dtype) {
  if (tensor.extremes && (op == BinaryOp::Min || op == BinaryOp::Max) && tensor.shape &&
      gt(product(*tensor.shape), 0).isTrue()) {
    return op == BinaryOp::Min ? tensor.extremes->least : tensor.extremes->greatest;
  }
  if (!tensor.contents || tensor.contents->empty()) return {};
  // The order in which a library sums floats is its own affair.
  if (isFloating(dtype) && tensor.contents->size() > 2) return {};
  Fact total = convert(tensor.contents->front(), dtype);
  for (const Fact& element : std::span(*tensor.contents).subspan(1)) {
    total = compute(op, total, element, dtype);
  }
  return total;
}

void computeElements(BinaryOp op, const TensorFact& a, const TensorFact& b, DType dtype,
                     TensorFact& result) {
  if (!result.shape) return;
  if ((a.contents || a.extremes) && (b.contents || b.extremes)) {
    result.contents = tabulate(*result.shape, [&](const Index& at) {
      return convert(compute(op, elementAt(a, at), elementAt(b, at), dtype), result.dtype);
    });
  }
  if (dtype != DType::Int64 || result.dtype != dtype) return;
  try {
    result.extremes = combineExtremes(op, a, b);
  } catch (const Overflow&) {
    result.extremes.reset();
  }
}

void computeElements(UnaryOp op, const TensorFact& a, TensorFact& result) {
  if (!a.contents) return;
  result.contents.emplace();
  for (const Fact& element : *a.contents) {
    result.contents->push_back(compute(op, element, result.dtype));
  }
}

}  // namespace shapeprop
