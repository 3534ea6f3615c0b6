"""Derivatives of operators that move, repeat or pick elements."""


@differentiates(
    "to _to_copy type_as clone contiguous alias positive resolve_conj resolve_neg",
    "expand expand_as broadcast_to frac",
)
def identity_derivative(grad: Tensor, result: Tensor):
    return grad


@differentiates("copy.default fill.Tensor fill.Scalar")
def copy_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return torch.zeros_like(x), grad


@differentiates(
    "view.default reshape view_as reshape_as _unsafe_view flatten unflatten ravel squeeze",
    "unsqueeze atleast_1d.default atleast_2d.default atleast_3d.default",
)
def reshape_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad.reshape(x.size())


@differentiates("t numpy_T")
def reversal_derivative(grad: Tensor, result: Tensor):
    return grad.permute([grad.dim() - 1 - axis for axis in range(grad.dim())])


@differentiates("mT mH adjoint")
def adjoint_derivative(grad: Tensor, result: Tensor):
    return grad.transpose(-1, -2)


@differentiates("transpose swapaxes swapdims")
def transpose_derivative(grad: Tensor, result: Tensor, x: Tensor, first: int, second: int):
    return grad.transpose(first, second)


@differentiates("permute")
def permute_derivative(grad: Tensor, result: Tensor, x: Tensor, dims: list[int]):
    return grad.movedim([axis for axis in range(len(dims))], dims)


@differentiates("movedim moveaxis")
def movedim_derivative(grad: Tensor, result: Tensor, x: Tensor, source: list[int], goal: list[int]):
    return grad.movedim(goal, source)


@differentiates("flip")
def flip_derivative(grad: Tensor, result: Tensor, x: Tensor, dims: list[int]):
    return grad.flip(dims)


@differentiates("roll")
def roll_derivative(grad: Tensor, result: Tensor, x: Tensor, shifts: list[int], dims: list[int]):
    return grad.roll([-shift for shift in shifts], dims)


@differentiates("tril")
def tril_derivative(grad: Tensor, result: Tensor, x: Tensor, offset: int):
    return grad.tril(offset)


@differentiates("triu")
def triu_derivative(grad: Tensor, result: Tensor, x: Tensor, offset: int):
    return grad.triu(offset)


@differentiates("diagonal")
def diagonal_derivative(
    grad: Tensor, result: Tensor, x: Tensor, offset: int, first: int, second: int
):
    return torch.zeros_like(x).diagonal_scatter(grad, offset, first, second)


@differentiates("diag_embed")
def diag_embed_derivative(
    grad: Tensor, result: Tensor, x: Tensor, offset: int, first: int, second: int
):
    return grad.diagonal(offset, first, second)


@differentiates("diagonal_scatter")
def diagonal_scatter_derivative(
    grad: Tensor, result: Tensor, x: Tensor, source: Tensor, offset: int, first: int, second: int
):
    kept = grad.diagonal_scatter(torch.zeros_like(source), offset, first, second)
    return kept, grad.diagonal(offset, first, second)


@differentiates("slice.Tensor")
def slice_derivative(
    grad: Tensor, result: Tensor, x: Tensor, dim: int, start: int | None, end: int | None, step: int
):
    return torch.zeros_like(x).slice_scatter(grad, dim, start, end, step)


@differentiates("slice_scatter")
def slice_scatter_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    source: Tensor,
    dim: int,
    start: int | None,
    end: int | None,
    step: int,
):
    kept = grad.slice_scatter(torch.zeros_like(source), dim, start, end, step)
    return kept, torch.slice(grad, dim, start, end, step)


@differentiates("select.int")
def select_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, index: int):
    return select_backward(grad, x.size(), dim, index)


@differentiates("select_scatter")
def select_scatter_derivative(
    grad: Tensor, result: Tensor, x: Tensor, source: Tensor, dim: int, index: int
):
    return grad.select_scatter(torch.zeros_like(source), dim, index), grad.select(dim, index)


@differentiates("narrow")
def narrow_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, start: int, length: int):
    before = start + x.size(dim) if start < 0 else start
    later = [0, 0] * (x.dim() - 1 - dim % x.dim())
    return torch.constant_pad_nd(grad, later + [before, x.size(dim) - before - length])


@differentiates("constant_pad_nd")
def constant_pad_derivative(grad: Tensor, result: Tensor, x: Tensor, pads: list[int]):
    return torch.constant_pad_nd(grad, [-pad for pad in pads])


@differentiates("pad")
def pad_derivative(grad: Tensor, result: Tensor, x: Tensor, pads: list[int], mode: str):
    if mode == "constant":
        return constant_pad_derivative(grad, result, x, pads)
    for i in range(len(pads) // 2):
        size = x.size(-1 - i)
        sources = flat(torch.pad(torch.arange(size).unsqueeze(0), pads[2 * i : 2 * i + 2], mode))
        grad = summed_into(grad, -1 - i, sources, size)
    return grad


@differentiates("cat concat concatenate")
def cat_derivative(grad: Tensor, result: Tensor, pieces: list[Tensor], dim: int):
    gradients: list[Tensor] = []
    start = 0
    for piece in pieces:
        # An empty vector may be joined to tensors of any rank.
        if piece.dim() != grad.dim():
            gradients.append(torch.zeros_like(piece))
        else:
            gradients.append(grad.narrow(dim, start, piece.size(dim)))
            start += piece.size(dim)
    return gradients


@differentiates("stack")
def stack_derivative(grad: Tensor, result: Tensor, pieces: list[Tensor], dim: int):
    return grad.unbind(dim)


@differentiates("split split_with_sizes chunk tensor_split.sections")
def split_derivative(
    grad: list[Tensor], result: list[Tensor], x: Tensor, size: list[int], dim: int
):
    return torch.cat(grad, dim)


@differentiates("unbind")
def unbind_derivative(grad: list[Tensor], result: list[Tensor], x: Tensor, dim: int):
    return torch.stack(grad, dim)


@differentiates("repeat tile")
def repeat_derivative(grad: Tensor, result: Tensor, x: Tensor, repeats: list[int]):
    sizes = [1] * (grad.dim() - x.dim()) + x.size()
    for axis in range(-len(repeats), 0):
        grad = grad.unflatten(axis, [repeats[axis], sizes[axis]]).sum([axis - 1])
    return grad


def summed_into(grad: Tensor, dim: int, index: Tensor, size: int):
    axis = dim % grad.dim()
    zeros = grad.new_zeros(grad.size()[:axis] + [size] + grad.size()[axis + 1 :])
    return zeros.index_add(axis, index, grad)


@differentiates("repeat_interleave.self_int")
def even_interleave_derivative(
    grad: Tensor, result: Tensor, x: Tensor, repeats: int, dim: int | None
):
    axis, size = (0, x.numel()) if dim is None else (dim % x.dim(), x.size(dim))
    return grad.unflatten(axis, [size, repeats]).sum([axis + 1]).reshape(x.size())


@differentiates("repeat_interleave.self_Tensor")
def interleave_derivative(
    grad: Tensor, result: Tensor, x: Tensor, repeats: Tensor, dim: int | None
):
    axis, size = (0, x.numel()) if dim is None else (dim, x.size(dim))
    sources = torch.arange(size).repeat_interleave(repeats)
    return summed_into(grad, axis, sources, size).reshape(x.size())


@differentiates("index_select")
def index_select_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, index: Tensor):
    return grad if x.dim() == 0 else summed_into(grad, dim, flat(index), x.size(dim))


@differentiates("index_add")
def index_add_derivative(
    grad: Tensor, result: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float
):
    picked = grad.index_select(dim, index)
    return grad, grad, grad, picked if alpha == 1 else picked * alpha


@differentiates("embedding")
def embedding_derivative(
    grad: Tensor, result: Tensor, weight: Tensor, index: Tensor, padding: int, by_frequency: bool
):
    rows, count = flat(index), weight.size(0)
    grad = grad.reshape([rows.size(0), weight.size(1)]).masked_fill(
        (rows == padding).unsqueeze(1), 0
    )
    sums = summed_into(grad, 0, rows, count)
    if not by_frequency:
        return sums
    return sums / summed_into(grad.new_ones([rows.size(0), 1]), 0, rows, count).clamp_min(1)


@differentiates("index.Tensor")
def index_derivative(grad: Tensor, result: Tensor, x: Tensor, indices: list[Tensor | None]):
    return torch.zeros_like(x).index_put(indices, grad, True)


@differentiates("index.Tensor_hacked_twin")
def full_index_derivative(grad: Tensor, result: Tensor, x: Tensor, indices: list[Tensor]):
    return torch.zeros_like(x).index_put(indices, grad, True)


@differentiates("index_put.default")
def index_put_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    indices: list[Tensor | None],
    values: Tensor,
    adds: bool,
):
    kept = grad if adds else grad.index_put(indices, grad.new_zeros([]))
    return kept, grad, torch.index(grad, indices)


@differentiates("index_put.hacked_twin")
def full_index_put_derivative(
    grad: Tensor, result: Tensor, x: Tensor, indices: list[Tensor], values: Tensor, adds: bool
):
    kept = grad if adds else grad.index_put(indices, grad.new_zeros([]))
    return kept, grad, torch.index(grad, indices)


@differentiates("gather")
def gather_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, index: Tensor):
    # An empty index may have any rank.
    if index.dim() > max(x.dim(), 1):
        return torch.zeros_like(x)
    return torch.zeros_like(x).scatter_add(dim, index, grad)


@differentiates("scatter.src scatter.value")
def scatter_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, index: Tensor):
    return grad.scatter(dim, index, 0), grad, grad, grad.gather(dim, index)


@differentiates("scatter_add")
def scatter_add_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, index: Tensor):
    return grad, grad, grad, grad.gather(dim, index)


@differentiates("scatter_reduce")
def scatter_reduce_derivative(
    grad: Tensor,
    result: Tensor,
    x: Tensor,
    dim: int,
    index: Tensor,
    values: Tensor,
    how: str,
    with_self: bool,
):
    if how == "mean":
        counts = torch.full_like(grad, int(with_self))
        grad = grad / counts.scatter_add(dim, index, torch.ones_like(values)).clamp_min(1)
    elif how != "sum":
        shapeprop.refuse("it has a derivative only for a sum or a mean; use one of those")
    return grad if with_self else grad.scatter(dim, index, 0), grad, grad, grad.gather(dim, index)


@differentiates("pixel_shuffle")
def pixel_shuffle_derivative(grad: Tensor, result: Tensor, x: Tensor, factor: int):
    return torch.pixel_unshuffle(grad, factor)


@differentiates("pixel_unshuffle")
def pixel_unshuffle_derivative(grad: Tensor, result: Tensor, x: Tensor, factor: int):
    return torch.pixel_shuffle(grad, factor)


@differentiates("zero")
def zero_derivative(grad: Tensor, result: Tensor):
    return torch.zeros_like(grad)


@differentiates("broadcast_tensors")
def broadcast_derivative(grad: list[Tensor], result: list[Tensor]):
    return grad


@differentiates("hstack")
def hstack_derivative(grad: Tensor, result: Tensor, pieces: list[Tensor]):
    return stacked_back(grad, pieces, 0 if grad.dim() == 1 else 1)


@differentiates("vstack row_stack")
def vstack_derivative(grad: Tensor, result: Tensor, pieces: list[Tensor]):
    return stacked_back(grad, pieces, 0)


def stacked_back(grad: Tensor, pieces: list[Tensor], dim: int):
    padded = [piece.reshape([1] * (grad.dim() - piece.dim()) + piece.size()) for piece in pieces]
    return cat_derivative(grad, grad, padded, dim)


@differentiates("meshgrid")
def meshgrid_derivative(
    grad: list[Tensor], result: list[Tensor], lines: list[Tensor], indexing: str = "ij"
):
    gradients: list[Tensor] = []
    for i in range(len(lines)):
        axis = 1 - i if indexing == "xy" and i < 2 and len(lines) > 1 else i
        gradients.append(grad[i].movedim(axis, -1))
    return gradients


@differentiates("index_fill")
def index_fill_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, index: Tensor):
    kept = grad.index_fill(dim, index, 0)
    return kept, grad, grad, grad - kept


@differentiates("index_copy")
def index_copy_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, index: Tensor):
    return grad.index_fill(dim, index, 0), grad, grad, grad.index_select(dim, index)


@differentiates("masked_select")
def masked_select_derivative(grad: Tensor, result: Tensor, x: Tensor, mask: Tensor):
    return torch.zeros_like(x * mask).masked_scatter(mask, grad)


@differentiates("take")
def take_derivative(grad: Tensor, result: Tensor, x: Tensor, index: Tensor):
    return summed_into(flat(grad), 0, flat(index) % x.numel(), x.numel()).reshape(x.size())


@differentiates("topk")
def topk_derivative(
    grad: Tensor, result: Tensor, x: Tensor, k: int, dim: int, largest: bool, in_order: bool
):
    return torch.zeros_like(x).scatter(dim, x.topk(k, dim, largest, in_order)[1], grad)


@differentiates("sort.default")
def sort_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int, descending: bool):
    return torch.zeros_like(x).scatter(dim, x.sort(dim, descending)[1], grad)


@differentiates("sort.stable")
def stable_sort_derivative(
    grad: Tensor, result: Tensor, x: Tensor, stable: bool | None, dim: int, descending: bool
):
    return sort_derivative(grad, result, x, dim, descending)
