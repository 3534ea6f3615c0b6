"""What the scripts of linear algebra share. A matrix is the last two dims of a tensor."""


def in_float64(x: Tensor):
    return x.to(torch.float64)


def matrix_transposed(a: Tensor):
    return a.transpose(-2, -1)


def matrix_row(a: Tensor, k: int):
    return a.select(-2, k).unsqueeze(-2)


def matrix_column(a: Tensor, k: int):
    return a.select(-1, k).unsqueeze(-1)


def row_numbers(a: Tensor):
    return torch.arange(a.size(-2)).unsqueeze(-1)


def column_numbers(a: Tensor):
    return torch.arange(a.size(-1))


def shorter_side(a: Tensor):
    return min(a.size(-2), a.size(-1))


def matrix_diagonal(a: Tensor):
    return torch.diagonal(a, 0, -2, -1)


def batch_zeros(a: Tensor, sizes: list[int], dtype: int):
    """Zeros of these sizes for each matrix."""
    return torch.zeros(a.size()[:-2] + sizes, dtype=dtype)


def batch_identity(a: Tensor, rows: int, columns: int):
    ones = torch.arange(rows).unsqueeze(-1) == torch.arange(columns)
    return ones.to(a.dtype).expand(a.size()[:-2] + [rows, columns])


def over_batch_of(x: Tensor, a: Tensor):
    """Broadcast beforehand, so that it keeps its shape in a loop."""
    return x + batch_zeros(a, [1, 1], x.dtype)


def rows_in_order(a: Tensor, order: Tensor):
    return a.gather(-2, order.expand(a.size()))


def symmetric_from(a: Tensor, upper: bool):
    """Only one triangle is read."""
    is_read = row_numbers(a) <= column_numbers(a) if upper else row_numbers(a) >= column_numbers(a)
    return torch.where(is_read, a, matrix_transposed(a))


def one_for_zero(x: Tensor):
    return x.masked_fill(x == 0, 1.0)


def with_sign_of(size: Tensor, x: Tensor):
    """Zero counts as positive."""
    return torch.where(x < 0, -size, size)


def greatest_or_zero(x: Tensor):
    """Along the last dim, which may be empty."""
    return torch.cat([x, torch.zeros(x.size()[:-1] + [1], dtype=x.dtype)], -1).amax([-1])


def greatest_entry(a: Tensor):
    """By magnitude, as a matrix of one element."""
    return greatest_or_zero(greatest_or_zero(a.abs())).unsqueeze(-1).unsqueeze(-1)


def first_failure(failed: Tensor):
    """LAPACK's `info`: the place of the first true element, counted from 1, or else 0."""
    clean = (failed.to(torch.int64).cumsum(-1) == 0).sum([-1])
    return (clean + 1) % (failed.size(-1) + 1)


def spacing_at_one(a: Tensor):
    return 2.220446049250313e-16 if a.dtype == torch.float64 else 1.1920928955078125e-07
