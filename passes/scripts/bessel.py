"""Bessel and Airy functions, in float64: power series near zero, and else the midpoint rule.

The rule converges exponentially for these integrands, which are periodic or Gaussian.
"""


def scaled_bessel_i(given: Tensor, order: int):
    """Poisson's integral, over the angles at which its integrand is not negligible."""
    x = in_float64(given)
    size = x.abs().unsqueeze(-1)
    span = (12.0 / size.sqrt()).clamp_max(math.pi)
    haversine = (span * midpoints(16, 1 / 32)).sin().square()
    terms = (-2.0 * haversine * size).exp() * span
    if order == 1:
        terms = terms * (4.0 * haversine * (1.0 - haversine) * x.unsqueeze(-1))
    return (terms.sum([-1]) / (16.0 * math.pi)).masked_fill(x.abs() == math.inf, 0.0)


@decomposes("special_i0e")
def scaled_bessel_i0(x: Tensor):
    return scaled_bessel_i(x, 0)


@decomposes("special_i1e")
def scaled_bessel_i1(x: Tensor):
    return scaled_bessel_i(x, 1)


@decomposes("i0 special_i0 special_modified_bessel_i0")
def bessel_i0(x: Tensor):
    return scaled_bessel_i(x, 0) * in_float64(x).abs().exp()


@decomposes("special_i1 special_modified_bessel_i1")
def bessel_i1(x: Tensor):
    return scaled_bessel_i(x, 1) * in_float64(x).abs().exp()


@decomposes("kaiser_window.beta")
def kaiser_window(length: int, periodic: bool, beta: float):
    last = length if periodic and length != 1 else length - 1
    offsets = (in_float64(torch.arange(length)) * 2.0 - last) / max(last, 1)
    peak = torch.full([], beta, dtype=torch.float64)
    return bessel_i0(peak * (1.0 - offsets * offsets).sqrt()) / bessel_i0(peak)


@decomposes("kaiser_window.periodic")
def kaiser_window_of_usual_beta(length: int, periodic: bool):
    return kaiser_window(length, periodic, 12.0)


@decomposes("kaiser_window.default")
def usual_kaiser_window(length: int):
    return kaiser_window(length, True, 12.0)


def bessel_series(x: Tensor, order: int, sign: float):
    """Up to 4: J (or I, for a positive sign), and the logarithmic series in Y (or K)."""
    square = sign * x * x / 4.0
    term = torch.ones_like(x) if order == 0 else x / 2.0
    harmonic = order / 2.0
    total, weighted = term, term * harmonic
    for k in range(1, 17):
        term = term * square / (k * (k + order))
        harmonic = harmonic + 0.5 / k + 0.5 / (k + order)
        total, weighted = total + term, weighted + term * harmonic
    euler = 0.5772156649015329
    return total, total * ((x / 2.0).log() + euler) - weighted


def gaussian_rule():
    """Nodes and weights for the integral of an even function times exp(-u^2), over all u."""
    nodes = midpoints(18, 0.35)
    return nodes, 0.7 * (-nodes * nodes).exp()


def bessel_k(given: Tensor, order: int, scaled: bool):
    x = in_float64(given)
    _, series = bessel_series(x, order, 1.0)
    near = -series if order == 0 else series + 1.0 / x
    nodes, weights = gaussian_rule()
    terms = weights / (nodes * nodes + 2.0 * x.unsqueeze(-1)).sqrt()
    if order == 1:
        terms = terms * (1.0 + nodes * nodes / x.unsqueeze(-1))
    far = terms.sum([-1])
    if scaled:
        near = near * x.exp()
    else:
        far = far * (-x).exp()
    return torch.where(x < 4.0, near, far).masked_fill(x == 0, math.inf)


@decomposes("special_modified_bessel_k0")
def bessel_k0(x: Tensor):
    return bessel_k(x, 0, False)


@decomposes("special_modified_bessel_k1")
def bessel_k1(x: Tensor):
    return bessel_k(x, 1, False)


@decomposes("special_scaled_modified_bessel_k0")
def scaled_bessel_k0(x: Tensor):
    return bessel_k(x, 0, True)


@decomposes("special_scaled_modified_bessel_k1")
def scaled_bessel_k1(x: Tensor):
    return bessel_k(x, 1, True)


def lagging_wave(x: Tensor):
    """The cosine and sine of x - pi/4, times sqrt(2). Subtracting first would round a large x."""
    sine, cosine = x.sin(), 1.0 - 2.0 * (x / 2.0).sin().square()
    return sine + cosine, sine - cosine


def hankel_parts(x: Tensor, order: int):
    """J and Y from 4 on, by Hankel's integral of (1 + i u^2 / 2x) to the power of order - 1/2."""
    nodes, weights = gaussian_rule()
    slope = nodes * nodes / (2.0 * x.unsqueeze(-1))
    modulus = (1.0 + slope * slope).sqrt()
    real = ((modulus + 1.0) / 2.0).sqrt()
    imaginary = slope / (2.0 * real)
    if order == 0:
        p, q = real / modulus, -imaginary / modulus
    else:
        p, q = 2.0 * nodes * nodes * imaginary, -2.0 * nodes * nodes * real
    p, q = (p * weights).sum([-1]), (q * weights).sum([-1])
    cosine, sine = lagging_wave(x)
    scale = math.pi * x.sqrt()
    return (p * cosine - q * sine) / scale, (p * sine + q * cosine) / scale


def bessel_j(given: Tensor, order: int):
    x = in_float64(given)
    far = hankel_parts(x.abs(), order)[0]
    far = far if order == 0 else with_sign_of(far, x)
    return torch.where(x.abs() < 4.0, bessel_series(x, order, -1.0)[0], far)


def bessel_y(given: Tensor, order: int):
    x = in_float64(given)
    _, series = bessel_series(x, order, -1.0)
    near = (series if order == 0 else series - 1.0 / x) * (2.0 / math.pi)
    return torch.where(x < 4.0, near, hankel_parts(x, order)[1]).masked_fill(x == 0, -math.inf)


@decomposes("special_bessel_j0")
def bessel_j0(x: Tensor):
    return bessel_j(x, 0)


@decomposes("special_bessel_j1")
def bessel_j1(x: Tensor):
    return bessel_j(x, 1)


@decomposes("special_bessel_y0")
def bessel_y0(x: Tensor):
    return bessel_y(x, 0)


@decomposes("special_bessel_y1")
def bessel_y1(x: Tensor):
    return bessel_y(x, 1)


@decomposes("special_spherical_bessel_j0")
def spherical_bessel_j0(given: Tensor):
    x = in_float64(given)
    return (x.sin() / x).masked_fill(x == 0, 1.0).masked_fill(x.abs() == math.inf, 0.0)


def airy_series(x: Tensor):
    cube = x * x * x
    # Ai(0) and Ai'(0) begin the two series.
    even, odd = torch.full_like(x, 0.3550280538878172), x * -0.2588194037928068
    total = even + odd
    for k in range(1, 29):
        even, odd = even * cube / (3 * k * (3 * k - 1)), odd * cube / (3 * k * (3 * k + 1))
        total = total + even + odd
    return total


@decomposes("special_airy_ai")
def airy_ai(given: Tensor):
    """Far from zero, the integral of exp(-u^2) cos(u^3 / 3 x^(3/4)), continued to negative x."""
    x = in_float64(given)
    root = x.abs().sqrt()
    phase, scale = x.abs() * root * (2 / 3), 2.0 * math.pi * root.sqrt()
    nodes, weights = gaussian_rule()
    angle = nodes * nodes * nodes / (3.0 * root * root.sqrt()).unsqueeze(-1)
    decaying = ((angle + math.pi / 2.0).sin() * weights).sum([-1]) * (-phase).exp()
    w = angle * math.sqrt(0.5)
    p = ((w + math.pi / 2.0).sin() * (w.exp() + (-w).exp()) * weights).sum([-1])
    q = (w.sin() * (w.exp() - (-w).exp()) * weights).sum([-1])
    cosine, sine = lagging_wave(phase)
    far = torch.where(x > 0, decaying, (p * cosine + q * sine) * math.sqrt(0.5)) / scale
    return torch.where((x > -7.0) & (x < 4.0), airy_series(x), far).masked_fill(
        x == math.inf, math.nan
    )
