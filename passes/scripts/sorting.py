"""Sorts, and the statistics that are read from a sorted tensor."""


def with_spare_rows(x: Tensor, dim: int):
    widths: list[int] = []
    for axis in range(x.dim()):
        widths = [0, 1 if axis < dim % x.dim() else 0] + widths
    return torch.constant_pad_nd(x, widths)


def without_spare_rows(y: Tensor, x: Tensor, dim: int):
    for axis in range(dim % y.dim()):
        y = y.narrow(axis, 0, x.size(axis))
    return y


@decomposes("topk")
def topk_of_any_rows(x: Tensor, k: int, dim: int, largest: bool, ordered: bool):
    """ONNX Runtime's `TopK` crashes if a dim before the axis is 0."""
    values, places = with_spare_rows(summable(x), dim).topk(k, dim, largest, ordered)
    return without_spare_rows(values, x, dim), without_spare_rows(places, x, dim)


@decomposes("sort.default")
def sort_of_any_rows(x: Tensor, dim: int, descending: bool):
    return topk_of_any_rows(x, x.size(dim), dim, descending, True)


@decomposes("argsort.default")
def argsort_of_any_rows(x: Tensor, dim: int, descending: bool):
    return sort_of_any_rows(x, dim, descending)[1]


def stable_order(x: Tensor, dim: int, descending: bool):
    """With NaN above infinity. ONNX Runtime's `TopK` is stable, but has no place for NaN."""
    if not x.is_floating_point():
        return summable(x).sort(dim, descending)[1]
    order = x.masked_fill(x.isnan(), math.inf).sort(dim, descending)[1]
    is_nan = x.gather(dim, order).isnan()
    leads = is_nan if descending else ~is_nan
    ones = leads.to(torch.int64)
    places = torch.where(leads, ones.cumsum(dim), ones.sum([dim], True) + (1 - ones).cumsum(dim))
    return order.scatter(dim, places - 1, order)


@decomposes("sort.stable")
def stable_sort(x: Tensor, stable: bool | None, dim: int, descending: bool):
    order = stable_order(x, dim, descending)
    return x.gather(dim, order), order


@decomposes("argsort.stable")
def stable_argsort(x: Tensor, stable: bool, dim: int, descending: bool):
    return stable_order(x, dim, descending)


@decomposes("msort")
def msort(x: Tensor):
    return x if x.dim() == 0 else x.gather(0, stable_order(x, 0, False))


def values_and_places(x: Tensor, places: Tensor, dim: int, keep: bool):
    values = x.gather(dim, places)
    return (values, places) if keep else (values.squeeze(dim), places.squeeze(dim))


@decomposes("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int, keep: bool):
    return values_and_places(x, stable_order(x, dim, False).narrow(dim, k - 1, 1), dim, keep)


def count_of_numbers(x: Tensor, dim: int):
    return (~x.isnan()).to(torch.int64).sum([dim], True)


@decomposes("median.dim")
def median_along(x: Tensor, dim: int, keep: bool):
    # The first NaN, if there is one, follows the numbers.
    count = count_of_numbers(x, dim)
    rank = torch.where(count < x.size(dim), count, (x.size(dim) - 1) // 2)
    return values_and_places(x, stable_order(x, dim, False).gather(dim, rank), dim, keep)


@decomposes("nanmedian.dim")
def nanmedian_along(x: Tensor, dim: int, keep: bool):
    count = count_of_numbers(x, dim)
    rank = (count.masked_fill(count == 0, x.size(dim)) - 1) // 2
    return values_and_places(x, stable_order(x, dim, False).gather(dim, rank), dim, keep)


def sorted_before_nan(x: Tensor):
    """With a NaN at the end, which is the median of nothing."""
    return torch.cat([msort(flat(x)), torch.full([1], math.nan, dtype=torch.float32).type_as(x)])


@decomposes("median.default")
def median_of_all(x: Tensor):
    count = count_of_numbers(flat(x), 0)
    rank = torch.where(count < x.numel(), count, max(x.numel() - 1, 0) // 2)
    return sorted_before_nan(x).gather(0, rank).squeeze(0)


@decomposes("nanmedian.default")
def nanmedian_of_all(x: Tensor):
    rank = (count_of_numbers(flat(x), 0) - 1).clamp_min(0) // 2
    return sorted_before_nan(x).gather(0, rank).squeeze(0)


@decomposes("mode")
def most_frequent(x: Tensor, dim: int, keep: bool):
    """The least of the most frequent values, at its last place."""
    ordered, order = stable_sort(x, True, dim, False)
    is_new = (ordered != earlier(ordered, dim, 1)).logical_and(has_earlier(x, dim, 1))
    counts = counts_of(is_new.to(torch.int64).cumsum(dim), x.size(), dim)
    last = counts.cumsum(dim).gather(dim, counts.argmax(dim, True)) - 1
    return values_and_places(x, order.gather(dim, last), dim, keep)


def quantiles(x: Tensor, q: Tensor, dim: int | None, keep: bool, how: str, skips_nan: bool):
    rows = flat(x) if dim is None else x.movedim(dim, -1)
    ordered = stable_sort(rows, True, -1, False)[0]
    count, last = count_of_numbers(rows, -1), rows.size(-1) - 1
    ranks = flat(q).type_as(x) * (count - 1).clamp_min(0)
    if not skips_nan:
        ranks = ranks.masked_fill(count <= last, last)
    if how == "lower":
        ranks = ranks.floor()
    elif how == "higher":
        ranks = ranks.ceil()
    elif how == "nearest":
        ranks = ranks.round()
    values = ordered.gather(-1, ranks.to(torch.int64))
    if how == "linear" or how == "midpoint":
        weights = ranks - ranks.floor() if how == "linear" else torch.full_like(ranks, 0.5)
        values = torch.lerp(values, ordered.gather(-1, ranks.ceil().to(torch.int64)), weights)
    sizes = rows.size()[:-1]
    if keep:
        sizes = [1] * x.dim() if dim is None else x.sum([dim], True).size()
    return values.movedim(-1, 0).reshape(q.size() + sizes)


@decomposes("quantile")
def quantile(x: Tensor, q: Tensor, dim: int | None, keep: bool, how: str):
    return quantiles(x, q, dim, keep, how, False)


@decomposes("nanquantile")
def nanquantile(x: Tensor, q: Tensor, dim: int | None, keep: bool, how: str):
    return quantiles(x, q, dim, keep, how, True)
