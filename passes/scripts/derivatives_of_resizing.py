"""Derivatives of linear and cubic interpolation, which is a matrix along each axis."""


def resized_back(grad: Tensor, x: Tensor, corners: bool, factors: list[float] | None, mode: str):
    for axis in range(2, x.dim()):
        old, new = x.size(axis), grad.size(axis)
        units = torch.eye(old, dtype=grad.dtype).reshape([1, old, old, 1])
        if factors is None:
            shares = interpolated(units, [new, 1], None, mode, corners)
        else:
            shares = interpolated(units, None, [factors[axis - 2], 1.0], mode, corners)
        grad = grad.transpose(axis, -1).matmul(shares.reshape([old, new]).t()).transpose(axis, -1)
    return grad


@differentiates("upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec")
def linear_resize_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    sizes: list[int] | None,
    corners: bool,
    factors: list[float] | None,
):
    return resized_back(grad, x, corners, factors, "linear")


@differentiates("upsample_bicubic2d.vec")
def cubic_resize_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    sizes: list[int] | None,
    corners: bool,
    factors: list[float] | None,
):
    return resized_back(grad, x, corners, factors, "bicubic")
