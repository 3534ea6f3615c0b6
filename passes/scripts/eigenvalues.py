"""Eigenvalues of symmetric matrices, by reflections to a tridiagonal form and implicit QL or QR.

The signs of the vectors depend on every shift, direction and tolerance, so those are LAPACK's.
"""


def tridiagonal_form(a: Tensor, upper: bool):
    """`d`, `e` and the basis. From the upper triangle, the last column is cleared first."""
    a = a.flip([-2, -1]) if upper else a
    basis = batch_identity(a, a.size(-2), a.size(-1))
    for k in range(a.size(-1) - 2):
        v, tau, _ = reflector_onto(matrix_column(a, k), k + 1)
        a = reflected_by(matrix_transposed(reflected_by(a, v, tau)), v, tau)
        basis = reflected_by(basis, v, tau)
    if upper:
        a, basis = a.flip([-2, -1]), basis.flip([-2, -1])
    e = a.masked_fill(row_numbers(a) != column_numbers(a) + 1, 0.0).sum([-2])
    return matrix_diagonal(a), e, matrix_transposed(basis)


def without_negligible(d: Tensor, e: Tensor, roundoff: float):
    following = d.index_select(-1, (column_numbers(d) + 1).clamp_max(d.size(-1) - 1))
    return e.masked_fill(e * e <= roundoff * roundoff * (d * following).abs() + 1e-60, 0.0)


def eigenvector_of_pair(a: Tensor, b: Tensor, z: Tensor):
    """Of [[a, b], [b, z]], for the eigenvalue of greater magnitude."""
    gap = a - z
    far = gap + with_sign_of(length_of_pair(gap, 2.0 * b), gap)
    x, y = unit_pair(-2.0 * b, far)
    side = torch.where(gap == 0, x, y)
    x, y = torch.where(side < 0, -x, x), torch.where(side < 0, -y, y)
    is_other = (a + z < 0) == (gap < 0)
    return torch.where(is_other, -y, x), torch.where(is_other, x, y)


def wilkinson_shift(d: Tensor, e: Tensor, span: Tensor):
    inner = (span - 1).clamp_min(0)
    corner, b = d.gather(-1, span), e.gather(-1, inner)
    ratio = (d.gather(-1, inner) - corner) / one_for_zero(2.0 * b)
    return corner - b / (ratio + with_sign_of((ratio * ratio + 1.0).sqrt(), ratio))


def tridiagonal_sweep(d: Tensor, e: Tensor, span: Tensor):
    """Over the leading block, which ends at index `span`. A block of two is solved outright."""
    x, y = entry_at(d, 0) - wilkinson_shift(d, e, span), entry_at(e, 0)
    pair_c, pair_s = eigenvector_of_pair(entry_at(d, 0), y, d.gather(-1, span))
    cosines, sines = torch.ones_like(d), torch.zeros_like(d)
    for k in range(int(span.max())):
        c, s, r = plane_rotation(x, y, False)
        is_pair = (span == 1) & (span > k)
        c, s = torch.where(is_pair, pair_c, c), torch.where(is_pair, pair_s, s)
        a, b, z, beyond = entry_at(d, k), entry_at(e, k), entry_at(d, k + 1), entry_at(e, k + 1)
        mixed = s * (z - a) + 2.0 * c * b
        x, y = (c * mixed - b).masked_fill(is_pair, 0.0), s * beyond
        d = with_entry(with_entry(d, k, a + s * mixed), k + 1, z - s * mixed)
        e = with_entry(with_entry(with_entry(e, k - 1, r), k, x), k + 1, c * beyond)
        cosines, sines = with_entry(cosines, k, c), with_entry(sines, k, s)
    return d, e, cosines, sines


def symmetric_spectrum(matrix: Tensor, upper: bool, with_vectors: bool):
    roundoff = spacing_at_one(matrix) / 2.0
    a, scale = scaled_to_one(symmetric_from(matrix, upper))
    d, e, basis = tridiagonal_form(a, upper)
    e = without_negligible(d, e, roundoff)
    # A block keeps its direction, from the greater end to the lesser, even after it has split.
    begun = batch_zeros(a, [1], torch.int64) + d.size(-1)
    downward = batch_zeros(a, [1], torch.bool)
    sweeps = 0
    while is_unfinished(e, sweeps):
        first, last = last_block(e)
        is_new = last < begun
        falls = d.gather(-1, last).abs() < d.gather(-1, first).abs()
        downward, begun = torch.where(is_new, falls, downward), torch.where(is_new, first, begun)
        of_d, of_e = block_frame(d, first, last, downward | (last - first == 1))
        d, e, cosines, sines = tridiagonal_sweep(
            d.gather(-1, of_d), e.gather(-1, of_e), last - first
        )
        d = out_of_frame(d, of_d)
        e = without_negligible(d, out_of_frame(e, of_e), roundoff)
        if with_vectors:
            basis = columns_rotated(basis, of_d, cosines, sines)
        sweeps += 1
    values, order = torch.sort(d, stable=True, dim=-1, descending=False)
    sound = nan_if_failed(e, scale)
    return values * scale * sound, columns_in_order(basis, order) * sound.unsqueeze(-1)


@decomposes("linalg_eigh")
def eigh(a: Tensor, triangle: str):
    return symmetric_spectrum(a, triangle == "U" or triangle == "u", True)


@decomposes("linalg_eigvalsh")
def eigvalsh(a: Tensor, triangle: str):
    values, _ = symmetric_spectrum(a, triangle == "U" or triangle == "u", False)
    return values
