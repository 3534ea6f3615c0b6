"""Distances and similarities of vectors."""


@decomposes("dist")
def dist(x: Tensor, y: Tensor, p: Number):
    return torch.linalg_vector_norm(flat(x - y), p, [0])


@decomposes("pairwise_distance")
def pairwise_distance(x: Tensor, y: Tensor, p: float, eps: float, keep: bool):
    return torch.linalg_vector_norm(x - y + eps, p, [-1], keep)


@decomposes("cdist _cdist_forward")
def cdist(x: Tensor, y: Tensor, p: float, mode: int | None):
    if p != 2 or x.dtype == torch.float64 or (mode is not None and mode == 2):
        return torch.linalg_vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, [-1])
    # A product spares the tensor of all differences. In float32 it would cancel for near points.
    x, y = x.to(torch.float64), y.to(torch.float64)
    xx, yy = (x * x).sum([-1], True), (y * y).sum([-1], True)
    left = torch.cat([-2 * x, xx, torch.ones_like(xx)], -1)
    squares = left.matmul(torch.cat([y, torch.ones_like(yy), yy], -1).transpose(-1, -2))
    return squares.masked_fill(squares < 0, 0).sqrt()


@decomposes("cosine_similarity")
def cosine_similarity(x: Tensor, y: Tensor, dim: int, eps: float):
    x, y = in_common_float(x, y)
    sizes = torch.atleast_1d(x * y).size()
    x, y = x.expand(sizes), y.expand(sizes)
    x = x / torch.linalg_vector_norm(x, 2, [dim], True).clamp_min(eps)
    y = y / torch.linalg_vector_norm(y, 2, [dim], True).clamp_min(eps)
    return (x * y).sum([dim])
