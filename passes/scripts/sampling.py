"""Sampling images between their pixels."""


def cubic_kernel(distance: Tensor, a: float):
    """Keys' kernel, for a distance of at most 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return torch.where(distance < 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)


def padded_places(places: Tensor, size: int, padding: int, align_corners: bool):
    """Moves places into the image, for the paddings 1 (border) and 2 (reflection)."""
    if padding == 2:
        margin = 0.0 if align_corners else 0.5
        span = max(size - 1, 1) if align_corners else size
        turn = (places + margin).abs().fmod(2 * span)
        places = torch.minimum(turn, 2 * span - turn) - margin
    return places if padding == 0 else places.clamp(0, size - 1)


def grid_taps(grid: Tensor, size: int, mode: int, padding: int, align_corners: bool):
    """The pixels that each coordinate reads along an axis, and their weights, in a new last dim."""
    places = (grid + 1) * ((size - 1) / 2) if align_corners else (grid + 1) * (size / 2) - 0.5
    places = places.unsqueeze(-1)
    if mode == 2:
        taps = places.floor() + torch.arange(-1, 3)
        weights = cubic_kernel((taps - places).abs(), -0.75)
        return padded_places(taps, size, padding, align_corners), weights
    places = padded_places(places, size, padding, align_corners)
    if mode == 1:
        return places.round(), torch.ones_like(places)
    share = places - places.floor()
    return places.floor() + torch.arange(2), torch.cat([1 - share, share], -1)


@decomposes("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sampler(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool):
    axes = x.dim() - 2
    points = widened(grid).flatten(1, axes)
    rows = torch.arange(x.size(0)).reshape([x.size(0), 1, 1])
    weights = torch.ones([1, 1, 1], dtype=points.dtype)
    inside = torch.ones([1, 1, 1], dtype=torch.bool)
    for axis in range(axes):
        size = x.size(2 + axis)
        taps, shares = grid_taps(
            points.select(2, axes - 1 - axis), size, mode, padding, align_corners
        )
        valid = (taps >= 0) & (taps < size)
        pixels = torch.where(valid, taps, 0).to(torch.int64)
        rows = (rows.unsqueeze(3) * size + pixels.unsqueeze(2)).flatten(2)
        weights = (weights.unsqueeze(3) * shares.unsqueeze(2)).flatten(2)
        inside = (inside.unsqueeze(3) & valid.unsqueeze(2)).flatten(2)
    values = torch.where(inside.unsqueeze(3), x.movedim(1, -1).flatten(0, axes)[rows], 0)
    sampled = (values * weights.unsqueeze(3)).sum([2]).transpose(1, 2)
    return sampled.reshape(x.size()[:2] + grid.size()[1:-1])


def antialiased_rows(x: Tensor, length: int, factor: float | None, align_corners: bool, reach: int):
    """Resizes dim 2 with a kernel that reaches 1 pixel (linear) or 2 (cubic), or more to shrink."""
    size = x.size(2)
    step = size / length
    if align_corners:
        step = (size - 1) * min(length - 1, 1) / max(length - 1, 1)
    elif factor is not None:
        step = 1 / factor if factor > 0 else step
    # torch copies an axis whose size stays, whatever the factor.
    scale = torch.full([1], step, dtype=x.dtype).masked_fill(torch.full([1], size) == length, 1)
    width = scale.clamp_min(1)
    centres = (torch.arange(length, dtype=x.dtype).unsqueeze(1) + 0.5) * scale
    first = (centres - width * reach + 0.5).floor().clamp_min(0)
    end = (centres + width * reach + 0.5).floor().clamp_max(size)
    taps = first + torch.arange(2 * math.ceil(max(step, 1.0) * reach) + 1)
    distance = ((taps - centres + 0.5) / width).abs().clamp_max(reach)
    weights = 1 - distance if reach == 1 else cubic_kernel(distance, -0.5)
    weights = weights.masked_fill(taps >= end, 0)
    total = weights.sum([1], True)
    weights = weights / total.masked_fill(total == 0, 1)
    pixels = torch.minimum(taps, end - 1).to(torch.int64)
    return (x.index_select(2, flat(pixels)).unflatten(2, pixels.size()) * weights.unsqueeze(2)).sum(
        [3]
    )


def antialiased(
    x: Tensor,
    size: list[int],
    align_corners: bool,
    down: float | None,
    across: float | None,
    reach: int,
):
    if not x.is_floating_point():
        shapeprop.refuse("torch resizes bytes in fixed point; convert the image to float first")
    columns = antialiased_rows(widened(x).transpose(2, 3), size[1], across, align_corners, reach)
    return antialiased_rows(columns.transpose(2, 3), size[0], down, align_corners, reach)


def antialiased_by_either(
    x: Tensor, size: list[int] | None, align_corners: bool, factors: list[float] | None, reach: int
):
    if size is not None:
        return antialiased(x, size, align_corners, None, None, reach)
    assert factors is not None
    scaled = [int(x.size(2) * factors[0]), int(x.size(3) * factors[1])]
    return antialiased(x, scaled, align_corners, factors[0], factors[1], reach)


@decomposes("_upsample_bilinear2d_aa.default")
def bilinear_aa(x: Tensor, size: list[int], align: bool, down: float | None, across: float | None):
    return antialiased(x, size, align, down, across, 1)


@decomposes("_upsample_bicubic2d_aa.default")
def bicubic_aa(x: Tensor, size: list[int], align: bool, down: float | None, across: float | None):
    return antialiased(x, size, align, down, across, 2)


@decomposes("_upsample_bilinear2d_aa.vec")
def bilinear_aa_vec(x: Tensor, size: list[int] | None, align: bool, factors: list[float] | None):
    return antialiased_by_either(x, size, align, factors, 1)


@decomposes("_upsample_bicubic2d_aa.vec")
def bicubic_aa_vec(x: Tensor, size: list[int] | None, align: bool, factors: list[float] | None):
    return antialiased_by_either(x, size, align, factors, 2)


def fractional_starts(samples: Tensor, size: int, kernel: int, count: int):
    step = torch.full([1], size - kernel, dtype=samples.dtype) / max(count - 1, 1)
    windows = torch.arange(count)
    starts = ((windows + samples) * step).to(torch.int64) - (samples * step).to(torch.int64)
    return starts.masked_fill(windows == count - 1, size - kernel)


def fractional_max_pool(x: Tensor, kernel: list[int], size: list[int], samples: Tensor):
    """`samples` has a number for each plane and axis."""
    axes = len(size)
    planes = x.size()[:-axes]
    samples = samples[0] if len(planes) == 1 else samples.narrow(0, 0, x.size(0))
    pixels = torch.zeros([1, 1], dtype=torch.int64)
    for axis in range(axes):
        length = x.size(axis - axes)
        starts = fractional_starts(samples.narrow(-1, axis, 1), length, kernel[axis], size[axis])
        taps = starts.unsqueeze(-1) + torch.arange(kernel[axis])
        pixels = pixels.unsqueeze(-1).unsqueeze(-3) * length + taps.unsqueeze(-2).unsqueeze(-4)
        pixels = pixels.flatten(-4, -3).flatten(-2)
    values, best = x.flatten(-axes).gather(-1, pixels.flatten(-2)).reshape(pixels.size()).max(-1)
    return values.reshape(planes + size), pixels.gather(-1, best.unsqueeze(-1)).reshape(
        planes + size
    )


@decomposes("fractional_max_pool2d")
def fractional_max_pool2d(x: Tensor, kernel: list[int], size: list[int], samples: Tensor):
    # Unlike in three dims, the first sample is for the width.
    return fractional_max_pool(x, kernel, size, samples.flip([2]))


@decomposes("fractional_max_pool3d")
def fractional_max_pool3d(x: Tensor, kernel: list[int], size: list[int], samples: Tensor):
    return fractional_max_pool(x, kernel, size, samples)
