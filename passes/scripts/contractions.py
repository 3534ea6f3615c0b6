"""Products that sum over chosen axes."""


@decomposes("bilinear")
def bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None):
    by_x = torch.linear(x, weight.transpose(1, 2).flatten(0, 1))
    by_x = by_x.reshape(x.size()[:-1] + [weight.size(0), weight.size(2)])
    total = (by_x * y.unsqueeze(-2)).sum([-1])
    return total if bias is None else total + bias


def other_axes(x: Tensor, dims: list[int]):
    axes: list[int] = []
    for axis in range(x.dim()):
        if axis not in [dim % x.dim() for dim in dims]:
            axes.append(axis)
    return axes


@decomposes("tensordot")
def tensordot(x: Tensor, y: Tensor, x_dims: list[int], y_dims: list[int]):
    x_kept, y_kept = other_axes(x, x_dims), other_axes(y, y_dims)
    rows, columns = [x.size(axis) for axis in x_kept], [y.size(axis) for axis in y_kept]
    x, y = x.permute(x_kept + x_dims), y.permute(y_dims + y_kept)
    # A summed dim of 1 is broadcast.
    ones = torch.ones(x.size()[len(rows) :]) * torch.ones(y.size()[: len(y_dims)])
    x = x.expand(rows + ones.size()).reshape([product(rows), ones.numel()])
    y = y.expand(ones.size() + columns).reshape([ones.numel(), product(columns)])
    return x.mm(y).reshape(rows + columns)


@decomposes("linalg_cross")
def cross_along(x: Tensor, y: Tensor, dim: int):
    second, third = (torch.arange(3) + 1) % 3, (torch.arange(3) + 2) % 3
    forward = x.index_select(dim, second) * y.index_select(dim, third)
    return forward - x.index_select(dim, third) * y.index_select(dim, second)


@decomposes("cross")
def cross(x: Tensor, y: Tensor, dim: int | None):
    if dim is not None:
        return cross_along(x, y, dim)
    # The first dim of 3 may depend on the sizes, so regroup the elements round it.
    sizes = (x * y).size()
    stride = 1
    for axis in range(x.dim() - 1, -1, -1):
        fits = int(x.size(axis) == 3)
        stride = fits * product(sizes[axis + 1 :]) + (1 - fits) * stride
    grouped = [product(sizes) // max(3 * stride, 1), 3, stride]
    x, y = x.expand(sizes).reshape(grouped), y.expand(sizes).reshape(grouped)
    return cross_along(x, y, 1).reshape(sizes)


@decomposes("conv_tbc")
def conv_tbc(x: Tensor, weight: Tensor, bias: Tensor, padding: int):
    y = torch.conv1d(x.permute([1, 2, 0]), weight.permute([2, 1, 0]), bias, [1], [padding])
    return y.permute([2, 0, 1])
