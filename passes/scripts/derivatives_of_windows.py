"""Derivatives of convolutions and pools."""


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
    return summed_at_maxima(grad, x, places)


@differentiates("conv1d.padding conv2d.padding conv3d.padding _convolution_mode")
def padded_conv_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: str,
    dilation: list[int],
    groups: int,
):
    pads: list[int] = []
    for axis in range(weight.dim() - 2):
        total = for_axis(dilation, axis) * (weight.size(2 + axis) - 1) if padding == "same" else 0
        pads = [total // 2, total - total // 2] + pads
    by_padded, by_weight, by_bias = conv_derivative(
        grad, result, torch.constant_pad_nd(x, pads), weight, bias, stride, [0], dilation, groups
    )
    return constant_pad_derivative(by_padded, result, x, pads), by_weight, by_bias


@differentiates("adaptive_max_pool2d")
def adaptive_max_pool2d_derivative(grad: Tensor, result: Tensor, x: Tensor, sizes: list[int]):
    return summed_at_maxima(grad, x, torch.adaptive_max_pool2d(x, sizes)[1])


def summed_at_maxima(grad: Tensor, x: Tensor, places: Tensor):
    planes = torch.zeros_like(x).flatten(-2)
    return planes.scatter_add(-1, places.flatten(-2), grad.flatten(-2)).reshape(x.size())
