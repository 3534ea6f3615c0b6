"""Pools whose windows ONNX cannot state, one axis at a time, and the inverses of windowing."""


def for_axis(values: list[int], i: int):
    """One number may stand for every axis."""
    return values[i % len(values)]


def sliding_places(size: int, kernel: int, stride: int, padding: int, dilation: int, ceil: bool):
    """A row for each window. Places in the padding are negative, or beyond the size."""
    room = size + 2 * padding - dilation * (kernel - 1) - 1
    count = room // stride + 1
    if ceil:
        # No window starts in the padding.
        count = min((room + stride - 1) // stride, (size + padding - 1) // stride) + 1
    return (torch.arange(count) * stride - padding).unsqueeze(1) + torch.arange(kernel) * dilation


def adaptive_places(size: int, count: int):
    """A row for each window, all of one length, and the last place that belongs to each."""
    steps, divisor = torch.arange(count).unsqueeze(1), max(count, 1)
    first = torch.div(steps * size, divisor, rounding_mode="trunc")
    last = torch.div((steps + 1) * size - 1, divisor, rounding_mode="trunc")
    widest = (size + divisor - 1) // divisor + min(size % divisor, 1)
    return first + torch.arange(widest), last


def sums_of_windows(x: Tensor, axis: int, where: Tensor, is_inside: Tensor):
    windows = windows_at(x, axis, where.masked_fill(~is_inside, 0))
    is_outside = ~is_inside.reshape(where.size() + [1] * (x.dim() - axis - 1))
    return windows.masked_fill(is_outside, 0).sum([axis + 1])


def maxima_of_windows(x: Tensor, places: Tensor, axis: int, where: Tensor):
    windows = windows_at(x, axis, where)
    best = windows.argmax(axis + 1, True)
    chosen = windows_at(places, axis, where).gather(axis + 1, best).squeeze(axis + 1)
    return windows.amax([axis + 1]), chosen


def places_in_planes(x: Tensor, axes: int):
    plane = x.size()[-axes:]
    return torch.arange(product(plane)).reshape(plane).expand(x.size())


def is_one_window(x: Tensor, axes: int, kernel: list[int], padding: list[int]):
    misfit = 0
    for i in range(axes):
        misfit += abs(x.size(i - axes) - for_axis(kernel, i)) + for_axis(padding, i)
    return shapeprop.is_static(misfit) and misfit == 0


def average_pool(
    x: Tensor,
    axes: int,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil: bool,
    counts_padding: bool,
    divisor: int | None,
):
    y = summable(x)
    counts = torch.ones([], dtype=torch.int64)
    for i in range(axes):
        axis = x.dim() - axes + i
        size, margin = x.size(axis), for_axis(padding, i)
        step = for_axis(kernel if len(stride) == 0 else stride, i)
        where = sliding_places(size, for_axis(kernel, i), step, margin, 1, ceil)
        is_inside = (where >= 0).logical_and(where < size)
        y = sums_of_windows(y, axis, where, is_inside)
        counted = where < size + margin if counts_padding else is_inside
        counts = counts.unsqueeze(-1) * counted.to(torch.int64).sum([1])
    sizes = y.size()
    if is_one_window(x, axes, kernel, padding):
        y = summable(x).sum([i - axes for i in range(axes)], True)
        counts = torch.full([1] * axes, product(x.size()[-axes:]), dtype=torch.int64)
    if divisor is not None:
        counts = torch.full([], divisor, dtype=torch.int64)
    y = y / counts if x.is_floating_point() else torch.div(y, counts, rounding_mode="trunc")
    return y.reshape(sizes)


def maximum_pool(
    x: Tensor,
    axes: int,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    ceil: bool,
):
    # From the last axis, so that the first of equal maxima wins.
    y, places = x, places_in_planes(x, axes)
    for i in range(axes - 1, -1, -1):
        axis = x.dim() - axes + i
        size, gap = x.size(axis), for_axis(dilation, i)
        step = for_axis(kernel if len(stride) == 0 else stride, i)
        where = sliding_places(size, for_axis(kernel, i), step, for_axis(padding, i), gap, ceil)
        # A window's first element stands in for the padding.
        start = where.narrow(1, 0, 1)
        first = torch.where(start < 0, start % gap, start)
        where = torch.where((where >= 0).logical_and(where < size), where, first)
        y, places = maxima_of_windows(y, places, axis, where.clamp_max(size - 1))
        if gap != 1 and x.is_floating_point():
            y = y.masked_fill(along(first.squeeze(1) >= size, axis, x.dim()), -math.inf)
    if product(dilation) == 1 and is_one_window(x, axes, kernel, padding):
        y = x.amax([i - axes for i in range(axes)], True)
    return y.reshape(places.size()), places


@decomposes("avg_pool1d")
def avg_pool1d(
    x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil: bool, padded: bool
):
    return average_pool(x, 1, kernel, stride, padding, ceil, padded, None)


@decomposes("avg_pool2d")
def avg_pool2d(
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil: bool,
    padded: bool,
    divisor: int | None,
):
    return average_pool(x, 2, kernel, stride, padding, ceil, padded, divisor)


@decomposes("avg_pool3d")
def avg_pool3d(
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    ceil: bool,
    padded: bool,
    divisor: int | None,
):
    return average_pool(x, 3, kernel, stride, padding, ceil, padded, divisor)


@decomposes("max_pool1d max_pool1d_with_indices")
def max_pool1d(
    x: Tensor, kernel: list[int], stride: list[int], pad: list[int], gap: list[int], ceil: bool
):
    return maximum_pool(x, 1, kernel, stride, pad, gap, ceil)


@decomposes("max_pool2d max_pool2d_with_indices")
def max_pool2d(
    x: Tensor, kernel: list[int], stride: list[int], pad: list[int], gap: list[int], ceil: bool
):
    return maximum_pool(x, 2, kernel, stride, pad, gap, ceil)


@decomposes("max_pool3d max_pool3d_with_indices")
def max_pool3d(
    x: Tensor, kernel: list[int], stride: list[int], pad: list[int], gap: list[int], ceil: bool
):
    return maximum_pool(x, 3, kernel, stride, pad, gap, ceil)


@decomposes(
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
    "_adaptive_avg_pool2d _adaptive_avg_pool3d",
)
def adaptive_average(x: Tensor, sizes: list[int]):
    x = widened(x)
    for i, count in enumerate(sizes):
        axis = x.dim() - len(sizes) + i
        where, last = adaptive_places(x.size(axis), count)
        counts = (where <= last).to(torch.int64).sum([1])
        x = sums_of_windows(x, axis, where, where <= last) / along(counts, axis, x.dim())
    return x


@decomposes("adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_maximum(x: Tensor, sizes: list[int]):
    places = places_in_planes(x, len(sizes))
    for i in range(len(sizes) - 1, -1, -1):
        axis = x.dim() - len(sizes) + i
        where, last = adaptive_places(x.size(axis), sizes[i])
        x, places = maxima_of_windows(x, places, axis, torch.minimum(where, last))
    return x, places


@decomposes("max_unpool2d")
def max_unpool(x: Tensor, places: Tensor, sizes: list[int]):
    outer = x.size()[: x.dim() - len(sizes)]
    planes = torch.zeros(outer + [product(sizes)], dtype=x.dtype)
    planes = planes.scatter(-1, places.flatten(len(outer)), x.flatten(len(outer)))
    return planes.reshape(outer + sizes)


@decomposes("max_unpool3d")
def max_unpool3d(x: Tensor, places: Tensor, sizes: list[int], stride: list[int], pad: list[int]):
    return max_unpool(x, places, sizes)


@decomposes("col2im")
def col2im(
    x: Tensor,
    sizes: list[int],
    kernel: list[int],
    gap: list[int],
    pad: list[int],
    stride: list[int],
):
    height, width = sizes[0] + 2 * pad[0], sizes[1] + 2 * pad[1]
    rows = sliding_places(height, kernel[0], stride[0], 0, gap[0], False).t()
    columns = sliding_places(width, kernel[1], stride[1], 0, gap[1], False).t()
    places = flat(rows.unsqueeze(1).unsqueeze(3) * width + columns.unsqueeze(1))
    outer = x.size()[:-2] + [x.size(-2) // (kernel[0] * kernel[1])]
    values = x.reshape(outer + [places.size(0)])
    image = torch.zeros(outer + [height * width], dtype=x.dtype)
    image = image.scatter_add(-1, places.expand(values.size()), values)
    image = image.reshape(outer + [height, width])
    return image.narrow(-2, pad[0], sizes[0]).narrow(-1, pad[1], sizes[1])
