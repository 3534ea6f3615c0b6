"""Derivatives of normalizations, attention, convolutions and pools."""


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


def cropped_images(x: Tensor, starts: list[int], size: list[int]):
    for axis in range(len(size)):
        x = x.narrow(2 + axis, starts[axis], size[axis])
    return x


def spread_windows(
    grad: Tensor,
    weight: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
    size: list[int],
):
    """The transposed convolution, of a size that an `output_padding` could give only if fixed."""
    none = [0] * len(size)
    full = torch.convolution(grad, weight, None, stride, none, dilation, True, none, groups)
    pads: list[int] = []
    for axis in range(len(size)):
        pads = [-padding[axis], size[axis] + padding[axis] - full.size(2 + axis)] + pads
    return torch.constant_pad_nd(full, pads)


def kernel_gradient(
    grad: Tensor,
    x: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
    kernel: list[int],
):
    """A convolution in which the batch takes the place of the channels."""
    none = [0] * len(kernel)
    images = x.unflatten(1, [groups, x.size(1) // groups]).transpose(0, 2).flatten(1, 2)
    sums = torch.convolution(
        images, grad.transpose(0, 1), None, dilation, padding, stride, False, none, groups
    )
    return cropped_images(sums, none, kernel).transpose(0, 1)


@differentiates("convolution _convolution")
def convolution_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
):
    if x.dim() < weight.dim():
        grad, x = grad.unsqueeze(0), x.unsqueeze(0)
    size, kernel = x.size()[2:], weight.size()[2:]
    stride, padding = for_each_axis(stride, len(size)), for_each_axis(padding, len(size))
    dilation, none = for_each_axis(dilation, len(size)), [0] * len(size)
    if transposed:
        by_x = torch.convolution(grad, weight, None, stride, padding, dilation, False, none, groups)
        by_x = cropped_images(by_x, none, size)
        by_weight = kernel_gradient(x, grad, stride, padding, dilation, groups, kernel)
    else:
        by_x = spread_windows(grad, weight, stride, padding, dilation, groups, size)
        by_weight = kernel_gradient(grad, x, stride, padding, dilation, groups, kernel)
    return by_x, by_weight, channel_sums(grad)


@differentiates("conv1d.default conv2d.default conv3d.default")
def conv_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
):
    return convolution_derivative(
        grad, result, x, weight, bias, stride, padding, dilation, False, [0], groups
    )


@differentiates("conv_transpose1d conv_transpose2d conv_transpose3d")
def conv_transpose_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    groups: int,
    dilation: list[int],
):
    return convolution_derivative(
        grad, result, x, weight, bias, stride, padding, dilation, True, [0], groups
    )


def avg_pool_gradient(
    grad: Tensor,
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    counts_padding: bool,
    divisor: int | None,
    axes: int,
):
    kernel, padding = for_each_axis(kernel, axes), for_each_axis(padding, axes)
    stride = kernel if len(stride) == 0 else for_each_axis(stride, axes)
    if divisor is not None:
        grad = grad / divisor
    else:
        for axis in range(-axes, 0):
            margin = padding[axis] if counts_padding else 0
            starts = torch.arange(grad.size(axis)) * stride[axis] - padding[axis]
            counts = (starts + kernel[axis]).clamp_max(x.size(axis) + margin) - starts.clamp_min(
                -margin
            )
            grad = grad / along(counts, axis, grad.dim())
    planes = grad.flatten(0, -axes - 1).unsqueeze(1)
    ones = grad.new_ones([1, 1] + kernel)
    return spread_windows(planes, ones, stride, padding, [1] * axes, 1, x.size()[-axes:]).reshape(
        x.size()
    )


@differentiates("avg_pool1d")
def avg_pool1d_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None = None,
):
    return avg_pool_gradient(grad, x, kernel, stride, padding, counts_padding, divisor, 1)


@differentiates("avg_pool2d")
def avg_pool2d_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None = None,
):
    return avg_pool_gradient(grad, x, kernel, stride, padding, counts_padding, divisor, 2)


@differentiates("avg_pool3d")
def avg_pool3d_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None = None,
):
    return avg_pool_gradient(grad, x, kernel, stride, padding, counts_padding, divisor, 3)


@differentiates("adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d")
def adaptive_average_derivative(grad: Tensor, result: Tensor, x: Tensor, sizes: list[int]):
    for axis in range(-len(sizes), 0):
        size, count = x.size(axis), grad.size(axis)
        # Each row of the matrix is a window.
        edges, places = torch.arange(count).unsqueeze(1) * size, torch.arange(size) * count
        inside = ((places + count > edges) & (places < edges + size)).type_as(grad)
        grad = grad.transpose(axis, -1).matmul(inside / inside.sum([1], True)).transpose(axis, -1)
    return grad


@differentiates("max_pool2d")
def max_pool2d_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil_mode: bool,
):
    _, places = torch.max_pool2d_with_indices(x, kernel, stride, padding, dilation, ceil_mode)
    planes = torch.zeros_like(x).flatten(-2)
    return planes.scatter_add(-1, places.flatten(-2), grad.flatten(-2)).reshape(x.size())
