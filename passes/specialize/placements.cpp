#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

constexpr const char* kSource = R"python(
def scatter_reduce(x: Tensor, dim: int, places: Tensor, values: Tensor, how: str, with_self: bool):
    for axis in range(x.dim()):
        values = values.narrow(axis, 0, places.size(axis))
    counts = torch.zeros_like(x, dtype=4).scatter_add(dim, places, torch.ones_like(places))
    if how == 'sum' or how == 'mean':
        total = (x if with_self else x.masked_fill(counts > 0, 0)).scatter_add(dim, places, values)
        divisor = (counts + int(with_self)).clamp_min(1).type_as(x)
        return total if how == 'sum' else total / divisor if x.is_floating_point() else total.floor_divide(divisor)
    # Any one of the values will do to start an extreme from.
    start = x.masked_fill(counts > 0, 1) if how == 'prod' else x.scatter(dim, places, values)
    return start.scatter_reduce(dim, places, values, how)

def index_add(x: Tensor, dim: int, places: Tensor, values: Tensor, factor: number):
    places = places.to(4).reshape([places.numel()] + [1] * (x.dim() - dim % x.dim() - 1))
    return x.scatter_add(dim, places.expand(values.size()), values * factor)

def scatter_add(x: Tensor, dim: int, places: Tensor, values: Tensor):
    for axis in range(x.dim()):
        values = values.narrow(axis, 0, places.size(axis))
    for i in range(places.size(dim)):
        x = x + torch.zeros_like(x).scatter(dim, places.narrow(dim, i, 1), values.narrow(dim, i, 1))
    return x

def bincount(x: Tensor, weights: Optional[Tensor], least: int):
    places = x.to(4)
    length = max(int(torch.cat([places + 1, torch.zeros([1], dtype=4)]).max()), least)
    values = torch.ones_like(places) if weights is None else weights.to(6 if weights.dtype == 6 else 7)
    return torch.zeros([length], dtype=values.dtype).scatter_add(0, places, values)

def scattered_planes(x: Tensor, places: Tensor, sizes: List[int]):
    outer = x.size()[:x.dim() - len(sizes)]
    area = 1
    for size in sizes:
        area *= size
    planes = torch.zeros(outer + [area], dtype=x.dtype)
    return planes.scatter(-1, places.flatten(len(outer)), x.flatten(len(outer))).reshape(outer + sizes)

def max_unpool3d(x: Tensor, places: Tensor, sizes: List[int], stride: List[int], padding: List[int]):
    return scattered_planes(x, places, sizes)

def window_places(size: int, kernel: int, dilation: int, padding: int, stride: int):
    count = (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
    return (torch.arange(kernel) * dilation).unsqueeze(1) + torch.arange(count) * stride

def col2im(x: Tensor, sizes: List[int], kernel: List[int], dilation: List[int], padding: List[int], stride: List[int]):
    height, width = sizes[0] + 2 * padding[0], sizes[1] + 2 * padding[1]
    rows = window_places(sizes[0], kernel[0], dilation[0], padding[0], stride[0])
    columns = window_places(sizes[1], kernel[1], dilation[1], padding[1], stride[1])
    places = (rows.unsqueeze(1).unsqueeze(3) * width + columns.unsqueeze(1)).flatten()
    outer = x.size()[:-2] + [x.size(-2) // (kernel[0] * kernel[1])]
    values = x.reshape(outer + [places.size(0)])
    image = torch.zeros(outer + [height * width], dtype=x.dtype).scatter_add(-1, places.expand(values.size()), values)
    return image.reshape(outer + [height, width]).narrow(-2, padding[0], sizes[0]).narrow(-1, padding[1], sizes[1])

def affine_grid_generator(theta: Tensor, sizes: List[int], corners: bool):
    axes = len(sizes) - 2
    grid = theta.select(2, axes).reshape([sizes[0]] + [1] * axes + [axes])
    for axis in range(axes):
        size = sizes[2 + axis]
        steps = (torch.arange(size) * 2 + (1 - size)).type_as(theta) / (max(size - 1, 1) if corners else size)
        factors = theta.select(2, axes - 1 - axis).reshape([sizes[0]] + [1] * axes + [axes])
        grid = grid + steps.reshape([size] + [1] * (axes - axis)) * factors
    return grid

def pad_sequence(sequences: List[Tensor], batch_first: bool, value: float, side: str):
    longest = 0
    for sequence in sequences:
        longest = max(longest, sequence.size(0))
    padded: List[Tensor] = []
    for sequence in sequences:
        filling = torch.full([longest - sequence.size(0)] + sequence.size()[1:], value, dtype=sequence.dtype)
        row = torch.cat([sequence, filling] if side == 'right' else [filling, sequence])
        padded.append(row.reshape([longest] + sequence.size()[1:]))
    return torch.stack(padded, 0 if batch_first else 1)

def tril_indices(rows: int, columns: int, offset: int, dtype: Optional[int], layout: Optional[int],
                 device: Optional[Device], pinned: Optional[bool]):
    inside = torch.arange(columns) - torch.arange(rows).unsqueeze(1) <= offset
    return inside.nonzero().t().to(4 if dtype is None else dtype)

def triu_indices(rows: int, columns: int, offset: int, dtype: Optional[int], layout: Optional[int],
                 device: Optional[Device], pinned: Optional[bool]):
    inside = torch.arange(columns) - torch.arange(rows).unsqueeze(1) >= offset
    return inside.nonzero().t().to(4 if dtype is None else dtype)

def diag_embed(x: Tensor, offset: int, dim1: int, dim2: int):
    side = torch.arange(x.size(-1) + abs(offset))
    by_row = torch.constant_pad_nd(x, [max(-offset, 0), max(offset, 0)]).unsqueeze(-1)
    matrices = torch.where(side - side.unsqueeze(1) == offset, by_row, torch.zeros([], dtype=x.dtype))
    return matrices.movedim([-2, -1], [dim1, dim2])

def diag(x: Tensor, offset: int):
    return diag_embed(x, offset, -2, -1) if x.dim() == 1 else x.diagonal(offset)

def masked_scatter(x: Tensor, mask: Tensor, values: Tensor):
    sizes = torch.where(mask, x, x).size()
    taken = mask.expand(sizes).flatten().to(4).cumsum(0)
    supply = torch.cat([torch.zeros([1], dtype=x.dtype), values.reshape([values.numel()])])
    return torch.where(mask, supply.index_select(0, taken).reshape(sizes), x)
)python";

using aten::Call;

bool lacksReduction(const Call& call) {
  const std::string& how = call.text("reduce");
  return hasAxes(call) && (how == "mean" || how == "sum" || !call.flag("include_self"));
}

}  // namespace

Values substitutePlacement(const Rewrite& rewrite) {
  static Substitutes table(
      kSource,
      {{"scatter_reduce.two", nullptr, lacksReduction},
       {"max_unpool2d", "scattered_planes"},
       {"col2im", nullptr, [](const Call& call) { return !isStatic(call.integers(1)); }},
       {"masked_scatter index_add", nullptr, hasAxes},
       {"bincount max_unpool3d affine_grid_generator pad_sequence tril_indices triu_indices "
        "diag_embed diag"}});
  return table(rewrite);
}

Values substituteAddingScatter(const Rewrite& rewrite) {
  static Substitutes table(kSource, {{"scatter_add", nullptr, hasAxes}});
  return table(rewrite);
}

}  // namespace shapeprop
