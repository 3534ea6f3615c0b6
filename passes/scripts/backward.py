"""The operators that autograd calls, which a trace of `torch.autograd.grad` holds."""


@decomposes("sigmoid_backward")
def sigmoid_backward(grad: Tensor, result: Tensor):
    return grad * (1 - result) * result


@decomposes("tanh_backward")
def tanh_backward(grad: Tensor, result: Tensor):
    return grad * (1 - result * result)


@decomposes("silu_backward")
def silu_backward(grad: Tensor, x: Tensor):
    gate = x.sigmoid()
    return grad * gate * (1 + x * (1 - gate))


@decomposes("mish_backward")
def mish_backward(grad: Tensor, x: Tensor):
    gate = torch.softplus(x).tanh()
    return grad * (gate + x * x.sigmoid() * (1 - gate * gate))


@decomposes("gelu_backward")
def gelu_backward(grad: Tensor, x: Tensor, approximate: str):
    x = widened(x)
    if approximate == "tanh":
        scale = math.sqrt(2 / math.pi)
        gate = (scale * (x + 0.044715 * x * x * x)).tanh()
        return grad * 0.5 * (1 + gate + x * (1 - gate * gate) * scale * (1 + 0.134145 * x * x))
    density = (-0.5 * x * x).exp() / math.sqrt(2 * math.pi)
    return grad * (0.5 * (1 + (x * math.sqrt(0.5)).erf()) + x * density)


@decomposes("softplus_backward")
def softplus_backward(grad: Tensor, x: Tensor, beta: float, threshold: float):
    return torch.where(x * beta > threshold, grad, grad * (x * beta).sigmoid())


@decomposes("threshold_backward")
def threshold_backward(grad: Tensor, x: Tensor, threshold: Number):
    return torch.where(x <= threshold, 0, grad)


@decomposes("hardtanh_backward")
def hardtanh_backward(grad: Tensor, x: Tensor, low: float, high: float):
    return torch.where((x <= low) | (x >= high), 0, grad)


@decomposes("elu_backward")
def elu_backward(grad: Tensor, alpha: float, scale: float, rate: float, is_result: bool, x: Tensor):
    # Without the mask, an overflow on the side not taken would spoil second derivatives.
    curve = (
        x + alpha * scale if is_result else (x.masked_fill(x > 0, 0) * rate).exp() * (alpha * scale)
    )
    return grad * torch.where(x <= 0, curve * rate, scale)


@decomposes("leaky_relu_backward")
def leaky_relu_backward(grad: Tensor, x: Tensor, slope: float, is_result: bool):
    return torch.where(x > 0, grad, grad * slope)


@decomposes("_softmax_backward_data")
def softmax_backward(grad: Tensor, result: Tensor, dim: int, input_dtype: int):
    return result * (grad - (grad * result).sum([dim], True))


@decomposes("_log_softmax_backward_data")
def log_softmax_backward(grad: Tensor, result: Tensor, dim: int, input_dtype: int):
    return grad - result.exp() * grad.sum([dim], True)


@decomposes("slice_backward")
def slice_backward(grad: Tensor, size: list[int], dim: int, start: int, end: int, step: int):
    return grad.new_zeros(size).slice_scatter(grad, dim, start, end, step)


@decomposes("select_backward")
def select_backward(grad: Tensor, size: list[int], dim: int, index: int):
    return grad.new_zeros(size).select_scatter(grad, dim, index)


@decomposes("native_dropout_backward")
def native_dropout_backward(grad: Tensor, mask: Tensor, scale: float):
    return grad * mask * scale
