"""Derivatives of activation functions."""


@differentiates("sigmoid special_expit")
def sigmoid_derivative(grad: Tensor, result: Tensor):
    return sigmoid_backward(grad, result)


@differentiates("tanh")
def tanh_derivative(grad: Tensor, result: Tensor):
    return tanh_backward(grad, result)


@differentiates("log_sigmoid")
def log_sigmoid_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad * (-x).sigmoid()


@differentiates("silu")
def silu_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return silu_backward(grad, x)


@differentiates("mish")
def mish_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return mish_backward(grad, x)


@differentiates("gelu")
def gelu_derivative(grad: Tensor, result: Tensor, x: Tensor, approximate: str):
    return gelu_backward(grad, x, approximate)


@differentiates("softplus")
def softplus_derivative(grad: Tensor, result: Tensor, x: Tensor, beta: float, threshold: float):
    return softplus_backward(grad, x, beta, threshold)


@differentiates("relu threshold")
def threshold_derivative(grad: Tensor, result: Tensor, x: Tensor, threshold: float = 0.0):
    return threshold_backward(grad, x, threshold)


@differentiates("hardtanh relu6")
def hardtanh_derivative(
    grad: Tensor, result: Tensor, x: Tensor, low: float = 0.0, high: float = 6.0
):
    return hardtanh_backward(grad, x, low, high)


@differentiates("leaky_relu")
def leaky_relu_derivative(grad: Tensor, result: Tensor, x: Tensor, slope: float):
    return leaky_relu_backward(grad, x, slope, False)


@differentiates("prelu")
def prelu_derivative(grad: Tensor, result: Tensor, x: Tensor, weight: Tensor):
    by_weight = torch.where(x > 0, 0, grad * x)
    if x.dim() < 2:
        return torch.where(x > 0, grad, grad * weight.sum()), by_weight
    by_x = torch.where(x > 0, grad, grad * along(flat(weight), 1, x.dim()))
    return by_x, channel_sums(by_weight)


@differentiates("elu")
def elu_derivative(
    grad: Tensor, result: Tensor, x: Tensor, alpha: float, scale: float, rate: float
):
    return elu_backward(grad, alpha, scale, rate, False, x)


@differentiates("selu")
def selu_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return elu_backward(grad, 1.6732632423543772, 1.0507009873554805, 1.0, False, x)


@differentiates("celu")
def celu_derivative(grad: Tensor, result: Tensor, x: Tensor, alpha: float):
    return elu_backward(grad, alpha, 1.0, 1 / alpha, False, x)


@differentiates("hardsigmoid")
def hardsigmoid_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return torch.where(x.abs() < 3, grad / 6, 0)


@differentiates("hardswish")
def hardswish_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return torch.where(x <= -3, 0, torch.where(x < 3, grad * (x / 3 + 0.5), grad))


@differentiates("softshrink hardshrink")
def shrink_derivative(grad: Tensor, result: Tensor, x: Tensor, limit: float):
    return torch.where(x.abs() <= limit, 0, grad)


@differentiates("glu")
def glu_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    gate = x.narrow(dim, grad.size(dim), grad.size(dim)).sigmoid()
    return torch.cat([grad * gate, grad * result * (1 - gate)], dim)


@differentiates("softmax _softmax special_softmax")
def softmax_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    return softmax_backward(grad, result, dim, x.dtype)


@differentiates("log_softmax _log_softmax special_log_softmax")
def log_softmax_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    return log_softmax_backward(grad, result, dim, x.dtype)


@differentiates("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def dropout_derivative(grad: Tensor, result: Tensor, x: Tensor, p: float, train: bool):
    if train and p != 0:
        shapeprop.refuse("a gradient is taken through its random mask; call eval() on the model")
    return grad
