"""Sweeps of plane rotations over a band, whose diagonal `d` and neighbour `e` are vectors.

`e` ends in a zero, so that both have one length. Each matrix of a batch is at a block of its own,
so a sweep first turns the vectors until that block leads. The zero that ends the block then makes
all later rotations the identity.
"""


def entry_at(x: Tensor, k: int):
    return matrix_column(x, k)


def with_entry(x: Tensor, k: int, value: Tensor):
    return torch.where(column_numbers(x) == k, value, x)


def length_of_pair(x: Tensor, y: Tensor):
    return (x * x + y * y).sqrt()


def unit_pair(x: Tensor, y: Tensor):
    length = one_for_zero(length_of_pair(x, y))
    return x / length, y / length


def plane_rotation(x: Tensor, y: Tensor, follows_x: bool):
    """The cosine and sine that turn (x, y) into (r, 0), and r.

    LAPACK's SVD gives r the sign of x. Its eigensolver does so only where x is the greater.
    """
    length = length_of_pair(x, y)
    r = with_sign_of(length, x if follows_x else x.masked_fill(x.abs() <= y.abs(), 0.0))
    is_idle = (y == 0) | (length == 0)
    return (
        (x / r).masked_fill(is_idle, 1.0),
        (y / r).masked_fill(is_idle, 0.0),
        r.where(~is_idle, x),
    )


def last_block(e: Tensor):
    """The first and last index of the last block that is not diagonal, or else 0 and 0."""
    after = column_numbers(e) + 1
    last = (after * (e != 0).to(torch.int64)).amax([-1], True)
    first = (after * ((e == 0) & (after < last)).to(torch.int64)).amax([-1], True)
    return first, last


def block_frame(d: Tensor, first: Tensor, last: Tensor, downward: Tensor):
    """Indices that bring the block to the front of `d` and of `e`, reversed unless `downward`."""
    steps, size = column_numbers(d), d.size(-1)
    of_d = torch.where(downward, first + steps, last - steps + size) % size
    return of_d, torch.where(downward, of_d, (of_d + size - 1) % size)


def out_of_frame(x: Tensor, frame: Tensor):
    return x.scatter(-1, frame, x)


def product_of_rotations(cosines: Tensor, sines: Tensor):
    """The Hessenberg matrix of rotations in the planes (0, 1), (1, 2) and so on."""
    columns = column_numbers(sines)
    rows, before = columns.unsqueeze(-1), (columns + sines.size(-1) - 1) % max(sines.size(-1), 1)
    links = -sines.index_select(-1, before)
    # An entry has the product of the links from its row to its column.
    logarithms = torch.where(columns > rows, links.abs().log().unsqueeze(-2), 0.0).cumsum(-1)
    signs = in_float64(1 - (links < 0).to(torch.int64).cumsum(-1) % 2 * 2)
    ends = (signs * cosines.index_select(-1, before)).unsqueeze(-1) * (signs * cosines).unsqueeze(
        -2
    )
    below = sines.unsqueeze(-2) * in_float64(rows == columns + 1)
    return torch.where(columns >= rows, ends * logarithms.exp(), below)


def columns_in_order(a: Tensor, order: Tensor):
    return a.gather(-1, order.unsqueeze(-2).expand(a.size()))


def columns_rotated(a: Tensor, frame: Tensor, cosines: Tensor, sines: Tensor):
    rotated = torch.matmul(columns_in_order(a, frame), product_of_rotations(cosines, sines))
    return out_of_frame(rotated, frame.unsqueeze(-2).expand(a.size()))


def scaled_to_one(matrix: Tensor):
    """The scaled matrix and its scale. One that is not finite becomes zero, with a scale of NaN."""
    a = in_float64(matrix)
    scale = one_for_zero(a.abs().sum([-2, -1], True))
    is_lost = ~scale.isfinite()
    return (a / scale).masked_fill(is_lost, 0.0), scale.masked_fill(is_lost, math.nan).squeeze(-1)


def is_unfinished(e: Tensor, sweeps: int):
    """Each value takes two or three sweeps."""
    return bool(e.abs().sum() > 0) and sweeps < 30 * e.size(-1)


def nan_if_failed(e: Tensor, scale: Tensor):
    """A factor of 1 or NaN for each matrix."""
    return torch.ones_like(scale).masked_fill(
        scale.isnan() | (e.abs().sum([-1], True) != 0), math.nan
    )
