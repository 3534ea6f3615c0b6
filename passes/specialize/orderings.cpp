#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

// A scan doubles its reach on each trip, so it takes log2(n) of them.
constexpr const char* kSource = R"python(
def earlier(x: Tensor, dim: int, reach: int):
    return x.index_select(dim, (torch.arange(x.size(dim)) - reach).clamp_min(0))

def has_earlier(x: Tensor, dim: int, reach: int):
    return (torch.arange(x.size(dim)) >= reach).reshape([x.size(dim)] + [1] * (x.dim() - dim % x.dim() - 1))

def cumprod(x: Tensor, dim: int, dtype: Optional[int]):
    x = x.to((x.dtype if x.is_floating_point() else 4) if dtype is None else dtype)
    reach = 1
    while reach < x.size(dim):
        x = torch.where(has_earlier(x, dim, reach), x * earlier(x, dim, reach), x)
        reach *= 2
    return x

def logcumsumexp(x: Tensor, dim: int):
    reach = 1
    while reach < x.size(dim):
        x = torch.where(has_earlier(x, dim, reach), torch.logaddexp(x, earlier(x, dim, reach)), x)
        reach *= 2
    return x

def running_best(x: Tensor, dim: int, largest: bool):
    places = torch.ones_like(x, dtype=4).cumsum(dim) - 1
    reach = 1
    while reach < x.size(dim):
        rival = earlier(x, dim, reach)
        stays = (x >= rival if largest else x <= rival).logical_or(x.isnan())
        places = torch.where(stays, places, earlier(places, dim, reach))
        x = torch.where(stays, x, rival)
        reach *= 2
    return x, places

def cummax(x: Tensor, dim: int):
    return running_best(x, dim, True)

def cummin(x: Tensor, dim: int):
    return running_best(x, dim, False)

def sort(x: Tensor, stable: Optional[bool], dim: int, descending: bool):
    return x.sort(dim, descending)

def argsort(x: Tensor, stable: bool, dim: int, descending: bool):
    return x.sort(dim, descending)[1]

def msort(x: Tensor):
    return x.sort(0)[0]

def at_places(x: Tensor, places: Tensor, dim: int, keep: bool):
    values = x.gather(dim, places)
    return (values, places) if keep else (values.squeeze(dim), places.squeeze(dim))

def place_of_rank(x: Tensor, rank: int, dim: int):
    keys = x.masked_fill(x.isnan(), float('inf')) if x.is_floating_point() else x
    return keys.sort(dim)[1].narrow(dim, rank, 1)

def kthvalue(x: Tensor, k: int, dim: int, keep: bool):
    return at_places(x, place_of_rank(x, k - 1, dim), dim, keep)

def median_dim(x: Tensor, dim: int, keep: bool):
    has_nan, first_nan = x.isnan().to(3).max(dim, True)
    return at_places(x, torch.where(has_nan > 0, first_nan, place_of_rank(x, (x.size(dim) - 1) // 2, dim)), dim, keep)

def median(x: Tensor):
    return median_dim(x.reshape([x.numel()]), 0, False)[0]

def searchsorted(rows: Tensor, x: Tensor, narrow: bool, right: bool, side: Optional[str], order: Optional[Tensor]):
    if order is not None:
        rows = rows.gather(-1, order)
    if rows.dim() > 1:
        rows = rows.unsqueeze(-2)
    if side is not None:
        right = right or side == 'right'
    beyond = rows > x.unsqueeze(-1) if right else rows >= x.unsqueeze(-1)
    return beyond.logical_not().to(4).sum([-1]).to(3 if narrow else 4)

def isin(x: Tensor, members: Tensor, unique: bool, invert: bool):
    count = (x.unsqueeze(-1) == members.reshape([members.numel()])).to(4).sum([-1])
    return count == 0 if invert else count > 0

def unique_consecutive(x: Tensor, with_inverse: bool, with_counts: bool, dim: Optional[int]):
    flat = x.reshape([x.numel()])
    is_first = (flat != earlier(flat, 0, 1)).logical_or(torch.arange(x.numel()) == 0)
    starts = is_first.nonzero().select(1, 0)
    ends = torch.cat([starts, torch.full([1], x.numel(), dtype=4)])[1:]
    inverse = (is_first.to(4).cumsum(0) - 1).reshape(x.size())
    none = torch.zeros([0], dtype=4)
    return flat.index_select(0, starts), inverse if with_inverse else none, ends - starts if with_counts else none

# On the CPU torch sorts them, whatever is asked.
def sorted_unique(x: Tensor, sorts: bool, with_inverse: bool, with_counts: bool):
    return torch._unique2(x, True, with_inverse, with_counts)

def sorted_unique_dim(x: Tensor, dim: int, sorts: bool, with_inverse: bool, with_counts: bool):
    return torch.unique_dim(x, dim, True, with_inverse, with_counts)

def take_along_dim(x: Tensor, places: Tensor, dim: Optional[int]):
    if dim is None:
        return x.reshape([x.numel()]).gather(0, places.reshape([places.numel()]))
    places = places % max(x.size(dim), 1)
    across = (x.sum([dim], True) + places.sum([dim], True)).size()
    before, after = across[:dim % x.dim()], across[dim % x.dim() + 1:]
    return x.expand(before + [x.size(dim)] + after).gather(dim, places.expand(before + [places.size(dim)] + after))
)python";

}  // namespace

Values substituteOrdering(const Rewrite& rewrite) {
  using aten::Call;
  static Substitutes table(
      kSource,
      {{"cumprod logcumsumexp cummax cummin sort.stable argsort.stable msort kthvalue", nullptr,
        hasAxes},
       {"median.dim", "median_dim", hasAxes},
       {"median", nullptr, [](const Call& call) { return gt(product(call.dims(0)), 0).isTrue(); }},
       {"searchsorted.Tensor isin.Tensor_Tensor take_along_dim"},
       {"_unique2", "sorted_unique", [](const Call& call) { return !call.flag("sorted"); }},
       {"unique_dim", "sorted_unique_dim", [](const Call& call) { return !call.flag("sorted"); }},
       {"unique_consecutive", nullptr, [](const Call& call) { return !call.given("dim"); }}});
  return table(rewrite);
}

}  // namespace shapeprop
