"""Operators that rearrange elements, and the writes through such views."""


def element_positions(x: Tensor):
    return torch.arange(x.numel()).reshape(x.size())


def put_at(x: Tensor, where: Tensor, values: Tensor):
    count = where.numel()
    return flat(x).scatter(0, flat(where), values.reshape([count])).reshape(x.size())


def as_strided(storage: Tensor, sizes: list[int], strides: list[int], offset: int):
    where = torch.full([], offset, dtype=torch.int64)
    for axis in range(len(sizes)):
        where = where + along(torch.arange(sizes[axis]) * strides[axis], axis, len(sizes))
    return torch.index(flat(storage), [where])


def squeeze_by_branches(x: Tensor, dims: list[int]):
    y = x
    for axis in range(x.dim() - 1, -1, -1):
        if axis in [dim % x.dim() for dim in dims] and x.size(axis) == 1:
            y = y.select(axis, 0)
    return y


def assigned_to(x: Tensor, values: Tensor, sizes: list[int]):
    """As an assignment broadcasts: the values may have further leading dims of 1."""
    own = values.size()
    return values.type_as(x).reshape(own[max(len(own) - len(sizes), 0) :]).expand(sizes)


@decomposes("copy.default")
def copy(x: Tensor, source: Tensor):
    return assigned_to(x, source, x.size())


@decomposes("slice_scatter")
def slice_scatter(
    x: Tensor, values: Tensor, dim: int, start: int | None, end: int | None, step: int
):
    values = values.type_as(x)
    if step != 1:
        places = torch.slice(torch.arange(x.size(dim)), 0, start, end, step)
        return x.scatter(dim, along(places, dim, x.dim()).expand(values.size()), values)
    before = 0 if start is None else torch.slice(x, dim, 0, start).size(dim)
    after = before + values.size(dim)
    pieces = [torch.slice(x, dim, 0, before), values, torch.slice(x, dim, after)]
    return torch.cat(pieces, dim).reshape(x.size())


@decomposes("select_scatter")
def select_scatter(x: Tensor, values: Tensor, dim: int, index: int):
    return slice_scatter(x, values.unsqueeze(dim), dim, index, None, 1)


def windows_at(x: Tensor, axis: int, where: Tensor):
    """Replaces an axis, counted from the front, by the two of `where`."""
    taken = x.index_select(axis, flat(where))
    return taken.reshape(x.size()[:axis] + where.size() + x.size()[axis + 1 :])


@decomposes("unfold")
def unfold(x: Tensor, dimension: int, size: int, step: int):
    axis = dimension % x.dim()
    count = (x.size(axis) - size) // step + 1
    where = (torch.arange(count) * step).unsqueeze(1) + torch.arange(size)
    return windows_at(x, axis, where).movedim(axis + 1, -1)


@decomposes("diagonal")
def diagonal(x: Tensor, offset: int, dim1: int, dim2: int):
    rows, columns = x.size(dim1), x.size(dim2)
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    matrices = x.movedim([dim1, dim2], [-2, -1])
    where = torch.arange(count) * (columns + 1) + (max(offset, 0) - min(offset, 0) * columns)
    return matrices.reshape(matrices.size()[:-2] + [rows * columns]).index_select(-1, where)


@decomposes("diagonal_scatter")
def diagonal_scatter(x: Tensor, values: Tensor, offset: int, dim1: int, dim2: int):
    return put_at(x, diagonal(element_positions(x), offset, dim1, dim2), values.type_as(x))


def fill_diagonal(x: Tensor, value: Number, wrap: bool):
    rows = along(torch.arange(x.size(0)), 0, x.dim())
    if wrap and x.dim() == 2:
        rows = rows % (x.size(1) + 1)
    chosen = rows == along(torch.arange(x.size(1)), 1, x.dim())
    for axis in range(2, x.dim()):
        chosen = chosen.logical_and(rows == along(torch.arange(x.size(axis)), axis, x.dim()))
    return x.masked_fill(chosen, value)


@decomposes("diag_embed")
def diag_embed(x: Tensor, offset: int, dim1: int, dim2: int):
    side = torch.arange(x.size(-1) + abs(offset))
    by_row = torch.constant_pad_nd(x, [max(-offset, 0), max(offset, 0)]).unsqueeze(-1)
    zero = torch.zeros([], dtype=x.dtype)
    matrices = torch.where(side - side.unsqueeze(1) == offset, by_row, zero)
    return matrices.movedim([-2, -1], [dim1, dim2])


@decomposes("diag")
def diag(x: Tensor, offset: int):
    return diag_embed(x, offset, -2, -1) if x.dim() == 1 else diagonal(x, offset, 0, 1)


@decomposes("channel_shuffle native_channel_shuffle")
def channel_shuffle(x: Tensor, groups: int):
    grouped = x.reshape([x.size(0), groups, x.size(1) // groups] + x.size()[2:])
    return grouped.transpose(1, 2).reshape(x.size())


@decomposes("fliplr")
def fliplr(x: Tensor):
    return x.flip([1])


@decomposes("flipud")
def flipud(x: Tensor):
    return x.flip([0])


@decomposes("rot90")
def rot90(x: Tensor, turns: int, dims: list[int]):
    if turns % 2 == 1:
        return x.flip([dims[1] if turns % 4 == 1 else dims[0]]).transpose(dims[0], dims[1])
    return x if turns % 4 == 0 else x.flip(dims)


@decomposes("narrow.Tensor")
def narrow_from_tensor(x: Tensor, dim: int, start: Tensor, length: int):
    first = start.to(torch.int64)
    return x.index_select(dim, torch.arange(length) + (first + (first < 0) * x.size(dim)))


@decomposes("_reshape_from_tensor")
def reshape_from_tensor(x: Tensor, sizes: Tensor):
    return x.reshape([int(sizes[axis]) for axis in range(sizes.size(0))])


@decomposes("repeat_interleave.Tensor")
def repeated_positions(repeats: Tensor, total: int | None):
    counts = repeats.to(torch.int64)
    length = int(counts.sum()) if total is None else total
    steps = torch.zeros([length + 1], dtype=torch.int64)
    steps = steps.scatter_add(0, counts.cumsum(0), torch.ones_like(counts))
    return steps.cumsum(0).narrow(0, 0, length)


@decomposes("repeat_interleave.self_Tensor")
def repeat_interleave(x: Tensor, repeats: Tensor, dim: int | None, total: int | None):
    if dim is None:
        x = flat(x)
    axis = 0 if dim is None else dim
    return x.index_select(axis, repeated_positions(repeats.expand([x.size(axis)]), total))
