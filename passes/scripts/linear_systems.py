"""Solutions, inverses and determinants. A singular matrix gives inf or NaN where torch raises."""


def substituted(triangle: Tensor, b: Tensor, upper: bool, unit: bool):
    """Solves a triangular system. The other triangle is not read."""
    a, rows, size = in_float64(triangle), row_numbers(b), b.size(-2)
    x = over_batch_of(in_float64(b), a)
    for step in range(size):
        k = size - 1 - step if upper else step
        column = matrix_column(a, k)
        known = matrix_row(x, k) if unit else matrix_row(x, k) / matrix_row(column, k)
        is_open = rows < k if upper else rows > k
        x = torch.where(is_open, x - column * known, torch.where(rows == k, known, x))
    return x


@decomposes("linalg_solve_triangular")
def solve_triangular(a: Tensor, b: Tensor, upper: bool, left: bool, unit: bool):
    if left:
        return substituted(a, b, upper, unit)
    return matrix_transposed(
        substituted(matrix_transposed(a), matrix_transposed(b), not upper, unit)
    )


@decomposes("triangular_solve")
def triangular_solve(b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool):
    x = substituted(matrix_transposed(a) if transpose else a, b, upper != transpose, unit)
    return x, over_batch_of(a, b)


@decomposes("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool):
    lower = matrix_transposed(factor) if upper else factor
    return substituted(matrix_transposed(lower), substituted(lower, b, False, False), True, False)


@decomposes("cholesky_inverse")
def cholesky_inverse(factor: Tensor, upper: bool):
    return cholesky_solve(batch_identity(factor, factor.size(-1), factor.size(-1)), factor, upper)


def solved_by_lu(lu: Tensor, order: Tensor, b: Tensor):
    x = rows_in_order(over_batch_of(b, lu), order)
    return substituted(lu, substituted(lu, x, False, True), True, False)


@decomposes("linalg_lu_solve")
def solve_with_lu(lu: Tensor, pivots: Tensor, b: Tensor, left: bool, adjoint: bool):
    order = order_of_pivots(lu, pivots)
    x = b if left else matrix_transposed(b)
    if left != adjoint:
        x = solved_by_lu(lu, order, x)
    else:
        turned = matrix_transposed(lu)
        x = substituted(turned, substituted(turned, x, False, False), True, True)
        x = x.scatter(-2, order.expand(x.size()), x)
    return x if left else matrix_transposed(x)


@decomposes("lu_solve")
def lu_solve(b: Tensor, lu: Tensor, pivots: Tensor):
    return solve_with_lu(lu, pivots, b, True, False)


def has_closed_form(a: Tensor):
    """Cofactors cancel more than elimination does, which float64 only makes up for in float32."""
    size = a.size(-1)
    return a.dtype != torch.float64 and shapeprop.is_static(size) and size >= 2 and size <= 4


def picked_from(a: Tensor, axis: int, places: list[int]):
    return a.index_select(axis, torch.tensor(places))


def minors_of_rows(u: Tensor, v: Tensor, first: list[int], second: list[int]):
    falling = picked_from(u, -1, first) * picked_from(v, -1, second)
    return falling - picked_from(u, -1, second) * picked_from(v, -1, first)


def cofactors(a: Tensor):
    """Of a matrix of 2, 3 or 4 rows."""
    if a.size(-1) == 3:
        u, v = picked_from(a, -2, [1, 2, 0]), picked_from(a, -2, [2, 0, 1])
        return minors_of_rows(u, v, [1, 2, 0], [2, 0, 1])
    if a.size(-1) == 2:
        minors = picked_from(picked_from(a, -2, [1, 0]), -1, [1, 0])
    else:
        # Without a row, its neighbour is expanded against the other pair of rows.
        near = picked_from(a, -2, [1, 0, 3, 2])
        u, v = picked_from(a, -2, [2, 2, 0, 0]), picked_from(a, -2, [3, 3, 1, 1])
        p, q, r = [1, 0, 0, 0], [2, 2, 1, 1], [3, 3, 3, 2]
        minors = picked_from(near, -1, p) * minors_of_rows(u, v, q, r)
        minors = minors + picked_from(near, -1, q) * minors_of_rows(u, v, r, p)
        minors = minors + picked_from(near, -1, r) * minors_of_rows(u, v, p, q)
    return minors * in_float64(1 - (row_numbers(a) + column_numbers(a)) % 2 * 2)


def determinant_by_cofactors(a: Tensor, signed_minors: Tensor):
    return (a.select(-2, 0) * signed_minors.select(-2, 0)).sum([-1])


def inverse_by_cofactors(matrix: Tensor):
    a = in_float64(matrix)
    signed_minors = cofactors(a)
    divisor = determinant_by_cofactors(a, signed_minors).unsqueeze(-1).unsqueeze(-1)
    return matrix_transposed(signed_minors) / divisor


@decomposes("inverse linalg_inv linalg_inv_ex")
def matrix_inverse(a: Tensor, check_errors: bool = False):
    lu, _, order = lu_eliminated(a)
    info = first_failure(matrix_diagonal(lu) == 0)
    if has_closed_form(a):
        return inverse_by_cofactors(a), info
    return solved_by_lu(lu, order, batch_identity(lu, a.size(-1), a.size(-1))), info


def holds_vectors(b: Tensor, a: Tensor):
    """Whether torch takes the right-hand side for vectors."""
    if b.dim() == 1 or b.dim() != a.dim() - 1:
        return b.dim() == 1
    agrees = True
    for axis in range(b.dim()):
        agrees = agrees and b.size(axis) == a.size(axis)
    return agrees


@decomposes("linalg_solve linalg_solve_ex")
def solve_system(a: Tensor, b: Tensor, left: bool, check_errors: bool = False):
    is_vector = holds_vectors(b, a)
    x = b.unsqueeze(-1) if is_vector else b
    if not left:
        a, x = matrix_transposed(a), matrix_transposed(x)
    lu, _, order = lu_eliminated(a)
    if has_closed_form(a):
        x = torch.matmul(inverse_by_cofactors(a), in_float64(x))
    else:
        x = solved_by_lu(lu, order, x)
    if not left:
        x = matrix_transposed(x)
    return x.squeeze(-1) if is_vector else x, first_failure(matrix_diagonal(lu) == 0)


@decomposes("linalg_tensorinv")
def tensor_inverse(a: Tensor, leading: int):
    size = product(a.size()[leading:])
    inverse, _ = matrix_inverse(a.reshape([size, size]))
    return inverse.reshape(a.size()[leading:] + a.size()[:leading])


@decomposes("linalg_tensorsolve")
def tensor_solve(a: Tensor, b: Tensor, dims: list[int] | None):
    if dims is not None:
        a = a.movedim(dims, [a.dim() - len(dims) + place for place in range(len(dims))])
    size = b.numel()
    x, _ = solve_system(a.reshape([size, size]), flat(b), True)
    return x.reshape(a.size()[b.dim() :])


def determinant_factors(a: Tensor):
    lu, pivots, _ = lu_eliminated(a)
    diagonal = matrix_diagonal(lu)
    return torch.where(pivots == torch.arange(pivots.size(-1)) + 1, diagonal, -diagonal)


@decomposes("det linalg_det")
def determinant(a: Tensor):
    if has_closed_form(a):
        return determinant_by_cofactors(in_float64(a), cofactors(in_float64(a)))
    return determinant_factors(a).prod(-1)


@decomposes("slogdet linalg_slogdet")
def signed_log_determinant(a: Tensor):
    factors = determinant_factors(a)
    return factors.sign().prod(-1), factors.abs().log().sum([-1])


@decomposes("logdet")
def log_determinant(a: Tensor):
    sign, logarithm = signed_log_determinant(a)
    return logarithm.masked_fill(sign < 0, math.nan)
