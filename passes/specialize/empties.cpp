// Operators that ONNX Runtime gets wrong, or crashes on, when a tensor has no elements. A selection
// by a mask makes such tensors from any input.

#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

using aten::Call;

constexpr const char* kSource = R"python(
def with_spare_rows(x: Tensor, dim: int):
    widths: List[int] = []
    for axis in range(x.dim()):
        widths = [0, 1 if axis < dim % x.dim() else 0] + widths
    return torch.constant_pad_nd(x, widths)

def without_spare_rows(y: Tensor, dim: int):
    for axis in range(dim % y.dim()):
        y = torch.slice(y, axis, 0, -1)
    return y

def topk(x: Tensor, k: int, dim: int, largest: bool, ordered: bool):
    numbers = x.to(4) if x.dtype == 11 else x
    values, indices = with_spare_rows(numbers, dim).topk(k, dim, largest, ordered)
    return without_spare_rows(values, dim).to(x.dtype), without_spare_rows(indices, dim)

def sort(x: Tensor, dim: int, descending: bool):
    return topk(x, x.size(dim), dim, descending, True)

def argsort(x: Tensor, dim: int, descending: bool):
    return sort(x, dim, descending)[1]

def mean_dim(x: Tensor, dims: Optional[List[int]], keep: bool, dtype: Optional[int]):
    count = x.numel()
    if dims is not None and len(dims) > 0:
        count = 1
        for dim in dims:
            count *= x.size(dim)
    result = x.dtype if dtype is None else dtype
    return (x.to(7 if result == 7 else 6).sum(dims, keep) / count).to(result)

def mean(x: Tensor, dtype: Optional[int]):
    return mean_dim(x, None, False, dtype)

def by_vector(x: Tensor, vector: Tensor):
    return x.matmul(vector.unsqueeze(1)).squeeze(-1)

def split(x: Tensor, length: int, dim: int):
    pieces: List[Tensor] = []
    for i in range(max((x.size(dim) + length - 1) // length, 1)):
        pieces.append(torch.slice(x, dim, i * length, (i + 1) * length))
    return pieces
)python";

bool mayBeZero(const Dims& dims) {
  return std::ranges::any_of(dims, [](Expr dim) { return !gt(dim.simplified(), 0).isTrue(); });
}

bool mayLackRows(const Call& call) {
  const int64_t axis = call.constant("dim");
  const Dims& dims = call.dims(0);
  return !dims.empty() && mayBeZero({dims.begin(), (axis < 0 ? dims.end() : dims.begin()) + axis});
}

bool mayAverageNothing(const Call& call) {
  Dims reduced = call.dims(0);
  if (!reduced.empty() && call.given("dim") && !call.axes("dim").empty()) {
    reduced.clear();
    for (const int64_t axis : call.axes("dim")) reduced.push_back(call.tensor(0).dim(axis));
  }
  return mayBeZero(reduced) && isFloating(call.tensor(0).dtype);
}

bool mayBeEmptyByVector(const Call& call) {
  return call.tensor(1).rank() == 1 && call.tensor(0).rank() > 1 && mayBeZero(call.dims(0));
}

bool maySplitNothing(const Call& call) {
  return mayBeZero({call.tensor(0).dim(call.constant("dim"))});
}

}  // namespace

Values substituteForEmpty(const Rewrite& rewrite) {
  // Where the count of pieces is known, so are their lengths.
  if (rewrite.result().hasItems()) return {};
  static Substitutes table(kSource, {{"topk sort argsort", nullptr, mayLackRows},
                                     {"mean", nullptr, mayAverageNothing},
                                     {"mean.dim", "mean_dim", mayAverageNothing},
                                     {"matmul mv", "by_vector", mayBeEmptyByVector},
                                     {"split.Tensor", nullptr, maySplitNothing}});
  return table(rewrite);
}

}  // namespace shapeprop
