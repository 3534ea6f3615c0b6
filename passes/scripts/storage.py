"""The storage model: a tensor is the positions of its elements in a flat buffer."""


def empty_buffer(dtype: int):
    return torch.zeros([0], dtype=dtype)


def load(buffer: Tensor, positions: Tensor):
    return buffer.index_select(0, flat(positions)).reshape(positions.size())


def load_each(buffer: Tensor, members: list[Tensor]):
    return [load(buffer, positions) for positions in members]


def allocate(buffer: Tensor, values: Tensor):
    return torch.cat([buffer, flat(values)]), element_positions(values) + buffer.size(0)


def position_at(positions: Tensor, index: int):
    """That of one element, or 0 if there are too few."""
    return flat(positions)[index : index + 1].sum()


def stride_along(positions: Tensor, axis: int):
    """It means nothing for a dim of size 1."""
    return position_at(positions, product(positions.size()[axis + 1 :])) - position_at(positions, 0)


def allocate_like(buffer: Tensor, values: Tensor, model: Tensor):
    """With no gaps, and with the dims in the order of the strides of `model`."""
    offsets = torch.zeros(values.size(), dtype=torch.int64)
    for axis in range(values.dim()):
        steps = torch.arange(values.size(axis))
        for other in range(values.dim()):
            if other != axis:
                is_inner = stride_along(model, other) < stride_along(model, axis)
                steps = steps * (1 + is_inner.to(torch.int64) * (values.size(other) - 1))
        offsets = offsets + along(steps, axis, values.dim())
    return torch.cat([buffer, put_at(flat(values), offsets, values)]), offsets + buffer.size(0)


def are_consecutive(positions: Tensor):
    return (flat(positions) == torch.arange(positions.numel()) + position_at(positions, 0)).all()


def are_strided(positions: Tensor):
    """Whether some strides reach just these positions, which is when `reshape` gives a view."""
    reached = position_at(positions, 0)
    for axis in range(positions.dim()):
        steps = torch.arange(positions.size(axis)) * stride_along(positions, axis)
        reached = reached + along(steps, axis, positions.dim())
    return (reached == positions).all()


def view_or_copy(buffer: Tensor, positions: Tensor, is_view: Tensor):
    grown, copy = allocate(buffer, load(buffer, positions))
    return grown, torch.where(is_view, positions, copy)


def as_strided_of_vector(storage: Tensor, sizes: list[int], strides: list[int], offset: int):
    return flat(storage)[offset:].as_strided(sizes, strides)
