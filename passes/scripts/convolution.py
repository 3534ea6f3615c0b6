"""Convolutions that ONNX's `Conv` cannot do, as products of the kernels with gathered patches."""


def for_each_axis(values: list[int], axes: int):
    return values * axes if len(values) == 1 else values


def window_places(count: int, stride: int, kernel: int, dilation: int):
    """Along one axis: a row for each tap of the kernel, and a column for each window."""
    return (torch.arange(kernel) * dilation).unsqueeze(1) + torch.arange(count) * stride


def weighted_patches(patches: Tensor, weight: Tensor, groups: int, size: list[int]):
    """From patches of [batch, channel, tap, window]."""
    batch, depth = patches.size(0), product(weight.size()[1:])
    kernels = weight.reshape([groups, weight.size(0) // groups, depth])
    sums = kernels @ patches.reshape([batch, groups, depth, product(size)])
    return sums.reshape([batch, weight.size(0)] + size)


@decomposes("conv1d.default conv2d.default conv3d.default")
def convolution_by_patches(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    groups: int,
):
    axes = weight.dim() - 2
    images = x if x.dim() == weight.dim() else x.unsqueeze(0)
    places = torch.zeros([1, 1], dtype=torch.int64)
    pads: list[int] = []
    size: list[int] = []
    for axis in range(axes):
        pad, step = for_each_axis(padding, axes)[axis], for_each_axis(stride, axes)[axis]
        kernel, gap = weight.size(2 + axis), for_each_axis(dilation, axes)[axis]
        length = images.size(2 + axis) + 2 * pad
        count = (length - gap * (kernel - 1) - 1) // step + 1
        taps = window_places(count, step, kernel, gap)
        places = (
            (places.unsqueeze(1).unsqueeze(3) * length + taps.unsqueeze(1)).flatten(2).flatten(0, 1)
        )
        pads = [pad, pad] + pads
        size = size + [count]
    patches = torch.constant_pad_nd(images, pads).flatten(2).index_select(2, flat(places))
    sums = weighted_patches(patches, weight, groups, size)
    if bias is not None:
        sums = sums + along(bias, 1, weight.dim())
    return sums if x.dim() == weight.dim() else sums.squeeze(0)


@decomposes("convolution _convolution")
def general_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    benchmark: bool = False,
    deterministic: bool = False,
    allow_tf32: bool = False,
):
    if transposed:
        shapeprop.refuse("it is transposed, with settings that ONNX lacks; make them constants")
    return convolution_by_patches(x, weight, bias, stride, padding, dilation, groups)


@decomposes("torchvision::deform_conv2d")
def deform_conv2d(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
):
    batch, channels, height, width = x.size()
    tall, wide = weight.size(2), weight.size(3)
    down, across = offset.size(2), offset.size(3)
    fields = batch * offset_groups
    shifts = widened(offset).reshape([fields, tall, wide, 2, down, across])
    rows = window_places(down, stride_h, tall, dilation_h).reshape([tall, 1, down, 1]) - pad_h
    columns = window_places(across, stride_w, wide, dilation_w).unsqueeze(1) - pad_w
    ys = (2 * (shifts.select(3, 0) + rows) + 1) / height - 1
    xs = (2 * (shifts.select(3, 1) + columns) + 1) / width - 1
    grid = torch.stack([xs, ys], -1).reshape([fields, tall * wide, down * across, 2])
    images = widened(x).reshape([fields, channels // offset_groups, height, width])
    if x.dtype == torch.float64:
        patches = grid_sampler(images, grid, 0, 0, False)
    else:
        patches = torch.grid_sampler(images, grid, 0, 0, False)
    if use_mask:
        patches = patches * mask.reshape([fields, 1, tall * wide, down * across])
    patches = patches.reshape([batch, channels, tall * wide, down * across])
    return weighted_patches(patches, widened(weight), groups, [down, across]) + along(bias, 1, 4)
