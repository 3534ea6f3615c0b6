"""Orthogonal polynomials, by their recurrences: a loop with a trip for each degree."""


def next_polynomial(family: str, x: Tensor, k: int, current: Tensor, previous: Tensor):
    """That of degree k + 1."""
    if family == "chebyshev":
        return 2.0 * x * current - previous
    if family == "hermite_h":
        return 2.0 * x * current - previous * (2 * k)
    if family == "hermite_he":
        return x * current - previous * k
    if family == "laguerre":
        return (((2 * k + 1) - x) * current - previous * k) / (k + 1)
    return (x * current * (2 * k + 1) - previous * k) / (k + 1)


def orthogonal_polynomial(family: str, given: Tensor, n: Tensor, slope: float, offset: float):
    """That of degree 1 is `slope * x + offset`. A degree is truncated; a negative one gives 0."""
    is_double = given.dtype == torch.float64 or n.dtype == torch.float64
    degree = in_float64(n)
    degree = degree.masked_fill(~degree.isfinite(), -1.0).trunc()
    is_lost = degree > math.inf
    if family == "hermite_h" or family == "hermite_he":
        is_lost = degree > (512 if is_double else 128)  # As in torch.
    degree = degree.masked_fill(is_lost, 0.0)
    x = in_float64(given) + torch.zeros_like(degree)
    previous, current = torch.ones_like(x), slope * x + offset
    result = torch.where(degree >= 1, current, in_float64(degree == 0))
    for k in range(1, int(greatest_or_zero(flat(degree)))):
        previous, current = current, next_polynomial(family, x, k, current, previous)
        if not is_double:
            # After an overflow torch goes on to NaN.
            current = torch.where(current.abs() > 3.4028235e38, current * math.inf, current)
        result = torch.where(degree > k, current, result)
    return result.masked_fill(is_lost, math.nan)


def shifted_chebyshev(x: Tensor, n: Tensor, slope: float, offset: float):
    return orthogonal_polynomial("chebyshev", widened(x) * 2.0 - 1.0, n, slope, offset)


@decomposes("special_chebyshev_polynomial_t")
def chebyshev_t(x: Tensor, n: Tensor):
    return orthogonal_polynomial("chebyshev", x, n, 1.0, 0.0)


@decomposes("special_chebyshev_polynomial_u")
def chebyshev_u(x: Tensor, n: Tensor):
    return orthogonal_polynomial("chebyshev", x, n, 2.0, 0.0)


@decomposes("special_chebyshev_polynomial_v")
def chebyshev_v(x: Tensor, n: Tensor):
    return orthogonal_polynomial("chebyshev", x, n, 2.0, -1.0)


@decomposes("special_chebyshev_polynomial_w")
def chebyshev_w(x: Tensor, n: Tensor):
    return orthogonal_polynomial("chebyshev", x, n, 2.0, 1.0)


@decomposes("special_shifted_chebyshev_polynomial_t")
def shifted_chebyshev_t(x: Tensor, n: Tensor):
    return shifted_chebyshev(x, n, 1.0, 0.0)


@decomposes("special_shifted_chebyshev_polynomial_u")
def shifted_chebyshev_u(x: Tensor, n: Tensor):
    return shifted_chebyshev(x, n, 2.0, 0.0)


@decomposes("special_shifted_chebyshev_polynomial_v")
def shifted_chebyshev_v(x: Tensor, n: Tensor):
    return shifted_chebyshev(x, n, 2.0, -1.0)


@decomposes("special_shifted_chebyshev_polynomial_w")
def shifted_chebyshev_w(x: Tensor, n: Tensor):
    return shifted_chebyshev(x, n, 2.0, 1.0)


@decomposes("special_hermite_polynomial_h")
def hermite_h_polynomial(x: Tensor, n: Tensor):
    return orthogonal_polynomial("hermite_h", x, n, 2.0, 0.0)


@decomposes("special_hermite_polynomial_he")
def hermite_he_polynomial(x: Tensor, n: Tensor):
    return orthogonal_polynomial("hermite_he", x, n, 1.0, 0.0)


@decomposes("special_laguerre_polynomial_l")
def laguerre_polynomial(x: Tensor, n: Tensor):
    return orthogonal_polynomial("laguerre", x, n, -1.0, 1.0)


@decomposes("special_legendre_polynomial_p")
def legendre_polynomial(x: Tensor, n: Tensor):
    return orthogonal_polynomial("legendre", x, n, 1.0, 0.0)
