"""Reductions over consecutive stretches of rows, and embedding tables."""


def segment_of_rows(bounds: Tensor, size: int):
    """0 for a row before the first bound, then 1, and so on."""
    return counts_of(bounds, [size + 1], 0).cumsum(0).narrow(0, 0, size)


def segment_sums(rows: Tensor, bounds: Tensor):
    """The rows from each bound up to the next, added."""
    places = spread_along(segment_of_rows(bounds, rows.size(0)), 0, rows)
    totals = torch.zeros([bounds.size(0) + 1] + rows.size()[1:], dtype=rows.dtype)
    return totals.scatter_add(0, places, rows).narrow(0, 1, bounds.size(0) - 1)


def combined_by(how: str, x: Tensor, y: Tensor):
    if how == "prod":
        return x * y
    return torch.where((x > y if how == "max" else x < y).logical_or(x.isnan()), x, y)


def segment_results(rows: Tensor, bounds: Tensor, how: str, neutral: float):
    """By a scan, which needs no recent opset and, unlike ONNX Runtime's scatter, keeps NaN."""
    segments = segment_of_rows(bounds, rows.size(0))
    lengths = bounds[1:] - bounds[:-1]
    longest = length_to_hold(lengths - 1)
    reach = 1
    while reach < longest:
        joins = (segments == earlier(segments, 0, reach)).logical_and(
            has_earlier(segments, 0, reach)
        )
        joined = combined_by(how, rows, earlier(rows, 0, reach))
        rows = torch.where(along(joins, 0, rows.dim()), joined, rows)
        reach *= 2
    spare = torch.full([1] + rows.size()[1:], neutral, dtype=rows.dtype)
    return torch.cat([spare, rows]).index_select(0, bounds[1:].masked_fill(lengths == 0, 0))


@decomposes("segment_reduce")
def segment_reduce(
    x: Tensor,
    how: str,
    lengths: Tensor | None,
    indices: Tensor | None,
    offsets: Tensor | None,
    axis: int,
    unsafe: bool,
    initial: Number | None,
):
    if offsets is not None:
        bounds = offsets.to(torch.int64)
    elif lengths is not None:
        bounds = torch.constant_pad_nd(lengths.to(torch.int64).cumsum(-1), [1, 0])
    else:
        shapeprop.refuse("it has neither lengths nor offsets; give one of them")
        return x
    # The batches are laid end to end. What lies between two makes a segment, which is dropped.
    outer, inner = x.size()[: bounds.dim() - 1], x.size()[bounds.dim() :]
    size, count, batches = x.size(bounds.dim() - 1), bounds.size(-1), product(outer)
    rows = widened(x).reshape([batches * size] + inner)
    shifted = bounds.reshape([batches, count]) + (torch.arange(batches) * size).unsqueeze(1)
    bounds = torch.cat([flat(shifted), torch.full([1], batches * size, dtype=torch.int64)])
    if how == "sum" or how == "mean":
        results = segment_sums(rows, bounds)
        counts = along(bounds[1:] - bounds[:-1], 0, rows.dim())
        if initial is not None:
            results, counts = results + initial, counts.clamp_min(1)
        if how == "mean":
            results = results / counts
    else:
        how = "max" if how == "amax" else "min" if how == "amin" else how
        neutral = 1.0 if how == "prod" else -math.inf if how == "max" else math.inf
        results = segment_results(rows, bounds, how, neutral)
        if initial is not None:
            results = combined_by(how, results, torch.full([], initial, dtype=rows.dtype))
    return results.reshape(outer + [count] + inner).narrow(len(outer), 0, count - 1)


@decomposes("embedding_bag")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_gradient: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    has_last_offset: bool,
    padding: int | None = None,
):
    indices, bounds = flat(indices).to(torch.int64), offsets.to(torch.int64)
    if not has_last_offset:
        bounds = torch.cat([bounds, torch.full([1], indices.size(0), dtype=torch.int64)])
    rows = widened(table.index_select(0, indices))
    if weights is not None:
        rows = rows * flat(weights).unsqueeze(1)
    counts = bounds[1:] - bounds[:-1]
    if padding is not None:
        is_padding = indices == padding % table.size(0)
        rows = rows.masked_fill(is_padding.unsqueeze(1), -math.inf if mode == 2 else 0.0)
        counts = counts - segment_sums(is_padding.to(torch.int64), bounds)
    if mode == 2:
        return segment_results(rows, bounds, "max", 0.0).masked_fill(counts.unsqueeze(1) == 0, 0)
    totals = segment_sums(rows, bounds)
    return totals if mode == 0 else totals / counts.clamp_min(1).unsqueeze(1)


@decomposes("_embedding_bag _embedding_bag_forward_only")
def inner_embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_gradient: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    has_last_offset: bool,
    padding: int,
):
    if padding < 0:
        return embedding_bag(table, indices, offsets, False, mode, False, weights, has_last_offset)
    return embedding_bag(
        table, indices, offsets, False, mode, False, weights, has_last_offset, padding
    )


@decomposes("embedding_renorm")
def embedding_renorm(table: Tensor, indices: Tensor, limit: float, p: float):
    rows = flat(indices).to(torch.int64)
    used = torch.zeros([table.size(0)], dtype=torch.int64).scatter(0, rows, torch.ones_like(rows))
    norms = torch.linalg_vector_norm(table, p, [1], True)
    is_long = (norms > limit).logical_and(used.unsqueeze(1) > 0)
    return torch.where(is_long, table * (limit / (norms + 1e-7)), table)
