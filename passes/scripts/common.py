"""Helpers that scripts of several families share."""


def floating(x: Tensor):
    return x if x.is_floating_point() else x.to(torch.float32)


def widened(x: Tensor):
    """In float32, unless it is in float64."""
    return x if x.dtype == torch.float64 else x.to(torch.float32)


def flat(x: Tensor):
    return x.reshape([x.numel()])


def product(sizes: list[int]):
    count = 1
    for size in sizes:
        count = count * size
    return count


def along(values: Tensor, axis: int, rank: int):
    """A vector, shaped to broadcast along one axis of a tensor of that rank."""
    return values.reshape([values.size(0)] + [1] * (rank - axis % rank - 1))


def detach_all(tensors: list[Tensor]):
    return [tensor.detach() for tensor in tensors]


def detach_if_copied(contiguous: Tensor, operand: Tensor):
    return contiguous if operand.is_contiguous() else contiguous.detach()


def zeros_unless(gradient: Tensor, is_defined: bool):
    return gradient.masked_fill(torch.tensor(not is_defined), 0)


def none_unless(gradient: Tensor, is_defined: bool):
    return gradient if is_defined else None


def gradient_like(gradient: Tensor, x: Tensor):
    """Sums over the dims that `x` was broadcast along."""
    if gradient.dim() > x.dim():
        gradient = gradient.sum([axis for axis in range(gradient.dim() - x.dim())])
    for axis in range(-gradient.dim(), 0):
        size, own = x.size(axis), gradient.size(axis)
        # A needless sum costs less than a branch.
        if size == 1 and ((shapeprop.is_static(size) and not shapeprop.is_static(own)) or own != 1):
            gradient = gradient.sum([axis], True)
    return gradient.type_as(x).expand(x.size())
