"""Norms, powers and products of matrices."""


def norm_of_matrices(a: Tensor, order: float):
    if abs(order) == 2.0:
        sizes = singular_values(a)
    else:
        sizes = widened(a).abs().sum([-2 if abs(order) == 1.0 else -1])
    return greatest_or_zero(sizes) if order > 0.0 else sizes.amin([-1])


def matrices_at(x: Tensor, dims: list[int], dtype: int | None):
    return (x if dtype is None else x.to(dtype)).movedim(dims, [-2, -1])


def with_matrix_dims(norms: Tensor, dims: list[int], keepdim: bool):
    if not keepdim:
        return norms
    return norms.unsqueeze(-1).unsqueeze(-1).movedim([-2, -1], dims)


@decomposes("linalg_matrix_norm.default")
def matrix_norm(x: Tensor, order: float, dims: list[int], keepdim: bool, dtype: int | None):
    return with_matrix_dims(norm_of_matrices(matrices_at(x, dims, dtype), order), dims, keepdim)


@decomposes("linalg_matrix_norm.str_ord linalg_norm.ord_str")
def named_matrix_norm(
    x: Tensor, order: str, given: list[int] | None, keepdim: bool, dtype: int | None
):
    dims = [-2, -1] if given is None else given
    if order == "fro":
        return torch.linalg_vector_norm(x, 2, dims, keepdim, dtype=dtype)
    return with_matrix_dims(singular_values(matrices_at(x, dims, dtype)).sum([-1]), dims, keepdim)


@decomposes("linalg_norm.default")
def vector_or_matrix_norm(
    x: Tensor, order: Number | None, dims: list[int] | None, keepdim: bool, dtype: int | None
):
    if order is None:
        return torch.linalg_vector_norm(x, 2, dims, keepdim, dtype=dtype)
    if (x.dim() if dims is None else len(dims)) == 2:
        return matrix_norm(x, float(order), [0, 1] if dims is None else dims, keepdim, dtype)
    return torch.linalg_vector_norm(x, order, dims, keepdim, dtype=dtype)


@decomposes("nuclear_norm.default")
def nuclear_norm(x: Tensor, keepdim: bool):
    return named_matrix_norm(x, "nuc", None, keepdim, None)


@decomposes("nuclear_norm.dim")
def nuclear_norm_over(x: Tensor, dims: list[int], keepdim: bool):
    return named_matrix_norm(x, "nuc", dims, keepdim, None)


def infinite_if_singular(condition: Tensor):
    return condition.masked_fill(condition.isnan(), math.inf)


@decomposes("linalg_cond.default")
def condition_number(a: Tensor, given: Number | None):
    order = 2.0 if given is None else float(given)
    if abs(order) == 2.0:
        values = singular_values(a)
        greatest = greatest_or_zero(values)
        least = values.masked_fill(column_numbers(values) != values.size(-1) - 1, 0.0).sum([-1])
        ratio = greatest / least if order > 0.0 else least / greatest
        return ratio.masked_fill(torch.full([], values.size(-1)) == 0, 0.0)
    inverse, _ = matrix_inverse(a)
    return infinite_if_singular(norm_of_matrices(a, order) * norm_of_matrices(inverse, order))


@decomposes("linalg_cond.p_str")
def named_condition_number(a: Tensor, order: str):
    if order == "nuc":
        values = singular_values(a)
        return values.sum([-1]) * values.reciprocal().sum([-1])
    inverse, _ = matrix_inverse(a)
    squares = in_float64(a).square().sum([-2, -1]) * inverse.square().sum([-2, -1])
    return infinite_if_singular(squares.sqrt())


@decomposes("matrix_power linalg_matrix_power")
def matrix_power(a: Tensor, exponent: int):
    if exponent == 0:
        return batch_identity(a, a.size(-1), a.size(-1))
    base = in_float64(a) if a.is_floating_point() else a
    if exponent < 0:
        base, _ = matrix_inverse(a)
    power = base
    squarings = int(math.log(abs(exponent) + 0.5) / math.log(2.0))
    for step in range(squarings):
        power = torch.matmul(power, power)
        if (abs(exponent) >> (squarings - 1 - step)) % 2 == 1:
            power = torch.matmul(power, base)
    return power


@decomposes("matrix_exp linalg_matrix_exp")
def matrix_exponential(matrix: Tensor):
    """Taylor's series of the matrix halved to a norm of 1/32, then squared as often."""
    a = in_float64(matrix)
    norm = norm_of_matrices(a, 1.0).unsqueeze(-1).unsqueeze(-1)
    halvings = (norm.log() / math.log(2.0) + 6.0).floor().clamp_min(0.0)
    halvings = halvings.masked_fill(~norm.isfinite(), 0.0)
    a = a * torch.pow(0.5, halvings)
    identity = batch_identity(a, a.size(-1), a.size(-1))
    power = identity
    for step in range(8):
        power = identity + torch.matmul(a / (8 - step), power)
    for step in range(int(greatest_or_zero(flat(halvings)))):
        power = torch.where(halvings > step, torch.matmul(power, power), power)
    return power


@decomposes("linalg_multi_dot chain_matmul")
def chain_product(matrices: list[Tensor]):
    result = matrices[0]
    for place in range(1, len(matrices)):
        result = torch.matmul(result, matrices[place])
    return result


@decomposes("linalg_vecdot")
def vector_dot(x: Tensor, y: Tensor, dim: int):
    return (x * y).sum([dim])


@decomposes("linalg_vander")
def rising_powers(x: Tensor, columns: int | None):
    x = x.unsqueeze(0) if x.dim() == 0 else x
    count = x.size(-1) if columns is None else columns
    factors = x.unsqueeze(-1).expand(x.size() + [count])
    return factors.masked_fill(torch.arange(count) == 0, 1).cumprod(-1)


@decomposes("vander")
def vandermonde(x: Tensor, columns: int | None, increasing: bool):
    powers = rising_powers(x, columns)
    return powers if increasing else powers.flip([-1])
