"""Reading, writing and accumulating at positions that tensors hold."""


def summable(x: Tensor):
    """In a dtype whose sums do not stall, as those of half floats and bools do."""
    if x.is_floating_point():
        return widened(x)
    return x.to(torch.int64) if x.dtype == torch.bool else x


def cut_to(values: Tensor, places: Tensor):
    for axis in range(places.dim()):
        values = values.narrow(axis, 0, places.size(axis))
    return values


def counts_of(places: Tensor, sizes: list[int], dim: int):
    ones = torch.ones(places.size(), dtype=torch.int64)
    return torch.zeros(sizes, dtype=torch.int64).scatter_add(dim, places, ones)


@decomposes("scatter_add")
def scatter_add_in_turns(x: Tensor, dim: int, places: Tensor, values: Tensor):
    """For an opset that cannot add as it scatters. The places of one turn are distinct."""
    total, values = summable(x), summable(cut_to(values, places))
    for i in range(places.size(dim)):
        turn = places.narrow(dim, i, 1)
        total = total.scatter(dim, turn, total.gather(dim, turn) + values.narrow(dim, i, 1))
    return total


@decomposes("scatter_reduce")
def scatter_reduce(x: Tensor, dim: int, places: Tensor, values: Tensor, how: str, with_self: bool):
    places = places.to(torch.int64)
    x, values = summable(x), summable(cut_to(values, places))
    if how == "sum" or how == "mean":
        start = x if with_self else x.scatter(dim, places, torch.zeros_like(values))
        total = start.scatter_add(dim, places, values)
        if how == "sum":
            return total
        divisor = (counts_of(places, x.size(), dim) + int(with_self)).clamp_min(1)
        return total / divisor if x.is_floating_point() else total.floor_divide(divisor)
    if with_self:
        shapeprop.refuse("this opset cannot reduce as it scatters; use opset 18 or later")
        return x
    # Any one of the values will do to start an extreme from.
    start = x.scatter(dim, places, torch.ones_like(values) if how == "prod" else values)
    return start.scatter_reduce(dim, places, values, how)


def spread_along(places: Tensor, dim: int, values: Tensor):
    return along(flat(places).to(torch.int64), dim, values.dim()).expand(values.size())


@decomposes("index_add")
def index_add(x: Tensor, dim: int, places: Tensor, values: Tensor, factor: Number):
    x, values = summable(x), summable(torch.atleast_1d(values))
    if factor != 1:
        values = values * torch.full([], factor, dtype=x.dtype)
    return x.scatter_add(dim, spread_along(places, dim, values), values)


@decomposes("index_reduce")
def index_reduce(x: Tensor, dim: int, places: Tensor, values: Tensor, how: str, with_self: bool):
    places = spread_along(places, dim, values)
    return x.scatter_reduce(dim, places, values, how, include_self=with_self)


def put_or_add_at(x: Tensor, where: Tensor, values: Tensor, accumulate: bool):
    if not accumulate:
        return put_at(x, where, values)
    terms = summable(values).reshape([where.numel()])
    return summable(flat(x)).scatter_add(0, flat(where), terms).reshape(x.size())


@decomposes("index_put")
def index_put(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool):
    where = torch.index(element_positions(x), indices)
    return put_or_add_at(x, where, assigned_to(x, values, where.size()), accumulate)


@decomposes("_unsafe_index_put _index_put_impl")
def unsafe_index_put(
    x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool, unsafe: bool = False
):
    return torch.index_put(x, indices, values, accumulate)


@decomposes("_unsafe_index")
def unsafe_index(x: Tensor, indices: list[Tensor | None]):
    return torch.index(x, indices)


def clamped_indices(x: Tensor, indices: list[Tensor | None]):
    clamped: list[Tensor | None] = []
    for axis, index in enumerate(indices):
        if index is None:
            clamped.append(None)
        else:
            clamped.append(index.clamp(-x.size(axis), x.size(axis) - 1))
    return clamped


@decomposes("_unsafe_masked_index")
def unsafe_masked_index(x: Tensor, mask: Tensor, indices: list[Tensor | None], fill: Number):
    # A spare element along each indexed axis gives an empty tensor something to read.
    widths: list[int] = []
    wrapped: list[Tensor | None] = []
    for axis, index in enumerate(clamped_indices(x, indices)):
        if index is None:
            widths = [0, 0] + widths
            wrapped.append(None)
        else:
            widths = [0, 1] + widths
            wrapped.append(index % max(x.size(axis), 1))
    padded = torch.constant_pad_nd(x, [0, 0] * (x.dim() - len(indices)) + widths, fill)
    return torch.index(padded, wrapped).masked_fill(~mask, fill)


@decomposes("_unsafe_masked_index_put_accumulate")
def unsafe_masked_index_add(x: Tensor, mask: Tensor, indices: list[Tensor | None], values: Tensor):
    # What is masked goes to a spare element.
    where = unsafe_masked_index(element_positions(x), mask, indices, x.numel())
    spared = torch.constant_pad_nd(flat(x), [0, 1])
    total = put_or_add_at(spared, where, assigned_to(x, values, where.size()), True)
    return total.narrow(0, 0, x.numel()).reshape(x.size()).type_as(x)


@decomposes("put")
def put(x: Tensor, places: Tensor, values: Tensor, accumulate: bool):
    return put_or_add_at(x, places, values, accumulate)


@decomposes("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, values: Tensor):
    sizes = torch.where(mask, x, x).size()
    taken = flat(mask.expand(sizes)).to(torch.int64).cumsum(0)
    supply = torch.cat([torch.zeros([1], dtype=x.dtype), flat(values)])
    return torch.where(mask, supply.index_select(0, taken).reshape(sizes), x)


@decomposes("take_along_dim")
def take_along_dim(x: Tensor, places: Tensor, dim: int | None):
    if dim is None:
        return flat(x).gather(0, flat(places))
    across = (x.sum([dim], True) + places.sum([dim], True)).size()
    before, after = across[: dim % x.dim()], across[dim % x.dim() + 1 :]
    places = (places % max(x.size(dim), 1)).expand(before + [places.size(dim)] + after)
    return x.expand(before + [x.size(dim)] + after).gather(dim, places)


def length_to_hold(places: Tensor):
    return int(torch.cat([flat(places) + 1, torch.zeros([1], dtype=torch.int64)]).max())


@decomposes("one_hot")
def one_hot(x: Tensor, classes: int):
    return x.unsqueeze(-1) == torch.arange(length_to_hold(x) if classes == -1 else classes)


@decomposes("bincount")
def bincount(x: Tensor, weights: Tensor | None, least: int):
    places = x.to(torch.int64)
    length = max(length_to_hold(places), least)
    if weights is None:
        return counts_of(places, [length], 0)
    dtype = torch.float32 if weights.dtype == torch.float32 else torch.float64
    return torch.zeros([length], dtype=dtype).scatter_add(0, places, weights.to(dtype))


@decomposes("nonzero_static")
def nonzero_static(x: Tensor, size: int, fill: int):
    filling = torch.full([size, x.dim()], fill, dtype=torch.int64)
    if x.dim() == 0:
        return filling
    return torch.cat([x.nonzero(), filling]).index_select(0, torch.arange(size))
