"""Covariances, distances and norms of the rows of a tensor."""


def covariances(x: Tensor, correction: int, counts: Tensor | None, weights: Tensor | None):
    rows = torch.atleast_2d(widened(x))
    shares = rows.new_ones([rows.size(1)])
    if counts is not None:
        shares = shares * counts
    if weights is not None:
        shares = shares * weights.to(rows.dtype)
    total = shares.sum()
    freedom = total - correction
    if weights is not None and correction != 0:
        freedom = total - correction * (shares * weights).sum() / total
    centred = rows - (rows * shares).sum([1], True) / total
    return centred @ (centred * shares).t() / freedom.clamp_min(0).to(rows.dtype)


@decomposes("cov")
def cov(x: Tensor, correction: int, counts: Tensor | None, weights: Tensor | None):
    return covariances(x, correction, counts, weights).squeeze()


@decomposes("corrcoef")
def corrcoef(x: Tensor):
    matrix = covariances(x, 1, None, None)
    deviations = matrix.diagonal().sqrt()
    return (matrix / deviations.unsqueeze(1) / deviations).clamp(-1, 1).squeeze()


@decomposes("pdist _pdist_forward")
def pdist(x: Tensor, p: float):
    pairs = combinations(torch.arange(x.size(0)), 2, False)
    gaps = x[pairs.select(1, 0)] - x[pairs.select(1, 1)]
    # A column of zeros changes no distance, and gives rows without elements one.
    return torch.linalg_vector_norm(torch.constant_pad_nd(gaps, [0, 1]), p, [1])


@decomposes("renorm")
def renorm(x: Tensor, p: float, dim: int, limit: float):
    norms = torch.linalg_vector_norm(widened(x).movedim(dim, 0).flatten(1), p, [1])
    return x * along(torch.where(norms > limit, limit / (norms + 1e-7), 1), dim, x.dim())
