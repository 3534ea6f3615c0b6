"""Sparse matrices, as the rows, the columns and the values of their entries."""


def entries_by_coordinates(places: Tensor, values: Tensor):
    return places[0].to(torch.int64), places[1].to(torch.int64), values


def entries_by_rows(starts: Tensor, columns: Tensor, values: Tensor):
    ends = starts[1:].to(torch.int64)
    steps = torch.zeros([values.size(0) + 1], dtype=torch.int64).scatter_add(
        0, ends, torch.ones_like(ends)
    )
    return steps.cumsum(0).narrow(0, 0, values.size(0)), columns.to(torch.int64), values


def sparse_times_dense(rows: Tensor, columns: Tensor, values: Tensor, count: int, x: Tensor):
    axis = max(x.dim() - 2, 0)
    terms = x.index_select(axis, columns) * along(values, axis, x.dim())
    sizes = x.size()[:axis] + [count] + x.size()[axis + 1 :]
    return torch.zeros(sizes, dtype=terms.dtype).index_add(axis, rows, terms)


def dense_times_sparse(rows: Tensor, columns: Tensor, values: Tensor, count: int, x: Tensor):
    terms = x.index_select(-1, rows) * values
    return torch.zeros(x.size()[:-1] + [count], dtype=terms.dtype).index_add(-1, columns, terms)


def dense_from_entries(rows: Tensor, columns: Tensor, values: Tensor, sizes: list[int]):
    empty = torch.zeros([sizes[0] * sizes[1]], dtype=values.dtype)
    return empty.scatter_add(0, rows * sizes[1] + columns, values).reshape(sizes)


def weighted_sum(x: Tensor, y: Tensor, beta: Number, alpha: Number):
    return y * alpha if beta == 0 else x * beta + y * alpha
