"""Searches, runs of equal elements, and histograms."""


@decomposes("searchsorted")
def searchsorted(
    rows: Tensor, x: Tensor, narrow: bool, right: bool, side: str | None, order: Tensor | None
):
    if order is not None:
        rows = rows.gather(-1, order)
    if side is not None:
        right = right or side == "right"
    rows, x = in_common_dtype(rows, x)
    rows, wanted = summable(rows), summable(flat(x) if rows.dim() == 1 else x)
    size = rows.size(-1)
    low = torch.zeros(wanted.size(), dtype=torch.int64)
    high = torch.full(wanted.size(), size, dtype=torch.int64)
    # A bisection, with a trip for each bit of the size.
    for _ in range(math.ceil(math.log(size + 0.75) / math.log(2.0))):
        middle = torch.div(low + high, 2, rounding_mode="trunc")
        found = rows.gather(-1, middle.clamp_max(size - 1))
        is_beyond = (found > wanted if right else found >= wanted).logical_or(low == high)
        low, high = torch.where(is_beyond, low, middle + 1), torch.where(is_beyond, middle, high)
    return low.reshape(x.size())


@decomposes("bucketize")
def bucketize(x: Tensor, bounds: Tensor, narrow: bool, right: bool):
    return searchsorted(bounds, x, narrow, right, None, None)


@decomposes("isin")
def isin(x: Tensor, members: Tensor, unique: bool, invert: bool):
    x, members = in_common_dtype(x, members)
    count = (x.unsqueeze(-1) == flat(members)).to(torch.int32).sum([-1], dtype=torch.int32)
    return count == 0 if invert else count > 0


def runs_of(x: Tensor, dim: int):
    """The first slice of each run of equal ones, the run of each slice, and each run's length."""
    size = x.size(dim)
    differences = (x != earlier(x, dim, 1)).to(torch.int64).movedim(dim, 0).unsqueeze(1)
    is_first = (differences.flatten(1).sum([1]) > 0).logical_or(torch.arange(size) == 0)
    starts = is_first.nonzero().select(1, 0)
    ends = torch.cat([starts, torch.full([1], size, dtype=torch.int64)])[1:]
    return x.index_select(dim, starts), is_first.to(torch.int64).cumsum(0) - 1, ends - starts


@decomposes("unique_consecutive")
def unique_consecutive(x: Tensor, with_inverse: bool, with_counts: bool, dim: int | None):
    if dim is not None:
        return runs_of(x, dim)
    values, inverse, counts = runs_of(flat(x), 0)
    none = torch.zeros([0], dtype=torch.int64)
    return (
        values,
        inverse.reshape(x.size()) if with_inverse else none,
        counts if with_counts else none,
    )


@decomposes("unique_dim_consecutive")
def unique_dim_consecutive(x: Tensor, dim: int, with_inverse: bool, with_counts: bool):
    return runs_of(x, dim)


def range_of_values(x: Tensor):
    """From 0 to 1 if there are none."""
    spare = torch.full([1 - min(x.numel(), 1)], 0, dtype=x.dtype)
    return torch.cat([flat(x), spare]).min(), torch.cat([flat(x), spare + 1]).max()


def filled_bins(places: Tensor, is_inside: Tensor, weights: Tensor, bins: int):
    # The last bin includes its right edge, and what is outside goes to a spare one.
    places = places.clamp_max(bins - 1).masked_fill(~is_inside, bins)
    totals = torch.zeros([bins + 1], dtype=weights.dtype).scatter_add(0, places, weights)
    return totals.narrow(0, 0, bins)


@decomposes("histc")
def histc(x: Tensor, bins: int, least: float, most: float):
    x = flat(x)
    low, high = torch.full([], least, dtype=x.dtype), torch.full([], most, dtype=x.dtype)
    if least == most:
        low, high = range_of_values(x)
        margin = (low == high).type_as(x)
        low, high = low - margin, high + margin
    places = ((x - low) * bins / (high - low)).to(torch.int64)
    return filled_bins(places, (x >= low).logical_and(x <= high), torch.ones_like(places), bins)


@decomposes("histogram.bins_tensor")
def histogram_by_edges(x: Tensor, edges: Tensor, weights: Tensor | None, density: bool):
    x = flat(x)
    places = bucketize(x, edges, False, True) - 1
    is_inside = (x >= edges[0]).logical_and(x <= edges[-1])
    terms = torch.ones_like(places) if weights is None else flat(weights)
    totals = filled_bins(places, is_inside, terms, edges.size(0) - 1).type_as(x)
    return totals / totals.sum() / (edges[1:] - edges[:-1]) if density else totals, edges


@decomposes("histogram.bin_ct")
def histogram_by_count(
    x: Tensor, bins: int, limits: list[float] | None, weights: Tensor | None, density: bool
):
    if limits is None:
        low, high = range_of_values(x)
        least, most = float(low), float(high)
    else:
        least, most = limits[0], limits[1]
    margin = 0.5 * float(least == most)
    edges = linspace(least - margin, most + margin, bins + 1, x.dtype)
    return histogram_by_edges(x, edges, weights, density)
