// Operators that ONNX Runtime gets wrong, or crashes on, when a tensor has no elements. A selection
// by a mask makes such tensors from any input.

#include "passes/specialize/decompose.h"
#include "passes/specialize/templates.h"

namespace shapeprop {
namespace {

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
    values, indices = with_spare_rows(x, dim).topk(k, dim, largest, ordered)
    return without_spare_rows(values, dim), without_spare_rows(indices, dim)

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

/// The function of `kSource` that takes the node's place, or null.
const char* replacement(const Rewrite& rewrite) {
  const aten::Call& call = rewrite.call;
  const std::string name = rewrite.node->kind().toUnqualString() + ("." + call.overload());
  if (name == "topk." || name == "sort." || name == "argsort.") {
    const int64_t axis = call.constant("dim");
    const Dims& dims = call.dims(0);
    if (dims.empty()) return nullptr;
    const Dims rows(dims.begin(), (axis < 0 ? dims.end() : dims.begin()) + axis);
    return mayBeZero(rows) ? rewrite.node->kind().toUnqualString() : nullptr;
  }
  if (name == "mean." || name == "mean.dim") {
    Dims reduced = call.dims(0);
    if (!reduced.empty() && call.given("dim") && !call.axes("dim").empty()) {
      reduced.clear();
      for (const int64_t axis : call.axes("dim")) reduced.push_back(call.tensor(0).dim(axis));
    }
    if (!mayBeZero(reduced) || !isFloating(call.tensor(0).dtype)) return nullptr;
    return name == "mean." ? "mean" : "mean_dim";
  }
  if (name == "matmul." || name == "mv.") {
    const bool byVector = call.tensor(1).rank() == 1 && call.tensor(0).rank() > 1;
    return byVector && mayBeZero(call.dims(0)) ? "by_vector" : nullptr;
  }
  if (name == "split.Tensor" && !rewrite.result().hasItems()) {
    return mayBeZero({call.tensor(0).dim(call.constant("dim"))}) ? "split" : nullptr;
  }
  return nullptr;
}

}  // namespace

Values decomposeForEmpty(const Rewrite& rewrite) {
  const char* function = rewrite.node->kind().is_aten() ? replacement(rewrite) : nullptr;
  if (function == nullptr) return {};
  static Templates templates(kSource);
  return templates.insert(rewrite.graph(), function, rewrite.node->inputs());
}

}  // namespace shapeprop
