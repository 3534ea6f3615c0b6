"""The error function's relatives, in float64, and the other names of elementary functions."""


def midpoints(count: int, step: float):
    return (in_float64(torch.arange(count)) + 0.5) * step


def scaled_erfc_of_positive(x: Tensor):
    """The midpoint rule for the integral of x exp(-t^2) / (t^2 + x^2), and its pole's residue."""
    squares, each = midpoints(12, 0.5).square(), x.abs().unsqueeze(-1)
    rule = ((-squares).exp() / (squares / each + each)).sum([-1]) / math.pi
    residue = 2.0 * (x * x).exp() / (1.0 + (4.0 * math.pi * x).exp())
    return rule + residue.masked_fill(x > 2.0 * math.pi, 0.0)


@decomposes("special_erfcx")
def scaled_erfc(given: Tensor):
    x = in_float64(given)
    direct = scaled_erfc_of_positive(x.abs())
    return torch.where(x < 0, 2.0 * (x * x).exp() - direct, direct)


@decomposes("special_ndtr")
def normal_distribution(given: Tensor):
    x = in_float64(given)
    tail = scaled_erfc_of_positive(x.abs() * math.sqrt(0.5)) * (-0.5 * x * x).exp() / 2.0
    return torch.where(x < 0, tail, 1.0 - tail)


@decomposes("special_log_ndtr")
def log_normal_distribution(given: Tensor):
    x = in_float64(given)
    scaled, exponent = scaled_erfc_of_positive(x.abs() * math.sqrt(0.5)) / 2.0, -0.5 * x * x
    return torch.where(x < 0, scaled.log() + exponent, torch.log1p(-scaled * exponent.exp()))


def inverse_erf_of(y: Tensor, tail: Tensor):
    """`tail` is 1 - |y|, which the caller may know better."""
    # Winitzki's estimate has three digits, and each of Halley's steps on log(erfc) triples them.
    logarithm = (tail * (2.0 - tail)).log()
    middle = 2.0 / (math.pi * 0.147) + logarithm / 2.0
    t = ((middle * middle - logarithm / 0.147).sqrt() - middle).sqrt()
    for _ in range(2):
        scaled = scaled_erfc_of_positive(t)
        slope = 2.0 / math.sqrt(math.pi) / scaled
        step = (scaled.log() - t * t - tail.log()) / slope
        t = t + step / (1.0 - step * (t - slope / 2.0))
    w = y * (math.sqrt(math.pi) / 2.0)
    series = w * polynomial_in(w * w, [1.0, 1 / 3, 7 / 30, 127 / 630])
    return torch.where(y.abs() < 0.01, series, with_sign_of(t.masked_fill(tail == 0, math.inf), y))


@decomposes("erfinv special_erfinv")
def inverse_erf(given: Tensor):
    y = in_float64(given)
    return inverse_erf_of(y, 1.0 - y.abs())


@decomposes("special_ndtri")
def normal_quantile(given: Tensor):
    p = in_float64(given)
    return math.sqrt(2.0) * inverse_erf_of(2.0 * p - 1.0, 2.0 * torch.where(p < 0.5, p, 1.0 - p))


@decomposes("special_entr")
def entropy_term(given: Tensor):
    x = widened(given)
    return (-x * x.log()).masked_fill(x == 0, 0.0).masked_fill(x < 0, -math.inf)


@decomposes("special_xlog1py")
def x_log1p_y(x: Tensor, y: Tensor):
    result = in_float64(x) * torch.log1p(in_float64(y))
    return result.masked_fill((x == 0) & ~in_float64(y).isnan(), 0.0)


@decomposes("special_erfc")
def special_erfc(x: Tensor):
    return torch.erfc(x)


@decomposes("special_expm1")
def special_expm1(x: Tensor):
    return torch.expm1(x)


@decomposes("special_log1p")
def special_log1p(x: Tensor):
    return torch.log1p(x)


@decomposes("special_exp2")
def special_exp2(x: Tensor):
    return torch.exp2(x)


@decomposes("special_sinc")
def special_sinc(x: Tensor):
    return torch.sinc(x)


@decomposes("special_xlogy")
def special_xlogy(x: Tensor, y: Tensor):
    return torch.xlogy(x, y)
