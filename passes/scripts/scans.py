"""Running and NaN-skipping reductions. A scan doubles its reach on each of its log2(n) trips."""


def earlier(x: Tensor, dim: int, reach: int):
    """What stands `reach` places before each element, or else the first."""
    return x.index_select(dim, (torch.arange(x.size(dim)) - reach).clamp_min(0))


def has_earlier(x: Tensor, dim: int, reach: int):
    return along(torch.arange(x.size(dim)) >= reach, dim, x.dim())


@decomposes("cumprod")
def cumprod(x: Tensor, dim: int, dtype: int | None):
    if dtype is not None:
        x = x.to(dtype)
    # Like torch's running product, that of a stretch must not overflow where the result does not.
    x = x.to(torch.float64 if x.is_floating_point() else torch.int64)
    reach = 1
    while reach < x.size(dim):
        x = torch.where(has_earlier(x, dim, reach), x * earlier(x, dim, reach), x)
        reach *= 2
    return x


@decomposes("logcumsumexp _logcumsumexp")
def logcumsumexp(x: Tensor, dim: int):
    x = widened(x)
    reach = 1
    while reach < x.size(dim):
        x = torch.where(has_earlier(x, dim, reach), logaddexp(x, earlier(x, dim, reach)), x)
        reach *= 2
    return x


def running_best(x: Tensor, dim: int, largest: bool):
    x = summable(x)
    places = along(torch.arange(x.size(dim)), dim, x.dim()).expand(x.size()).contiguous()
    reach = 1
    while reach < x.size(dim):
        rival = earlier(x, dim, reach)
        stays = (x >= rival if largest else x <= rival).logical_or(x.isnan())
        places = torch.where(stays, places, earlier(places, dim, reach))
        x = torch.where(stays, x, rival)
        reach *= 2
    return x, places


@decomposes("cummax")
def cummax(x: Tensor, dim: int):
    return running_best(x, dim, True)


@decomposes("cummin")
def cummin(x: Tensor, dim: int):
    return running_best(x, dim, False)


@decomposes("diff")
def diff(x: Tensor, n: int, dim: int, before: Tensor | None, after: Tensor | None):
    if before is not None and n > 0:
        x = torch.cat([before, x], dim)
    if after is not None and n > 0:
        x = torch.cat([x, after], dim)
    for _ in range(n):
        later, sooner = torch.slice(x, dim, 1), torch.slice(x, dim, 0, -1)
        x = later != sooner if x.dtype == torch.bool else later - sooner
    return x


@decomposes("nansum")
def nansum(x: Tensor, dims: list[int] | None, keep: bool, dtype: int | None):
    if x.is_floating_point():
        x = x.masked_fill(x.isnan(), 0)
    return x.sum(dims, keep, dtype=dtype)


@decomposes("nanmean")
def nanmean(x: Tensor, dims: list[int] | None, keep: bool, dtype: int | None):
    x = widened(x if dtype is None else x.to(dtype))
    return nansum(x, dims, keep, None) / (~x.isnan()).to(torch.int64).sum(dims, keep)
