"""Differences and integrals of sampled functions."""


def neighbours(x: Tensor, dim: int):
    """Without the last element, and without the first."""
    return torch.slice(x, dim, None, -1), torch.slice(x, dim, 1, None)


def trapezoid_areas(y: Tensor, x: Tensor, dim: int):
    axis = dim % y.dim()
    if x.dim() == 1:
        x = along(x, axis, y.dim())
    x = x.reshape([1] * (y.dim() - x.dim()) + x.size())
    left, right = neighbours(y, axis)
    start, end = neighbours(x, axis)
    return (left + right) * (end - start)


@decomposes("trapezoid.x trapz.x")
def trapezoid(y: Tensor, x: Tensor, dim: int):
    return trapezoid_areas(y, x, dim).sum([dim % y.dim()]) / 2


@decomposes("trapezoid.dx trapz.dx")
def even_trapezoid(y: Tensor, step: float, dim: int):
    left, right = neighbours(widened(y), dim)
    return (left + right).sum([dim]) * (step / 2)


@decomposes("cumulative_trapezoid.x")
def cumulative_trapezoid(y: Tensor, x: Tensor, dim: int):
    return trapezoid_areas(y, x, dim).cumsum(dim % y.dim()) / 2


@decomposes("cumulative_trapezoid.dx")
def even_cumulative_trapezoid(y: Tensor, step: float, dim: int):
    left, right = neighbours(y, dim)
    return ((left + right) * (step / 2)).cumsum(dim)


def slopes_along(y: Tensor, gaps: Tensor, dim: int, edge_order: int):
    """The slope at each point of the parabola through it and its neighbours."""
    dim = dim % y.dim() - y.dim()
    gaps = along(gaps, dim, y.dim())
    left, right = neighbours(y, dim)
    chords = (right - left) / gaps
    before, after = neighbours(chords, dim)
    back, ahead = neighbours(gaps, dim)
    bends = (after - before) / (back + ahead)
    first, last = chords.narrow(dim, 0, 1), chords.narrow(dim, -1, 1)
    if edge_order == 2:
        first = first - bends.narrow(dim, 0, 1) * gaps.narrow(dim, 0, 1)
        last = last + bends.narrow(dim, -1, 1) * gaps.narrow(dim, -1, 1)
    inner = (before * ahead + after * back) / (back + ahead)
    return torch.cat([first, inner, last], dim)


def even_slopes_along(y: Tensor, step: float, dim: int, edge_order: int):
    inner = (torch.slice(y, dim, 2, None) - torch.slice(y, dim, None, -2)) / 2
    first = y.narrow(dim, 1, 1) - y.narrow(dim, 0, 1)
    last = y.narrow(dim, -1, 1) - y.narrow(dim, -2, 1)
    if edge_order == 2:
        first, last = 2 * first - inner.narrow(dim, 0, 1), 2 * last - inner.narrow(dim, -1, 1)
    return torch.cat([first, inner, last], dim) / step


def one_or_every_axis(x: Tensor, dim: int | None):
    return [axis for axis in range(x.dim())] if dim is None else [dim]


@decomposes("gradient.scalararray")
def gradient_by_step(y: Tensor, step: float, dims: list[int], edge_order: int):
    return [even_slopes_along(y, step, dim, edge_order) for dim in dims]


@decomposes("gradient.array")
def gradient_by_ones(y: Tensor, dims: list[int], edge_order: int):
    return gradient_by_step(y, 1.0, dims, edge_order)


@decomposes("gradient.scalarint")
def gradient_by_any_step(y: Tensor, step: Number | None, dim: int | None, edge_order: int):
    spacing = 1.0 if step is None else float(step)
    return gradient_by_step(y, spacing, one_or_every_axis(y, dim), edge_order)


@decomposes("gradient.scalarrayarray")
def gradient_by_steps(y: Tensor, steps: list[Number], dims: list[int], edge_order: int):
    return [even_slopes_along(y, float(steps[i]), dims[i], edge_order) for i in range(len(dims))]


@decomposes("gradient.scalarrayint")
def whole_gradient_by_steps(y: Tensor, steps: list[Number], dim: int | None, edge_order: int):
    return gradient_by_steps(y, steps, one_or_every_axis(y, dim), edge_order)


@decomposes("gradient.tensorarray")
def gradient_at_places(y: Tensor, places: list[Tensor], dims: list[int], edge_order: int):
    return [slopes_along(y, places[i].diff(), dims[i], edge_order) for i in range(len(dims))]


@decomposes("gradient.tensorarrayint")
def whole_gradient_at_places(y: Tensor, places: list[Tensor], dim: int | None, edge_order: int):
    return gradient_at_places(y, places, one_or_every_axis(y, dim), edge_order)
