"""The SVD, by reflections to a bidiagonal form and the implicit QR of Demmel and Kahan.

The signs of the vectors depend on every shift, direction and tolerance, so those are LAPACK's.
"""


def bidiagonal_form(a: Tensor):
    """Of a tall matrix: `d`, `e`, the left reflectors as from `geqrf`, and the right basis."""
    count, columns = a.size(-1), column_numbers(a)
    packed, taus = torch.zeros_like(a), batch_zeros(a, [count], torch.float64)
    basis = batch_identity(a, count, count)
    for k in range(count):
        v, tau, _ = reflector_onto(matrix_column(a, k), k)
        packed, taus = with_entry(packed, k, v), with_entry(taus, k, tau.squeeze(-1))
        turned = matrix_transposed(reflected_by(a, v, tau))
        v, tau, _ = reflector_onto(matrix_column(turned, k), min(k + 1, count - 1))
        a, basis = matrix_transposed(reflected_by(turned, v, tau)), reflected_by(basis, v, tau)
    square = a.narrow(-2, 0, count)
    e = square.masked_fill(columns != columns.unsqueeze(-1) + 1, 0.0).sum([-1])
    return matrix_diagonal(square), e, packed, taus, matrix_transposed(basis)


def upper_from_lower(d: Tensor, e: Tensor):
    cosines, sines = torch.ones_like(d), torch.zeros_like(d)
    for k in range(d.size(-1) - 1):
        c, s, r = plane_rotation(entry_at(d, k), entry_at(e, k), True)
        z = entry_at(d, k + 1)
        d, e = with_entry(with_entry(d, k, r), k + 1, c * z), with_entry(e, k, s * z)
        cosines, sines = with_entry(cosines, k, c), with_entry(sines, k, s)
    return d, e, product_of_rotations(cosines, sines)


def least_value_bounds(d: Tensor, e: Tensor, steps: int):
    """For each leading block, an estimate of its least singular value."""
    bounds = d.abs()
    for k in range(steps):
        bound = entry_at(bounds, k)
        share = bound / one_for_zero(bound + entry_at(e, k).abs())
        bounds = with_entry(bounds, k + 1, entry_at(bounds, k + 1) * share)
    return bounds


def singular_vectors_of_pair(a: Tensor, b: Tensor, z: Tensor):
    """Of [[a, b], [0, z]], for the greater value: the left one, then the right one."""
    is_turned = z.abs() > a.abs()
    a, z = torch.where(is_turned, z, a), torch.where(is_turned, a, z)
    gap, cross = (a - z) * (a + z) - b * b, 2.0 * a * b
    far = gap.abs() + length_of_pair(gap, cross)
    right_c, right_s = unit_pair(
        torch.where(gap < 0, cross.abs(), far),
        torch.where(gap < 0, with_sign_of(far, cross), cross),
    )
    left_c, left_s = unit_pair(
        with_sign_of(a * right_c + b * right_s, a), with_sign_of(z * right_s, a)
    )
    return (
        torch.where(is_turned, right_s, left_c),
        torch.where(is_turned, right_c, left_s),
        torch.where(is_turned, left_s, right_c),
        torch.where(is_turned, left_c, right_s),
    )


def deflated_or_shift(d: Tensor, e: Tensor, span: Tensor, roundoff: float, tolerance: float):
    """`e` without what is negligible in the leading block, whether there was any, and the shift."""
    places, inner = column_numbers(d), (span - 1).clamp_min(0)
    a, b, z = d.gather(-1, inner).abs(), e.gather(-1, inner).abs(), d.gather(-1, span).abs()
    bounds = least_value_bounds(d, e, int(span.max()))
    at_end = b <= tolerance * z
    is_small = torch.where(at_end, places == inner, e.abs() <= tolerance * bounds)
    is_small = is_small & (places < span) & (span > 1)
    shift = 2.0 * a * z / one_for_zero(length_of_pair(a + z, b) + length_of_pair(a - z, b))
    # A shift would cost the least values their relative accuracy.
    least = bounds.masked_fill(places > span, math.inf).amin([-1], True)
    greatest = torch.maximum(d.abs(), e.abs()).masked_fill(places > span, 0.0).amax([-1], True)
    is_graded = least * (tolerance * d.size(-1)) <= greatest * max(roundoff, 0.01 * tolerance)
    shift = shift.masked_fill(is_graded | (shift * shift < roundoff * entry_at(d, 0).square()), 0.0)
    return e.masked_fill(is_small, 0.0), is_small.any(-1, True), shift


def bidiagonal_sweep(d: Tensor, e: Tensor, span: Tensor, shift: Tensor):
    """Over the leading block, which ends at index `span`. A block of two is solved outright."""
    a, b = entry_at(d, 0), entry_at(e, 0)
    x, y = a - shift * shift / one_for_zero(a), b.masked_fill(span == 0, 0.0)
    pair = singular_vectors_of_pair(a, b, d.gather(-1, span))
    left_c, left_s = torch.ones_like(d), torch.zeros_like(d)
    right_c, right_s = left_c, left_s
    for k in range(int(span.max())):
        is_pair = (span == 1) & (span > k)
        c, s, r = plane_rotation(x, y, True)
        c, s = torch.where(is_pair, pair[2], c), torch.where(is_pair, pair[3], s)
        right_c, right_s = with_entry(right_c, k, c), with_entry(right_s, k, s)
        a, b, z, beyond = entry_at(d, k), entry_at(e, k), entry_at(d, k + 1), entry_at(e, k + 1)
        # Without a shift this entry vanishes, and rounding must not bring it back.
        vanishes = (shift == 0) & (s != 0) & (span > 1)
        a, b, y, z = c * a + s * b, (c * b - s * a).masked_fill(vanishes, 0.0), s * z, c * z
        c, s, _ = plane_rotation(a, y, True)
        c, s = torch.where(is_pair, pair[0], c), torch.where(is_pair, pair[1], s)
        left_c, left_s = with_entry(left_c, k, c), with_entry(left_s, k, s)
        d = with_entry(with_entry(d, k, c * a + s * y), k + 1, c * z - s * b)
        x, y = (c * b + s * z).masked_fill(is_pair, 0.0), s * beyond
        e = with_entry(with_entry(with_entry(e, k - 1, r), k, x), k + 1, c * beyond)
    return d, e, left_c, left_s, right_c, right_s


def bidiagonal_svd(d: Tensor, e: Tensor, u: Tensor, v: Tensor, roundoff: float, with_vectors: bool):
    """Rotates `e` away, and the columns of `u` and `v` along."""
    tolerance, size = max(10.0, roundoff**-0.125) * roundoff, d.size(-1)
    least = 1.0 / greatest_or_zero(1.0 / least_value_bounds(d, e, size - 1)).unsqueeze(-1)
    negligible = (least * tolerance / math.sqrt(max(size, 1))).clamp_min(1e-60)
    e = e.masked_fill(e.abs() <= negligible, 0.0)
    begun, downward = batch_zeros(u, [1], torch.int64) + size, batch_zeros(u, [1], torch.bool)
    sweeps = 0
    while is_unfinished(e, sweeps):
        first, last = last_block(e)
        falls = d.gather(-1, first).abs() >= d.gather(-1, last).abs()
        downward = torch.where(last < begun, falls, downward)
        # Going up is going down in the transpose, where left and right change places.
        down = downward | (last - first == 1)
        of_d, of_e = block_frame(d, first, last, down)
        d, e = d.gather(-1, of_d), e.gather(-1, of_e)
        e, has_split, shift = deflated_or_shift(d, e, last - first, roundoff, tolerance)
        span = (last - first).masked_fill(has_split, 0)
        begun = torch.where(span > 1, first, begun)
        d, e, left_c, left_s, right_c, right_s = bidiagonal_sweep(d, e, span, shift)
        d, e = out_of_frame(d, of_d), out_of_frame(e, of_e)
        e = e.masked_fill(e.abs() <= negligible, 0.0)
        if with_vectors:
            u = columns_rotated(u, of_d, left_c.where(down, right_c), left_s.where(down, right_s))
            v = columns_rotated(v, of_d, right_c.where(down, left_c), right_s.where(down, left_s))
        sweeps += 1
    return d, e, u, v


def matrices_of(a: Tensor, rows: int, columns: int):
    """Restates sizes that a branch on the sizes would hide."""
    return a.reshape(a.size()[:-2] + [rows, columns])


def in_corner_of_identity(a: Tensor, rows: int, columns: int):
    padded = torch.constant_pad_nd(a, [0, columns - a.size(-1), 0, rows - a.size(-2)])
    identity = batch_identity(a, rows, columns)
    return torch.where(torch.arange(columns) < a.size(-1), padded, identity)


def singular_factors(matrix: Tensor, full: bool, with_vectors: bool):
    """U, S and V, which is not transposed."""
    rows, columns = matrix.size(-2), matrix.size(-1)
    long, short, is_wide = max(rows, columns), min(rows, columns), rows < columns
    a, scale = scaled_to_one(matrix)
    a = matrices_of(matrix_transposed(a) if is_wide else a, long, short)
    # As in MKL. It changes signs.
    begins_with_qr = rows > columns and rows >= columns * 3 // 2
    outer, outer_taus = a, batch_zeros(a, [short], torch.float64)
    if with_vectors and begins_with_qr:
        outer, outer_taus = householder_qr(a)
        a = outer.triu()
    d, e, inner, inner_taus, basis = bidiagonal_form(a)
    v = batch_identity(a, short, short)
    u = v
    if is_wide:
        d, e, u = upper_from_lower(d, e)
    d, e, u, v = bidiagonal_svd(d, e, u, v, spacing_at_one(matrix) / 2.0, with_vectors)
    values, order = torch.sort(d.abs(), stable=True, dim=-1, descending=True)
    sound = nan_if_failed(e, scale)
    if short == 1:
        u = with_sign_of(u, d.unsqueeze(-2))
    else:
        v = with_sign_of(v, d.unsqueeze(-2))
    u, v = columns_in_order(u, order), columns_in_order(v, order)
    of_short = torch.matmul(basis, u if is_wide else v)
    of_long = in_corner_of_identity(v if is_wide else u, long, long if full else short)
    of_long = times_reflectors(inner, inner_taus, of_long, False)
    if begins_with_qr:
        of_long = times_reflectors(outer, outer_taus, of_long, False)
    u = matrices_of(of_short if is_wide else of_long, rows, rows if full else short)
    v = matrices_of(of_long if is_wide else of_short, columns, columns if full else short)
    return u * sound.unsqueeze(-1), values * scale * sound, v * sound.unsqueeze(-1)


@decomposes("linalg_svdvals")
def singular_values(a: Tensor):
    return singular_factors(in_float64(a), False, False)[1]


@decomposes("linalg_svd")
def svd_with_transposed_v(a: Tensor, full: bool):
    u, values, v = singular_factors(a, full, True)
    return u, values, matrix_transposed(v)


@decomposes("svd")
def svd_with_v(a: Tensor, reduced: bool, with_vectors: bool):
    if with_vectors:
        return singular_factors(a, not reduced, True)
    u = batch_zeros(a, [a.size(-2), a.size(-2)], a.dtype)
    return u, singular_values(a), batch_zeros(a, [a.size(-1), a.size(-1)], a.dtype)
