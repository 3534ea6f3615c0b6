"""Ranks, pseudoinverses and least squares, from the singular values above a tolerance."""


def above_tolerance(values: Tensor, a: Tensor, atol: Tensor | None, rtol: Tensor | None):
    absolute = torch.zeros([], dtype=torch.float64) if atol is None else in_float64(atol)
    if rtol is None:
        relative = in_float64(absolute <= 0) * spacing_at_one(a) * max(a.size(-2), a.size(-1))
    else:
        relative = in_float64(rtol)
    return values > torch.maximum(absolute, relative * greatest_or_zero(values)).unsqueeze(-1)


def tolerance_tensor(tolerance: float | None) -> Tensor | None:
    if tolerance is None:
        return None
    return torch.full([], tolerance, dtype=torch.float64)


@decomposes("linalg_matrix_rank.atol_rtol_tensor")
def matrix_rank(a: Tensor, atol: Tensor | None, rtol: Tensor | None, hermitian: bool):
    values = singular_values(symmetric_from(a, False) if hermitian else a)
    return above_tolerance(values, a, atol, rtol).sum([-1])


@decomposes("linalg_matrix_rank.atol_rtol_float")
def matrix_rank_by_numbers(a: Tensor, atol: float | None, rtol: float | None, hermitian: bool):
    return matrix_rank(a, tolerance_tensor(atol), tolerance_tensor(rtol), hermitian)


@decomposes("linalg_matrix_rank.default linalg_matrix_rank.tol_tensor")
def matrix_rank_above(a: Tensor, atol: Tensor, hermitian: bool):
    return matrix_rank(a, atol, tolerance_tensor(0.0), hermitian)


def pseudoinverse_and_rank(a: Tensor, atol: Tensor | None, rtol: Tensor | None):
    u, values, v = singular_factors(in_float64(a), False, True)
    counts = above_tolerance(values, a, atol, rtol)
    weights = values.reciprocal().masked_fill(~counts, 0.0).unsqueeze(-2)
    return torch.matmul(v * weights, matrix_transposed(u)), counts.sum([-1])


@decomposes("linalg_pinv.atol_rtol_tensor")
def pseudoinverse(a: Tensor, atol: Tensor | None, rtol: Tensor | None, hermitian: bool):
    return pseudoinverse_and_rank(symmetric_from(a, False) if hermitian else a, atol, rtol)[0]


@decomposes("linalg_pinv.atol_rtol_float")
def pseudoinverse_by_numbers(a: Tensor, atol: float | None, rtol: float | None, hermitian: bool):
    return pseudoinverse(a, tolerance_tensor(atol), tolerance_tensor(rtol), hermitian)


@decomposes("pinverse linalg_pinv.default linalg_pinv.rcond_tensor")
def pseudoinverse_above(a: Tensor, rtol: Tensor, hermitian: bool = False):
    return pseudoinverse(a, None, rtol, hermitian)


def least_squares(a: Tensor, b: Tensor, rcond: float | None):
    if rcond is not None and rcond < 0.0:
        shapeprop.refuse("each driver reads a negative rcond in its own way; pass None")
    if b.dim() == a.dim() - 1 and not holds_vectors(b, a):
        shapeprop.refuse("its right side may be vectors or matrices; give it the rank of the left")
    inverse, rank = pseudoinverse_and_rank(a, None, tolerance_tensor(rcond))
    if holds_vectors(b, a):
        return torch.matmul(inverse, in_float64(b).unsqueeze(-1)).squeeze(-1), rank
    return torch.matmul(inverse, in_float64(b)), rank


def refuse_cut_by_pivots(rcond: float | None):
    """gelsy drops columns where we drop singular values. Only what is negligible is the same."""
    if rcond is not None and rcond > 1e-5:
        shapeprop.refuse("its driver applies an rcond to pivots; pass driver='gelsd'")


@decomposes("linalg_lstsq")
def lstsq_by_default(a: Tensor, b: Tensor, rcond: float | None):
    refuse_cut_by_pivots(rcond)
    solution, rank = least_squares(a, b, rcond)
    return solution, torch.zeros([0]), rank, torch.zeros([0])


@decomposes("linalg_lstsq")
def lstsq_by_driver(a: Tensor, b: Tensor, rcond: float | None, driver: str):
    """The solution alone: whether there are residuals depends on the values."""
    if driver == "gels":
        return least_squares(a, b, 0.0)[0]
    if driver == "gelsy":
        refuse_cut_by_pivots(rcond)
    return least_squares(a, b, rcond)[0]
