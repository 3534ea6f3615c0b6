"""Resizing and sampling grids.

For the nearest neighbour torch multiplies a position by a step, and ONNX Runtime divides it by a
scale. Where the result is a whole number, their roundings may pick different neighbours.
"""


def nearest_step(old: int, new: int, factor: float | None, dtype: int):
    if factor is not None:  # noqa: SIM102
        if factor > 0:
            return torch.full([1], 1 / factor, dtype=dtype)
    return torch.full([1], old, dtype=dtype) / new


def nearest_along(x: Tensor, axis: int, sizes: list[int], factor: float | None, offset: float):
    old, new = x.size(2 + axis), sizes[axis]
    dtype = widened(x).dtype
    centres, step = torch.arange(new).to(dtype) + offset, nearest_step(old, new, factor, dtype)
    places = centres * step
    if offset != 0:
        # torch takes the offset off in a fused product, and adds it again.
        places = (centres.to(torch.float64) * step - offset).to(dtype).to(torch.float64) + offset
    places = places.to(torch.float32)
    if len(sizes) == 2 and (factor is not None or offset != 0 or dtype == torch.float64):
        # Small images have a kernel of their own, which computes in float32.
        step = nearest_step(old, new, factor, torch.float32)
        if offset == 0:
            # It ignores a factor that keeps or doubles the size.
            ratio = nearest_step(old, new, None, torch.float32)
            step = torch.where((ratio == 1).logical_or(ratio == 0.5), ratio, step)
        is_small = torch.full([1], sizes[0] + sizes[-1], dtype=torch.int64) <= 128
        places = torch.where(is_small, centres.to(torch.float32) * step, places)
    return x.index_select(2 + axis, places.to(torch.int64).clamp_max(old - 1))


def scaled_sizes(x: Tensor, sizes: list[int] | None, factors: list[float] | None):
    if factors is not None:
        return [int(x.size(2 + axis) * factors[axis]) for axis in range(x.dim() - 2)]
    given = x.size()[2:] if sizes is None else sizes
    return [for_axis(given, axis) for axis in range(x.dim() - 2)]


def nearest(x: Tensor, sizes: list[int] | None, factors: list[float] | None, offset: float):
    wanted = scaled_sizes(x, sizes, factors)
    for axis in range(len(wanted)):
        if factors is None:
            x = nearest_along(x, axis, wanted, None, offset)
        else:
            x = nearest_along(x, axis, wanted, factors[axis], offset)
    return x


def nearest_by_axis(x: Tensor, sizes: list[int], scales: list[float | None], offset: float):
    for axis in range(len(sizes)):
        x = nearest_along(x, axis, sizes, scales[axis], offset)
    return x


@decomposes("upsample_nearest1d.vec upsample_nearest2d.vec", "upsample_nearest3d.vec")
def upsample_nearest(x: Tensor, sizes: list[int] | None, factors: list[float] | None):
    return nearest(x, sizes, factors, 0.0)


@decomposes("upsample_nearest1d upsample_nearest2d upsample_nearest3d")
def upsample_nearest_by_axis(
    x: Tensor, sizes: list[int], a: float | None, b: float | None = None, c: float | None = None
):
    return nearest_by_axis(x, sizes, [a, b, c], 0.0)


@decomposes(
    "_upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec", "_upsample_nearest_exact3d.vec"
)
def upsample_centred(x: Tensor, sizes: list[int] | None, factors: list[float] | None):
    return nearest(x, sizes, factors, 0.5)


@decomposes("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d")
def upsample_centred_by_axis(
    x: Tensor, sizes: list[int], a: float | None, b: float | None = None, c: float | None = None
):
    return nearest_by_axis(x, sizes, [a, b, c], 0.5)


@decomposes("affine_grid_generator")
def affine_grid_generator(theta: Tensor, sizes: list[int], corners: bool):
    axes = len(sizes) - 2
    theta = widened(theta)
    grid = theta.select(2, axes).reshape([sizes[0]] + [1] * axes + [axes])
    for axis in range(axes):
        size = sizes[2 + axis]
        steps = (torch.arange(size) * 2 + (1 - size)).type_as(theta)
        steps = steps / (max(size - 1, 1) if corners else size)
        factors = theta.select(2, axes - 1 - axis).reshape([sizes[0]] + [1] * axes + [axes])
        grid = grid + along(steps, axis + 1, axes + 2) * factors
    return grid


def interpolated(
    x: Tensor, sizes: list[int] | None, factors: list[float] | None, mode: str, corners: bool
):
    axes = x.dim() - 2
    if mode == "area":
        return adaptive_average(x, scaled_sizes(x, sizes, factors))
    if mode == "nearest":
        if axes == 1:
            return torch.upsample_nearest1d(x, sizes, factors)
        if axes == 2:
            return torch.upsample_nearest2d(x, sizes, factors)
        return torch.upsample_nearest3d(x, sizes, factors)
    if mode == "bicubic":
        return torch.upsample_bicubic2d(x, sizes, corners, factors)
    if axes == 1:
        return torch.upsample_linear1d(x, sizes, corners, factors)
    if axes == 2:
        return torch.upsample_bilinear2d(x, sizes, corners, factors)
    return torch.upsample_trilinear3d(x, sizes, corners, factors)


@decomposes("__interpolate.scale_list __interpolate.size_list_scale_list")
def interpolate_by_factors(
    x: Tensor,
    sizes: list[int] | None,
    factors: list[float] | None,
    mode: str,
    corners: bool | None,
    recomputes: bool | None,
    antialias: bool,
):
    aligned = False if corners is None else corners
    if sizes is not None:
        return interpolated(x, scaled_sizes(x, sizes, None), None, mode, aligned)
    if recomputes is not None and not recomputes:
        return interpolated(x, None, factors, mode, aligned)
    return interpolated(x, scaled_sizes(x, sizes, factors), None, mode, aligned)


@decomposes("__interpolate __upsample")
def interpolate_by_factor(
    x: Tensor,
    sizes: list[int] | None,
    factor: float | None,
    mode: str,
    corners: bool | None,
    recomputes: bool | None = None,
    antialias: bool = False,
):
    if factor is None:
        return interpolate_by_factors(x, sizes, None, mode, corners, recomputes, antialias)
    factors = [factor] * (x.dim() - 2)
    return interpolate_by_factors(x, sizes, factors, mode, corners, recomputes, antialias)


@decomposes("__upsample_nearest")
def legacy_nearest(x: Tensor, sizes: list[int] | None, factor: float | None):
    return interpolate_by_factor(x, sizes, factor, "nearest", None)


@decomposes("__upsample_bilinear")
def legacy_bilinear(x: Tensor, sizes: list[int] | None, factors: list[int] | None):
    if sizes is None and factors is not None:
        sizes = [x.size(2 + axis) * for_axis(factors, axis) for axis in range(2)]
    return interpolate_by_factor(x, sizes, None, "bilinear", True)
