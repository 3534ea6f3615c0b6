"""Derivatives of clamps. Releases of torch differ at the bounds themselves, and for NaN."""


@differentiates("clamp_min.Tensor")
def clamp_min_derivative(grad: Tensor, result: Tensor, x: Tensor, low: Tensor):
    if torch.RELEASE >= 214:
        return maximum_derivative(grad, result, x, low)
    return torch.where(x >= low, grad, 0), torch.where(x < low, grad, 0)


@differentiates("clamp_max.Tensor")
def clamp_max_derivative(grad: Tensor, result: Tensor, x: Tensor, high: Tensor):
    return clamp_min_derivative(grad, result, -x, -high)


def gradients_between(grad: Tensor, x: Tensor, low: Tensor, high: Tensor):
    by_high = torch.where((x > high) | (high < low), grad, 0)
    if torch.RELEASE < 214:
        by_x = torch.where((x >= low) & (x <= high), grad, 0)
        return by_x, torch.where((x < low) & (low < high), grad, 0), by_high
    at_low = torch.where((x == low) & (low < high), grad / 2, 0)
    at_high = torch.where((x == high) & (low < high), grad / 2, 0)
    by_x = torch.where((x < low) | (x > high), 0, grad) - at_low - at_high
    return by_x, torch.where((x < low) & (low <= high), grad, 0) + at_low, by_high + at_high


@differentiates("clamp.Tensor clip.Tensor")
def clamp_derivative(
    grad: Tensor, result: Tensor, x: Tensor, low: Tensor | None, high: Tensor | None
):
    by_x, by_low, by_high = grad, grad, grad
    if low is not None and high is not None:
        by_x, by_low, by_high = gradients_between(grad, x, low, high)
    elif low is not None:
        by_x, by_low = clamp_min_derivative(grad, result, x, low)
    elif high is not None:
        by_x, by_high = clamp_max_derivative(grad, result, x, high)
    return by_x, by_low, by_high


@differentiates("clamp.default clip.default clamp_min.default")
def clip_derivative(
    grad: Tensor, result: Tensor, x: Tensor, low: Number | None, high: Number | None = None
):
    if low is not None:
        grad = torch.where(x > low if torch.RELEASE >= 214 else x >= low, grad, 0)
    if high is not None:
        grad = torch.where(x < high if torch.RELEASE >= 214 else x <= high, grad, 0)
    return grad


@differentiates("clamp_max.default")
def clip_above_derivative(grad: Tensor, result: Tensor, x: Tensor, high: Number | None):
    return clip_derivative(grad, result, x, None, high)
