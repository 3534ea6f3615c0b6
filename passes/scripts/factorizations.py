"""The LU, Cholesky and QR factorizations, a column at a time, with LAPACK's pivots and signs."""


def rows_exchanged(rows: Tensor, k: int, other: Tensor):
    return torch.where(rows == k, other, rows.masked_fill(rows == other, k))


def lu_eliminated(matrix: Tensor):
    """Both factors in one matrix, the pivots from 1, and the order of the rows as a column."""
    a = in_float64(matrix)
    rows, columns, steps = row_numbers(a), column_numbers(a), torch.arange(shorter_side(a))
    pivots = batch_zeros(a, [shorter_side(a)], torch.int64)
    order = over_batch_of(rows, a)
    for k in range(shorter_side(a)):
        best = matrix_column(a, k).abs().masked_fill(rows < k, -1.0).argmax(-2, True)
        exchange = rows_exchanged(rows, k, best)
        a, order = rows_in_order(a, exchange), rows_in_order(order, exchange)
        pivots = torch.where(steps == k, best.squeeze(-1) + 1, pivots)
        column = matrix_column(a, k)
        factors = column / one_for_zero(matrix_row(column, k))
        reduced = torch.where(columns == k, factors, a - factors * matrix_row(a, k))
        a = torch.where((rows > k) & (columns >= k), reduced, a)
    return a, pivots, order


def order_of_pivots(lu: Tensor, pivots: Tensor):
    rows = row_numbers(lu)
    order = over_batch_of(rows, lu)
    for k in range(shorter_side(lu)):
        other = matrix_column(pivots.to(torch.int64).unsqueeze(-2), k) - 1
        order = rows_in_order(order, rows_exchanged(rows, k, other))
    return order


def lu_apart(lu: Tensor, order: Tensor):
    count = shorter_side(lu)
    lower = lu.narrow(-1, 0, count).tril(-1) + batch_identity(lu, lu.size(-2), count)
    permutation = row_numbers(lu) == matrix_transposed(order)
    return permutation.to(lu.dtype), lower, lu.narrow(-2, 0, count).triu()


@decomposes("linalg_lu_factor linalg_lu_factor_ex _lu_with_info")
def lu_factor(a: Tensor, pivot: bool, check_errors: bool = False):
    if not pivot:
        shapeprop.refuse("torch has no LU without pivoting on the CPU; pass pivot=True")
    lu, pivots, _ = lu_eliminated(a)
    return lu, pivots, first_failure(matrix_diagonal(lu) == 0)


@decomposes("linalg_lu")
def lu_factors(a: Tensor, pivot: bool):
    if not pivot:
        shapeprop.refuse("torch has no LU without pivoting on the CPU; pass pivot=True")
    lu, _, order = lu_eliminated(a)
    return lu_apart(lu, order)


@decomposes("lu_unpack")
def lu_unpack(lu: Tensor, pivots: Tensor, unpack_data: bool, unpack_pivots: bool):
    nothing = torch.zeros([0], dtype=lu.dtype)
    order = order_of_pivots(lu, pivots) if unpack_pivots else row_numbers(lu)
    permutation, lower, upper = lu_apart(lu, order)
    if not unpack_data:
        lower, upper = nothing, nothing
    return permutation if unpack_pivots else nothing, lower, upper


@decomposes("cholesky linalg_cholesky linalg_cholesky_ex")
def cholesky_factor(matrix: Tensor, upper: bool, check_errors: bool = False):
    a = in_float64(matrix_transposed(matrix) if upper else matrix)
    columns = column_numbers(a)
    for k in range(a.size(-1)):
        column = matrix_column(a, k)
        pivot = matrix_row(column, k)
        column = column / pivot.masked_fill(pivot <= 0, math.nan).sqrt()
        reduced = torch.where(columns == k, column, a - column * matrix_transposed(column))
        a = torch.where(columns >= k, reduced, a)
    lower = a.tril()
    return matrix_transposed(lower) if upper else lower, first_failure(matrix_diagonal(a).isnan())


def reflector_onto(column: Tensor, k: int):
    """`v` and `tau` for which `I - tau v v'` clears a column below row k, and what row k gets."""
    rows = row_numbers(column)
    head, tail = matrix_row(column, k), column.masked_fill(rows <= k, 0.0)
    # Scaled, since the squares of float64 numbers may overflow.
    scale = one_for_zero(head.abs() + tail.abs().sum([-2], True))
    rest = (tail / scale).square().sum([-2], True)
    length = ((head / scale).square() + rest).sqrt() * scale
    left = torch.where(rest == 0, head, -with_sign_of(length, head))
    v = (tail / one_for_zero(head - left)).masked_fill(rows == k, 1.0)
    return v, (left - head) / one_for_zero(left), left


def reflected_by(a: Tensor, v: Tensor, tau: Tensor):
    return a - (tau * v) * torch.matmul(matrix_transposed(v), a)


@decomposes("geqrf")
def householder_qr(matrix: Tensor):
    a = in_float64(matrix)
    rows, columns, steps = row_numbers(a), column_numbers(a), torch.arange(shorter_side(a))
    taus = batch_zeros(a, [shorter_side(a)], torch.float64)
    for k in range(shorter_side(a)):
        v, tau, left = reflector_onto(matrix_column(a, k), k)
        reduced = torch.where(
            columns == k, torch.where(rows == k, left, v), reflected_by(a, v, tau)
        )
        a = torch.where((rows >= k) & (columns >= k), reduced, a)
        taus = torch.where(steps == k, tau.squeeze(-1), taus)
    return a, taus


def times_reflectors(packed: Tensor, taus: Tensor, x: Tensor, transpose: bool):
    """`Q x`, or `Q' x`."""
    rows, count = row_numbers(packed), taus.size(-1)
    vectors, factors, x = in_float64(packed), in_float64(taus).unsqueeze(-2), in_float64(x)
    for step in range(count):
        k = step if transpose else count - 1 - step
        v = torch.where(rows > k, matrix_column(vectors, k), in_float64(rows == k))
        x = reflected_by(x, v, matrix_column(factors, k))
    return x


@decomposes("linalg_householder_product orgqr")
def householder_product(packed: Tensor, taus: Tensor):
    start = batch_identity(packed, packed.size(-2), packed.size(-1))
    return times_reflectors(packed, taus, start, False)


@decomposes("ormqr")
def ormqr(packed: Tensor, taus: Tensor, x: Tensor, left: bool, transpose: bool):
    if left:
        return times_reflectors(packed, taus, x, transpose)
    return matrix_transposed(times_reflectors(packed, taus, matrix_transposed(x), not transpose))


@decomposes("qr")
def qr_factors(a: Tensor, reduced: bool):
    packed, taus = householder_qr(a)
    count = shorter_side(a) if reduced else a.size(-2)
    q = times_reflectors(packed, taus, batch_identity(packed, a.size(-2), count), False)
    return q, packed.narrow(-2, 0, count).triu()


@decomposes("linalg_qr")
def qr_in_mode(a: Tensor, mode: str):
    q, r = qr_factors(a, mode != "complete")
    return torch.zeros([0], dtype=q.dtype) if mode == "r" else q, r
