"""The copying forms of views. Nothing is written in place by now, so the view itself serves."""


@decomposes("view_copy.default")
def view_copy(x: Tensor, size: list[int]):
    return x.reshape(size)


@decomposes("expand_copy")
def expand_copy(x: Tensor, size: list[int]):
    return x.expand(size)


@decomposes("t_copy")
def t_copy(x: Tensor):
    return x.t()


@decomposes("transpose_copy")
def transpose_copy(x: Tensor, first: int, second: int):
    return x.transpose(first, second)


@decomposes("permute_copy")
def permute_copy(x: Tensor, dims: list[int]):
    return x.permute(dims)


@decomposes("squeeze_copy.default")
def squeeze_copy(x: Tensor):
    return x.squeeze()


@decomposes("squeeze_copy.dim squeeze_copy.dims")
def squeeze_copy_along(x: Tensor, dims: list[int]):
    return x.squeeze(dims)


@decomposes("unsqueeze_copy")
def unsqueeze_copy(x: Tensor, dim: int):
    return x.unsqueeze(dim)


@decomposes("select_copy")
def select_copy(x: Tensor, dim: int, index: int):
    return x.select(dim, index)


@decomposes("slice_copy")
def slice_copy(x: Tensor, dim: int, start: int | None, end: int | None, step: int):
    return torch.slice(x, dim, start, end, step)


@decomposes("diagonal_copy linalg_diagonal")
def diagonal_copy(x: Tensor, offset: int, first: int, second: int):
    return x.diagonal(offset, first, second)


@decomposes("unfold_copy")
def unfold_copy(x: Tensor, dim: int, size: int, step: int):
    return x.unfold(dim, size, step)


@decomposes("split_copy")
def split_copy(x: Tensor, size: int, dim: int):
    return x.split(size, dim)


@decomposes("split_with_sizes_copy")
def split_with_sizes_copy(x: Tensor, sizes: list[int], dim: int):
    return x.split_with_sizes(sizes, dim)


@decomposes("unbind_copy")
def unbind_copy(x: Tensor, dim: int):
    return x.unbind(dim)
