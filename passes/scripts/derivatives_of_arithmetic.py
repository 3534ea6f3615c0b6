"""Derivatives of elementwise operators. At a kink, each gives what torch's autograd does."""


@differentiates("add")
def add_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor, alpha: float = 1.0):
    return grad, grad if alpha == 1 else grad * alpha


@differentiates("sub subtract")
def sub_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor, alpha: float = 1.0):
    return grad, grad * -alpha


@differentiates("rsub")
def rsub_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor, alpha: float = 1.0):
    return grad * -alpha, grad


@differentiates("mul multiply")
def mul_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    return grad * b, grad * a


@differentiates("div divide true_divide")
def div_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor, rounding: str | None = None):
    if rounding is not None:
        return torch.zeros_like(grad), torch.zeros_like(grad)
    return grad / b, -grad * (result / b)


@differentiates("remainder")
def remainder_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    return grad, -grad * torch.div(a, b, rounding_mode="floor")


@differentiates("fmod")
def fmod_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    return grad, -grad * torch.div(a, b, rounding_mode="trunc")


@differentiates("addcmul")
def addcmul_derivative(grad: Tensor, result: Tensor, x: Tensor, a: Tensor, b: Tensor, value: float):
    return grad, grad * b * value, grad * a * value


@differentiates("addcdiv")
def addcdiv_derivative(grad: Tensor, result: Tensor, x: Tensor, a: Tensor, b: Tensor, value: float):
    return grad, grad * value / b, -grad * value * a / (b * b)


@differentiates("lerp")
def lerp_derivative(grad: Tensor, result: Tensor, start: Tensor, end: Tensor, weight: Tensor):
    return grad * (1 - weight), grad * weight, grad * (end - start)


@differentiates("pow.Tensor_Scalar")
def power_derivative(grad: Tensor, result: Tensor, x: Tensor, exponent: float):
    if exponent == 0:
        return torch.zeros_like(grad)
    return grad * (exponent * (x if exponent == 2 else x.pow(exponent - 1)))


@differentiates("pow.Tensor_Tensor pow.Scalar")
def pow_derivative(grad: Tensor, result: Tensor, x: Tensor, exponent: Tensor):
    x, exponent = x.type_as(result), exponent.type_as(result)
    by_base = torch.where(exponent == 0, 0, grad * (exponent * x.pow(exponent - 1)))
    return by_base, grad * torch.where((x == 0) & (exponent >= 0), 0, result * x.log())


@differentiates("floor ceil round trunc fix sign sgn")
def step_derivative(grad: Tensor, result: Tensor):
    return torch.zeros_like(grad)


@differentiates("neg negative")
def neg_derivative(grad: Tensor, result: Tensor):
    return -grad


@differentiates("abs absolute")
def abs_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * x.sign()


@differentiates("square")
def square_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * (2 * x)


@differentiates("reciprocal")
def reciprocal_derivative(grad: Tensor, result: Tensor):
    return -grad * (result * result)


@differentiates("sqrt")
def sqrt_derivative(grad: Tensor, result: Tensor):
    return grad / (2 * result)


@differentiates("rsqrt")
def rsqrt_derivative(grad: Tensor, result: Tensor):
    return -0.5 * grad * (result * result * result)


@differentiates("exp")
def exp_derivative(grad: Tensor, result: Tensor):
    return grad * result


@differentiates("exp2")
def exp2_derivative(grad: Tensor, result: Tensor):
    return grad * result * math.log(2.0)


@differentiates("expm1")
def expm1_derivative(grad: Tensor, result: Tensor):
    return grad * (result + 1)


@differentiates("log")
def log_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad / x


@differentiates("log2")
def log2_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad / (x * math.log(2.0))


@differentiates("log10")
def log10_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad / (x * math.log(10.0))


@differentiates("log1p")
def log1p_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad / (x + 1)


@differentiates("logaddexp")
def logaddexp_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    return grad * (a - b).sigmoid(), grad * (b - a).sigmoid()


@differentiates("erf special_erf")
def erf_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * (-x * x).exp() * (2 / math.sqrt(math.pi))


@differentiates("erfc special_erfc")
def erfc_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return -erf_derivative(grad, result, x)


@differentiates("sin")
def sin_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * x.cos()


@differentiates("cos")
def cos_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return -grad * x.sin()


@differentiates("tan")
def tan_derivative(grad: Tensor, result: Tensor):
    return grad * (1 + result * result)


@differentiates("asin arcsin")
def asin_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * (1 - x * x).rsqrt()


@differentiates("acos arccos")
def acos_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return -grad * (1 - x * x).rsqrt()


@differentiates("atan arctan")
def atan_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad / (1 + x * x)


@differentiates("atan2 arctan2")
def atan2_derivative(grad: Tensor, result: Tensor, y: Tensor, x: Tensor):
    squares = x * x + y * y
    share = grad / squares.masked_fill(squares == 0, 1)
    return share * x, -share * y


@differentiates("hypot")
def hypot_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    return grad * (a / result), grad * (b / result)


@differentiates("sinh")
def sinh_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * x.cosh()


@differentiates("cosh")
def cosh_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * x.sinh()


@differentiates("asinh arcsinh")
def asinh_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * (x * x + 1).rsqrt()


@differentiates("acosh arccosh")
def acosh_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * (x * x - 1).rsqrt()


@differentiates("atanh arctanh")
def atanh_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad / (1 - x * x)


@differentiates("where.self where.ScalarSelf where.ScalarOther")
def where_derivative(grad: Tensor, result: Tensor, condition: Tensor):
    return grad, torch.where(condition, grad, 0), torch.where(condition, 0, grad)


@differentiates("masked_fill")
def masked_fill_derivative(grad: Tensor, result: Tensor, x: Tensor, mask: Tensor):
    return torch.where(mask, 0, grad), grad, torch.where(mask, grad, 0)


@differentiates("nan_to_num")
def nan_to_num_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * x.isfinite()


@differentiates("maximum max.other")
def maximum_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    share = torch.where(a == b, grad / 2, grad)
    return share.masked_fill(a < b, 0), share.masked_fill(a > b, 0)


@differentiates("minimum min.other")
def minimum_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    return maximum_derivative(grad, result, b, a)


@differentiates("sinc special_sinc")
def sinc_derivative(grad: Tensor, result: Tensor, x: Tensor):
    # The difference would cancel near 0.
    angle = x * math.pi
    near = angle * (angle * angle * (1 / 30 - angle * angle / 840) - 1 / 3) * math.pi
    is_near = angle.abs() < (0.02 if x.dtype == torch.float64 else 0.3)
    return grad * torch.where(is_near, near, (angle.cos() - result) / x.masked_fill(is_near, 1))


@differentiates("xlogy special_xlogy")
def xlogy_derivative(grad: Tensor, result: Tensor, x: Tensor, y: Tensor):
    return torch.xlogy(grad, y).masked_fill((x == 0) & (y <= 0), 0), grad * x / y


@differentiates("logit special_logit")
def logit_derivative(grad: Tensor, result: Tensor, x: Tensor, eps: float | None):
    slope = grad / (x * (1 - x))
    if eps is None:
        return slope.masked_fill((x < 0) | (x > 1), math.nan)
    return slope.masked_fill((x < eps) | (x > 1 - eps), 0)


@differentiates("erfinv special_erfinv")
def erfinv_derivative(grad: Tensor, result: Tensor):
    return grad * (result * result).exp() * (math.sqrt(math.pi) / 2)


@differentiates("lgamma special_gammaln")
def lgamma_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * x.digamma()


@differentiates("digamma special_digamma special_psi")
def digamma_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * torch.polygamma(1, x)
