"""The gamma function's relatives, in float64: a recurrence up to 8, then an asymptotic series."""


def polynomial_in(x: Tensor, coefficients: list[float]):
    """The constant comes first."""
    total = x * coefficients[-1]
    for place in range(2, len(coefficients)):
        total = (total + coefficients[len(coefficients) - place]) * x
    return total + coefficients[0]


def bernoulli_numbers():
    """B2, B4 and so on."""
    return [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]


def log_gamma_of_positive(x: Tensor):
    is_small = x < 8.0
    z = torch.where(is_small, x + 8.0, x)
    # x (x + 1) ... (x + 7), with the factors paired from both ends.
    pair = x * (x + 7.0)
    rising = pair * (pair + 6.0) * (pair + 10.0) * (pair + 12.0)
    numbers = bernoulli_numbers()
    series = polynomial_in(
        1.0 / (z * z), [numbers[k] / ((2 * k + 1) * (2 * k + 2)) for k in range(7)]
    )
    stirling = (z - 0.5) * z.log() - z + 0.5 * math.log(2.0 * math.pi) + series / z
    return (stirling - rising.masked_fill(~is_small, 1.0).log()).masked_fill(
        (x == 1) | (x == 2), 0.0
    )


@decomposes("lgamma.default special_gammaln")
def log_gamma(given: Tensor):
    x = in_float64(given)
    direct = log_gamma_of_positive(torch.where(x < 0, 1.0 - x, x))
    mirrored = -((math.pi * (x - x.round())).sin().abs() / math.pi).log() - direct
    return torch.where(x < 0, mirrored, direct).masked_fill(x.abs() == math.inf, math.inf)


@decomposes("mvlgamma special_multigammaln")
def multivariate_log_gamma(x: Tensor, p: int):
    terms = log_gamma(in_float64(x).unsqueeze(-1) - in_float64(torch.arange(p)) / 2.0)
    return terms.sum([-1]) + p * (p - 1) * math.log(math.pi) / 4.0


@decomposes("digamma special_digamma special_psi")
def digamma(given: Tensor):
    x = in_float64(given)
    positive = torch.where(x < 0, 1.0 - x, x)
    z, numbers = positive + 8.0, bernoulli_numbers()
    series = polynomial_in(1.0 / (z * z), [numbers[k] / (2 * k + 2) for k in range(7)])
    direct = z.log() - (0.5 + series / z) / z
    for k in range(8):
        direct = direct - 1.0 / (positive + k)
    angle = math.pi * (x - x.round())
    mirrored = direct - math.pi * (math.pi / 2.0 - angle.abs()).sin() / angle.sin()
    result = torch.where(x < 0, mirrored.masked_fill(angle == 0, math.nan), direct)
    return torch.where(x == 0, -1.0 / x, result)


def zeta_of_positive(s: Tensor, q: Tensor):
    """Eight terms, and the rest by Euler and Maclaurin."""
    z, numbers = q + 8.0, bernoulli_numbers()
    power = z.pow(-s)
    term = power * s / (2.0 * z)
    rest = power / 2.0
    for k in range(7):
        rest = rest + term * numbers[k]
        term = term * (s + (2 * k + 1)) * (s + (2 * k + 2)) / (z * z * ((2 * k + 3) * (2 * k + 4)))
    total = z.pow(1.0 - s) / (s - 1.0) + rest.masked_fill(power == 0, 0.0)
    for k in range(8):
        total = total + (q + k).pow(-s)
    return total


@decomposes("special_zeta")
def hurwitz_zeta(exponent: Tensor, offset: Tensor):
    s, q = in_float64(exponent), in_float64(offset)
    # The terms below zero are the difference of two more such sums.
    starts = torch.stack([torch.where(q < 0, q - q.floor(), q), q.ceil() - q, 1.0 - q], -1)
    sums = zeta_of_positive(s.unsqueeze(-1), starts)
    sign = 1.0 - 2.0 * (s - (s / 2.0).floor() * 2.0)
    both = sums.select(-1, 0) + sign * sums.select(-1, 1) - sign * sums.select(-1, 2)
    total = torch.where(q < 0, both.masked_fill(s != s.floor(), math.nan), sums.select(-1, 0))
    total = total.masked_fill(q == math.inf, math.nan)
    total = total.masked_fill((q <= 0) & (q == q.floor()), math.inf)
    return total.masked_fill(s < 1, math.nan).masked_fill(s == 1, math.inf)


@decomposes("polygamma special_polygamma")
def polygamma(n: int, given: Tensor):
    x, s = in_float64(given), torch.full([], n + 1, dtype=torch.float64)
    if n == 0:
        return digamma(x)
    if n > 1:
        return hurwitz_zeta(s, x) * log_gamma_of_positive(s).exp() * (n % 2 * 2 - 1)
    direct = zeta_of_positive(s, torch.where(x < 0.5, 1.0 - x, x))
    # torch rounds the angle, and so is finite at the negative poles.
    sine = in_float64(widened(given) * math.pi).sin()
    return torch.where(x < 0.5, (math.pi / sine).square() - direct, direct)


def lower_gamma_series(a: Tensor, x: Tensor):
    term = 1.0 / a
    total, k = term, 1
    while bool((term > total * 1e-16).any()) and k < 2000:
        term = term * x / (a + k)
        total = total + term
        k += 1
    return total


def upper_gamma_fraction(a: Tensor, x: Tensor):
    """Legendre's continued fraction, as the sum of the differences of its convergents."""
    ratio = 1.0 / (x + 1.0 - a)
    term, total, k = ratio, ratio, 1
    while bool((term.abs() > total * 1e-16).any()) and k < 2000:
        weight = (k - a) * k * ratio
        ratio = 1.0 / (x - a + (2 * k + 1) - weight)
        term = term * weight * ratio
        total = total + term
        k += 1
    return total


def gamma_tail_of_large(a: Tensor, x: Tensor):
    """The lesser tail, by Temme's uniform expansion."""
    excess = (x - a) / a
    # Half the square of eta: the series avoids the logarithm's cancellation.
    close = excess * excess * polynomial_in(excess, [1 / 2, -1 / 3, 1 / 4, -1 / 5, 1 / 6])
    is_close = excess.abs() < 3e-3
    half = torch.where(is_close, close, excess - (x / a).log())
    eta = with_sign_of((2.0 * half).sqrt(), excess)
    leading = torch.where(
        is_close, polynomial_in(eta, [-1 / 3, 1 / 12, -2 / 135]), 1.0 / excess - 1.0 / eta
    )
    correction = (leading - (1 / 540 + eta / 288.0) / a) / (2.0 * math.pi * a).sqrt()
    scaled = scaled_erfc_of_positive((a * half).sqrt()) / 2.0 + with_sign_of(correction, excess)
    return (-a * half).exp() * scaled


def incomplete_gamma(shape: Tensor, limit: Tensor, upper: bool):
    a, x = in_float64(shape), in_float64(limit)
    is_large = a > 1e4
    is_below = x < torch.where(is_large, a, a + 1.0)
    is_plain = (a > 0) & (a <= 1e4) & (x > 0) & (x < math.inf)
    # An element that a loop is not for gets operands that end it at once.
    plain = a.masked_fill(~is_plain, 1.0)
    series = lower_gamma_series(plain, x.masked_fill(~(is_plain & is_below), 0.0))
    fraction = upper_gamma_fraction(plain, x.masked_fill(is_below | ~is_plain, 1e30))
    tail = (a * x.log() - x - log_gamma_of_positive(a)).exp() * torch.where(
        is_below, series, fraction
    )
    tail = torch.where(is_large, gamma_tail_of_large(a, x), tail)
    tail = tail.masked_fill((a == 0) | (x == 0) | (a == math.inf) | (x == math.inf), 0.0)
    result = torch.where((is_below & (a != 0)) != upper, tail, 1.0 - tail)
    is_defined = (a >= 0) & (x >= 0) & ((a != x) | ((a > 0) & (a < math.inf)))
    return result.masked_fill(~is_defined, math.nan)


@decomposes("igamma special_gammainc")
def lower_incomplete_gamma(a: Tensor, x: Tensor):
    return incomplete_gamma(a, x, False)


@decomposes("igammac special_gammaincc")
def upper_incomplete_gamma(a: Tensor, x: Tensor):
    return incomplete_gamma(a, x, True)
