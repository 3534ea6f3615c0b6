"""Elementwise operators that ONNX lacks."""


def in_common_dtype(x: Tensor, y: Tensor):
    """The two need not broadcast. A 0-d tensor counts for less than one with dims."""
    left, right = torch.ones([1] * x.dim(), dtype=x.dtype), torch.ones([1] * y.dim(), dtype=y.dtype)
    dtype = (left * right).dtype
    return x.to(dtype), y.to(dtype)


def in_common_float(x: Tensor, y: Tensor):
    x, y = in_common_dtype(x, y)
    return widened(x), widened(y)


@decomposes("threshold")
def threshold(x: Tensor, limit: Number, value: Number):
    return x.masked_fill(x <= limit, value)


@decomposes("log_sigmoid")
def log_sigmoid(x: Tensor):
    if x.dtype == torch.float64:
        return x.clamp_max(0) - log1p((-x.abs()).exp())
    return -torch.softplus(-x)


@decomposes("logit special_logit")
def logit(x: Tensor, eps: float | None):
    x = widened(x)
    if eps is not None:  # noqa: SIM102
        if eps >= 0:
            x = torch.where(x < eps, eps, x.clamp_max(1 - eps))
    return (x / (1 - x)).log()


@decomposes("exp2 special_exp2")
def exp2(x: Tensor):
    return torch.pow(2.0, widened(x))


@decomposes("expm1 special_expm1")
def expm1(x: Tensor):
    x = widened(x)
    half = (x * 0.5).tanh()
    near = torch.where(x.abs() < 1e-8, x + x * x * 0.5, 2 * half / (1 - half))
    return torch.where(x.abs() < 1, near, x.exp() - 1)


@decomposes("log1p special_log1p")
def log1p(x: Tensor):
    x = widened(x)
    total = x + 1
    return torch.where(x.abs() < 0.5, total.log() - (total - 1 - x) / total, total.log())


@decomposes("erfc special_erfc")
def erfc(x: Tensor):
    # The difference would cancel in the tail, where a continued fraction converges.
    x = widened(x)
    far = x.clamp_min(2)
    fraction = far
    for outer in range(3):
        for inner in range(4):
            fraction = far + (6 - 2 * outer - 0.5 * inner) / fraction
    return torch.where(x <= 2, 1 - x.erf(), (-far * far).exp() / (fraction * 1.772453850905516))


@decomposes("sinc special_sinc")
def sinc(x: Tensor):
    angle = widened(x) * math.pi
    return (angle.sin() / angle).masked_fill(angle == 0, 1)


@decomposes("frac")
def frac(x: Tensor):
    return x - x.trunc()


@decomposes("deg2rad")
def deg2rad(x: Tensor):
    return widened(x) * (math.pi / 180)


@decomposes("rad2deg")
def rad2deg(x: Tensor):
    return widened(x) * (180 / math.pi)


@decomposes("sgn")
def sgn(x: Tensor):
    return x.sign()


@decomposes("signbit")
def signbit(x: Tensor):
    return (x < 0).logical_or(1 / x < 0) if x.is_floating_point() else x < 0


@decomposes("copysign")
def copysign(x: Tensor, y: Tensor):
    # A product keeps the sign of a zero, which ONNX Runtime's `Where` does not.
    x, y = in_common_float(x, y)
    return x.abs() * (1 - 2 * signbit(y).type_as(x))


@decomposes("isposinf")
def isposinf(x: Tensor):
    return widened(x) == math.inf


@decomposes("isneginf")
def isneginf(x: Tensor):
    return widened(x) == -math.inf


@decomposes("atan2 arctan2")
def atan2(y: Tensor, x: Tensor):
    y, x = in_common_float(y, x)
    angle = torch.where(y.abs() == x.abs(), (y != 0).type_as(y), (y / x).abs()).atan()
    return copysign(torch.where(signbit(x), math.pi - angle, angle), y)


@decomposes("hypot")
def hypot(x: Tensor, y: Tensor):
    x, y = in_common_float(x, y)
    x, y = x.abs(), y.abs()
    longer, shorter = torch.where(x > y, x, y), torch.where(x > y, y, x)
    ratio = (shorter / longer).masked_fill(shorter == 0, 0)
    return (longer * (1 + ratio * ratio).sqrt()).masked_fill(
        (x == math.inf).logical_or(y == math.inf), math.inf
    )


@decomposes("logaddexp")
def logaddexp(x: Tensor, y: Tensor):
    x, y = in_common_float(x, y)
    # Equal infinities have no difference.
    gap = (x - y).abs().masked_fill(x == y, 0)
    return torch.maximum(x, y) + log1p((-gap).exp())


@decomposes("xlogy special_xlogy")
def xlogy(x: Tensor, y: Tensor):
    x, y = in_common_float(x, y)
    return (x * y.log()).masked_fill((x == 0).logical_and(~y.isnan()), 0)


@decomposes("fmax")
def fmax(x: Tensor, y: Tensor):
    x, y = in_common_dtype(x, y)
    if not x.is_floating_point():
        return torch.maximum(x, y)
    return torch.where((x >= y).logical_or(y.isnan()), x, y)


@decomposes("fmin")
def fmin(x: Tensor, y: Tensor):
    x, y = in_common_dtype(x, y)
    if not x.is_floating_point():
        return torch.minimum(x, y)
    return torch.where((x <= y).logical_or(y.isnan()), x, y)


@decomposes("isclose")
def isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool):
    error = (floating(x) - floating(y)).abs()
    allowed = atol + (rtol * floating(y)).abs()
    close = (x == y).logical_or(error.isfinite().logical_and(error <= allowed))
    return close.logical_or(x.isnan().logical_and(y.isnan())) if equal_nan else close


@decomposes("addcdiv")
def addcdiv(x: Tensor, top: Tensor, bottom: Tensor, factor: Number):
    top, bottom = in_common_dtype(top, bottom)
    if x.dtype == torch.float64:
        top = top.to(torch.float64)
    return x + widened(top) * factor / bottom


@decomposes("_add_relu")
def add_relu(x: Tensor, y: Tensor, factor: Number):
    return torch.add(x, y, alpha=factor).relu()


@decomposes("bitwise_left_shift __lshift__.Tensor __lshift__.Scalar")
def shift_left(x: Tensor, bits: Tensor):
    # ONNX shifts no signed integers. A product wraps as a shift does, and 2**63 takes two.
    x, bits = in_common_dtype(x, bits)
    bits = bits.to(torch.int64)
    is_inside = (bits >= 0).logical_and(bits < 64).to(torch.int64)
    is_last = (bits == 63).to(torch.int64)
    factor = torch.pow(2, bits * is_inside - is_last) * (is_inside + is_last)
    return x.to(torch.int64) * factor


@decomposes("bitwise_right_shift __rshift__.Tensor __rshift__.Scalar")
def shift_right(x: Tensor, bits: Tensor):
    # A count that is negative or too large leaves only the sign.
    x, bits = in_common_dtype(x, bits)
    x, bits = x.to(torch.int64), bits.to(torch.int64)
    is_inside = (bits >= 0).logical_and(bits < 63)
    shifted = torch.floor_divide(x, torch.pow(2, bits * is_inside.to(torch.int64)))
    return torch.where(is_inside, shifted, -(x < 0).to(torch.int64))


@decomposes(
    "_cast_Byte _cast_Char _cast_Short _cast_Int _cast_Long _cast_Half _cast_Float _cast_Double"
)
def cast_as_named(x: Tensor):
    """Every result is cast to the dtype that its operator gives."""
    return x
