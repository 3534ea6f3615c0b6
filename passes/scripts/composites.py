"""Products, joins and comparisons that are a few other operators."""


def scaled_sum(x: Tensor, term: Tensor, beta: Number, alpha: Number):
    """With a `beta` of 0, not even a NaN of `x` counts."""
    if term.dtype == torch.bool:
        return (x & (float(beta) != 0)) | (term & (float(alpha) != 0))
    if not term.is_floating_point():
        return x * int(beta) + term * int(alpha)
    return term * alpha if float(beta) == 0 else x * beta + term * alpha


@decomposes("addbmm")
def addbmm(x: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number):
    return scaled_sum(x, a.transpose(0, 1).flatten(1) @ b.flatten(0, 1), beta, alpha)


@decomposes("addr")
def addr(x: Tensor, a: Tensor, b: Tensor, beta: Number, alpha: Number):
    return scaled_sum(x, a.unsqueeze(1) * b, beta, alpha)


@decomposes("inner")
def inner(a: Tensor, b: Tensor):
    if a.dim() == 0 or b.dim() == 0:
        return a * b
    others = b.size()[:-1]
    return (a @ b.reshape([product(others), b.size(-1)]).t()).reshape(a.size()[:-1] + others)


@decomposes("kron")
def kron(a: Tensor, b: Tensor):
    rank = max(a.dim(), b.dim())
    outer = [1] * (rank - a.dim()) + a.size()
    block = [1] * (rank - b.dim()) + b.size()
    left: list[int] = []
    right: list[int] = []
    for axis in range(rank):
        left = left + [outer[axis], 1]
        right = right + [1, block[axis]]
    return (a.reshape(left) * b.reshape(right)).reshape([outer[i] * block[i] for i in range(rank)])


@decomposes("trace")
def trace(x: Tensor):
    return x.diagonal().sum()


@decomposes("block_diag")
def block_diag(tensors: list[Tensor]):
    blocks = [torch.atleast_2d(tensor) for tensor in tensors]
    width = sum([block.size(1) for block in blocks])
    rows: list[Tensor] = []
    before = 0
    for block in blocks:
        rows.append(torch.constant_pad_nd(block, [before, width - before - block.size(1)]))
        before += block.size(1)
    return torch.cat(rows)


@decomposes("cartesian_prod")
def cartesian_prod(tensors: list[Tensor]):
    if len(tensors) == 1:
        return tensors[0]
    return torch.stack(torch.meshgrid(tensors, indexing="ij"), -1).flatten(0, -2)


@decomposes("combinations")
def combinations(x: Tensor, r: int, with_replacement: bool):
    if r == 0:
        return x.new_zeros([0])
    size, gap = x.size(0), 0 if with_replacement else 1
    places = torch.arange(size)
    chosen = places.unsqueeze(1)
    count = size
    for i in range(1, r):
        count = count * (size + i if with_replacement else max(size - i, 0)) // (i + 1)
        # The count is known, so the result's shape does not depend on `nonzero`.
        pairs = (places >= chosen.narrow(1, i - 1, 1) + gap).nonzero()
        pairs = pairs.index_select(0, torch.arange(count))
        chosen = torch.cat([chosen[pairs.select(1, 0)], pairs.narrow(1, 1, 1)], 1)
    return x[chosen]


def as_columns(x: Tensor):
    return x.reshape([x.numel(), 1]) if x.dim() < 2 else x


@decomposes("column_stack")
def column_stack(tensors: list[Tensor]):
    return torch.cat([as_columns(x) for x in tensors], 1)


@decomposes("hsplit.int")
def hsplit(x: Tensor, sections: int):
    return x.tensor_split(sections, min(x.dim() - 1, 1))


@decomposes("hsplit.array")
def hsplit_at(x: Tensor, indices: list[int]):
    return x.tensor_split(indices, min(x.dim() - 1, 1))


@decomposes("vsplit.int")
def vsplit(x: Tensor, sections: int):
    return x.tensor_split(sections, 0)


@decomposes("vsplit.array")
def vsplit_at(x: Tensor, indices: list[int]):
    return x.tensor_split(indices, 0)


@decomposes("dsplit.int")
def dsplit(x: Tensor, sections: int):
    return x.tensor_split(sections, 2)


@decomposes("dsplit.array")
def dsplit_at(x: Tensor, indices: list[int]):
    return x.tensor_split(indices, 2)


@decomposes("_chunk_cat")
def chunk_cat(tensors: list[Tensor], dim: int, chunks: int):
    axis = dim % tensors[0].dim()
    pieces: list[Tensor] = []
    for x in tensors:
        length = (x.size(axis) + chunks - 1) // chunks
        pads = [0, 0] * (x.dim() - axis - 1) + [0, length * chunks - x.size(axis)]
        shape = x.size()[:axis] + [chunks, length * product(x.size()[axis + 1 :])]
        pieces.append(torch.constant_pad_nd(x, pads).reshape(shape))
    return torch.cat(pieces, -1)


@decomposes("diagflat")
def diagflat(x: Tensor, offset: int):
    return torch.diag_embed(flat(x), offset)


@decomposes("sum_to_size")
def sum_to_size(x: Tensor, size: list[int]):
    if x.dim() == len(size) and not x.is_floating_point() and x.dtype != torch.int64:
        shapeprop.refuse("its dtype depends on whether it sums; cast the operand to int64")
    for _ in range(x.dim() - len(size)):
        x = x.sum([0])
    for axis in range(len(size)):
        if size[axis] != x.size(axis):
            x = x.sum([axis], True)
    return x.reshape(size)


@decomposes("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: int | None):
    return x.softmax(dim, dtype).masked_fill((x == -math.inf).all(dim, True), 0)


@decomposes("equal")
def tensors_equal(a: Tensor, b: Tensor):
    if a.dim() != b.dim():
        return False
    count = min(a.numel(), b.numel())
    same = (flat(a).narrow(0, 0, count) == flat(b).narrow(0, 0, count)).all()
    return bool(same & (torch._shape_as_tensor(a) == torch._shape_as_tensor(b)).all())


@decomposes("allclose")
def allclose(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool):
    return bool(torch.isclose(a, b, rtol, atol, equal_nan).all())


@decomposes("is_nonzero")
def is_nonzero(x: Tensor):
    return bool((x != 0).any())
