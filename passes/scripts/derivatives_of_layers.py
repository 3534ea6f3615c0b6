"""Derivatives of normalizations and attention."""


def channel_sums(x: Tensor):
    return x.sum([0] + [axis for axis in range(2, x.dim())])


def standardized_gradient(grad: Tensor, x: Tensor, axes: list[int], eps: float):
    """The gradient of `x` from that of its standard scores, and those scores."""
    centred = widened(x) - widened(x).mean(axes, True)
    scale = ((centred * centred).mean(axes, True) + eps).rsqrt()
    scores = centred * scale
    return (
        grad - grad.mean(axes, True) - scores * (grad * scores).mean(axes, True)
    ) * scale, scores


def scaled_channels(grad: Tensor, weight: Tensor | None):
    return grad if weight is None else grad * along(weight, 1, grad.dim())


@differentiates("layer_norm")
def layer_norm_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
):
    axes = [axis for axis in range(-len(shape), 0)]
    by_x, scores = standardized_gradient(grad if weight is None else grad * weight, x, axes, eps)
    return by_x, grad, grad * scores, grad


@differentiates("group_norm")
def group_norm_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
):
    shape = [x.size(0), groups, x.size(1) // groups] + x.size()[2:]
    axes = [axis for axis in range(2, len(shape))]
    by_x, scores = standardized_gradient(
        scaled_channels(grad, weight).reshape(shape), x.reshape(shape), axes, eps
    )
    by_weight = channel_sums(grad * scores.reshape(x.size()))
    return by_x.reshape(x.size()), grad, by_weight, channel_sums(grad)


@differentiates("batch_norm")
def batch_norm_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
):
    if training or mean is None or variance is None:
        axes = [0] + [axis for axis in range(2, x.dim())]
        by_x, scores = standardized_gradient(scaled_channels(grad, weight), x, axes, eps)
    else:
        scale = along((variance + eps).rsqrt(), 1, x.dim())
        by_x, scores = scaled_channels(grad, weight) * scale, (x - along(mean, 1, x.dim())) * scale
    return by_x, channel_sums(grad * scores), channel_sums(grad)


@differentiates("instance_norm")
def instance_norm_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    own_statistics: bool,
    momentum: float,
    eps: float,
):
    if not own_statistics:
        return batch_norm_derivative(grad, result, x, weight, bias, mean, variance, False, 0.0, eps)
    axes = [axis for axis in range(2, x.dim())]
    by_x, scores = standardized_gradient(scaled_channels(grad, weight), x, axes, eps)
    return by_x, channel_sums(grad * scores), channel_sums(grad)


@differentiates("rms_norm")
def rms_norm_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    shape: list[int],
    weight: Tensor | None,
    eps: float | None,
):
    axes = [axis for axis in range(-len(shape), 0)]
    scale = inverse_root_mean_square(x, axes, eps)
    scores, by_scores = x * scale, grad if weight is None else grad * weight
    return (by_scores - scores * (by_scores * scores).mean(axes, True)) * scale, grad, grad * scores


@differentiates("scaled_dot_product_attention")
def attention_derivative(
    grad: Tensor,
    result: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
):
    if dropout != 0 or grouped:
        shapeprop.refuse("it has no derivative with dropout or shared heads; write out its parts")
    factor = q.size(-1) ** -0.5 if scale is None else scale
    scores = q.matmul(k.transpose(-1, -2)) * factor
    if causal:
        later = torch.arange(k.size(-2)) > torch.arange(q.size(-2)).unsqueeze(1)
        scores = scores.masked_fill(later, -math.inf)
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    sees_none = (scores == -math.inf).all(-1, True)
    weights = scores.masked_fill(sees_none, 0).softmax(-1).masked_fill(sees_none, 0)
    by_scores = softmax_backward(grad.matmul(v.transpose(-1, -2)), weights, -1, weights.dtype)
    by_q, by_k = by_scores.matmul(k), by_scores.transpose(-1, -2).matmul(q)
    return by_q * factor, by_k * factor, weights.transpose(-1, -2).matmul(grad), by_scores
