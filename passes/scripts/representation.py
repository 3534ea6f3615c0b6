"""Elementwise operators on exponents, divisors, and real numbers taken as complex ones."""


@decomposes("float_power.Tensor_Tensor")
def float_power(x: Tensor, exponent: Tensor):
    return x.to(torch.float64).pow(exponent.to(torch.float64))


@decomposes("float_power.Tensor_Scalar")
def float_power_by_number(x: Tensor, exponent: float):
    return x.to(torch.float64).pow(exponent)


@decomposes("float_power.Scalar")
def float_power_of_number(x: float, exponent: Tensor):
    return torch.pow(x, exponent.to(torch.float64))


def times_power_of_two(x: Tensor, exponent: Tensor):
    """In float64, and in two steps, since the power alone may overflow."""
    exponent = exponent.to(torch.float64).clamp(-2046, 2046)
    half = (exponent / 2).floor()
    return x.to(torch.float64) * torch.pow(2.0, half) * torch.pow(2.0, exponent - half)


@decomposes("ldexp.Tensor")
def ldexp(x: Tensor, exponent: Tensor):
    if exponent.is_floating_point():
        return x * torch.pow(2.0, exponent)
    return times_power_of_two(x, exponent)


@decomposes("frexp.Tensor")
def frexp(x: Tensor):
    ordinary = x.isfinite() & (x != 0)
    size = torch.where(ordinary, x.to(torch.float64).abs(), 0.5)
    # The logarithm may be rounded across an integer.
    guess = size.log2().floor() + 1
    scaled = times_power_of_two(size, -guess)
    exponent = torch.where(scaled >= 1, guess + 1, torch.where(scaled < 0.5, guess - 1, guess))
    return times_power_of_two(x, -exponent), exponent


def float_format(x: Tensor):
    """The bits of the mantissa, the exponent of the least number, and that which overflows."""
    if x.dtype == torch.float64:
        return 53, -1074, 1024
    if x.dtype == torch.float32:
        return 24, -149, 128
    return (11, -24, 16) if x.dtype == torch.float16 else (8, -133, 128)


@decomposes("nextafter")
def nextafter(x: Tensor, goal: Tensor):
    dtype = (x + goal).dtype
    x, goal = x.to(dtype), goal.to(dtype).to(torch.float64)
    bits, least, most = float_format(x)
    x = x.to(torch.float64)
    mantissa, exponent = frexp(x.abs())
    inward = torch.where(x > 0, goal < x, goal > x) & (x != 0)
    # Numbers are twice as dense below a power of two.
    exponent = torch.where(inward & (mantissa == 0.5), exponent - 1, exponent)
    step = torch.pow(2.0, (exponent - bits).clamp_min(least).masked_fill(x == 0, least))
    size = torch.where(inward, x.abs() - step, x.abs() + step)
    size = size.masked_fill(x.isinf(), (2 - 2.0 ** (1 - bits)) * 2.0 ** (most - 1))
    moved = size * torch.where(x == 0, goal, x).sign()
    return torch.where(x == goal, goal, moved).masked_fill(x.isnan() | goal.isnan(), math.nan)


@decomposes("heaviside")
def heaviside(x: Tensor, at_zero: Tensor):
    return torch.where(x == 0, at_zero, (x > 0).to(x.dtype))


@decomposes("logaddexp2")
def logaddexp2(a: Tensor, b: Tensor):
    gap = widened(a - b).abs().masked_fill(a == b, 0)
    return torch.maximum(a, b) + torch.log1p(torch.exp2(-gap)) / math.log(2.0)


@decomposes("gcd.default")
def gcd(x: Tensor, y: Tensor):
    a, b = torch.broadcast_tensors([x.to(torch.int64).abs(), y.to(torch.int64).abs()])
    while bool((b != 0).any()):
        done = b == 0
        a, b = torch.where(done, a, b), a % b.masked_fill(done, 1)
    return a


@decomposes("lcm")
def lcm(a: Tensor, b: Tensor):
    # The product wraps in the operands' dtype before it loses its sign.
    return (a.to(torch.int64) // gcd(a, b).clamp_min(1) * b).to((a + b).dtype).abs()


@decomposes("isreal")
def isreal_of_real(x: Tensor):
    return torch.ones_like(x, dtype=torch.bool)


@decomposes("real conj _conj conj_physical _conj_physical alias_copy detach_copy")
def same_tensor(x: Tensor):
    return x.clone()


@decomposes("angle.default")
def angle_of_real(x: Tensor):
    x = floating(x)
    return torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)
