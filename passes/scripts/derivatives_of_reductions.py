"""Derivatives of reductions and scans."""


def reduced_axes(x: Tensor, dims: list[int] | None):
    """No dims stand for all."""
    axes = [axis for axis in range(x.dim())]
    if dims is not None:  # noqa: SIM102
        if len(dims) > 0 and x.dim() > 0:
            axes = [dim % x.dim() for dim in dims]
    return axes


def unreduced(y: Tensor, x: Tensor, dims: list[int] | None):
    """A reduction of `x`, as if it had kept its dims."""
    axes = reduced_axes(x, dims)
    size: list[int] = []
    for axis in range(x.dim()):
        size.append(1 if axis in axes else x.size(axis))
    return y.reshape(size)


def reduced_count(x: Tensor, dims: list[int] | None):
    return product([x.size(axis) for axis in reduced_axes(x, dims)])


def shared_among(chosen: Tensor, grad: Tensor, dims: list[int] | None):
    return unreduced(grad, chosen, dims) / chosen.sum(dims, True) * chosen


@differentiates("sum.default")
def total_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad.expand(x.size())


@differentiates("sum.dim_IntList")
def sum_derivative(grad: Tensor, result: Tensor, x: Tensor, dims: list[int] | None):
    return unreduced(grad, x, dims).expand(x.size())


@differentiates("mean.default")
def whole_mean_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return (grad / x.numel()).expand(x.size())


@differentiates("mean.dim")
def mean_derivative(grad: Tensor, result: Tensor, x: Tensor, dims: list[int] | None):
    return sum_derivative(grad / reduced_count(x, dims), result, x, dims)


@differentiates("prod.dim_int")
def prod_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    is_zero = x == 0
    factors, zeros = x.masked_fill(is_zero, 1), x.masked_fill(~is_zero, 0)
    others = is_zero.sum([dim], True) - is_zero.to(torch.int64)
    # A single other zero stays a factor, since the second derivative depends on it.
    rest = torch.where(others == 0, 1, (zeros.sum([dim], True) - zeros) * (others == 1))
    return unreduced(grad, x, [dim]) * (factors.prod(dim, True) / factors) * rest


@differentiates("prod.default")
def whole_prod_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return prod_derivative(grad, result, flat(x), 0).reshape(x.size())


@differentiates("cumsum")
def cumsum_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    return grad.flip([dim]).cumsum(dim).flip([dim])


@differentiates("amax amin")
def extreme_derivative(grad: Tensor, result: Tensor, x: Tensor, dims: list[int]):
    return shared_among(x == unreduced(result, x, dims), grad, dims)


@differentiates("max.default min.default")
def whole_extreme_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return shared_among((x == result) | x.isnan(), grad, None)


@differentiates("max.dim")
def max_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    return torch.zeros_like(x).scatter(dim, x.argmax(dim, True), unreduced(grad, x, [dim]))


@differentiates("min.dim")
def min_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    return torch.zeros_like(x).scatter(dim, x.argmin(dim, True), unreduced(grad, x, [dim]))


@differentiates("logsumexp special_logsumexp")
def logsumexp_derivative(grad: Tensor, result: Tensor, x: Tensor, dims: list[int]):
    return unreduced(grad, x, dims) * (x - unreduced(result, x, dims)).exp()


@differentiates("var.correction")
def var_derivative(
    grad: Tensor, result: Tensor, x: Tensor, dims: list[int] | None, correction: Number | None
):
    freedom = reduced_count(x, dims) - (1.0 if correction is None else float(correction))
    if dims is None:
        freedom = max(freedom, 0.0)
    return unreduced(grad * 2 / freedom, x, dims) * (x - x.mean(dims, True))


@differentiates("var.dim")
def unbiased_var_derivative(
    grad: Tensor, result: Tensor, x: Tensor, dims: list[int] | None, unbiased: bool
):
    return var_derivative(grad, result, x, dims, int(unbiased))


@differentiates("var.default")
def whole_var_derivative(grad: Tensor, result: Tensor, x: Tensor, unbiased: bool):
    return var_derivative(grad, result, x, None, int(unbiased))


def over_nonzero(x: Tensor, divisor: Tensor):
    """0 where the divisor is."""
    return (x / divisor.masked_fill(divisor == 0, 1)).masked_fill(divisor == 0, 0)


@differentiates("std.correction")
def std_derivative(
    grad: Tensor, result: Tensor, x: Tensor, dims: list[int] | None, correction: Number | None
):
    return var_derivative(over_nonzero(grad, 2 * result), result, x, dims, correction)


@differentiates("std.dim")
def unbiased_std_derivative(
    grad: Tensor, result: Tensor, x: Tensor, dims: list[int] | None, unbiased: bool
):
    return std_derivative(grad, result, x, dims, int(unbiased))


@differentiates("std.default")
def whole_std_derivative(grad: Tensor, result: Tensor, x: Tensor, unbiased: bool):
    return std_derivative(grad, result, x, None, int(unbiased))


@differentiates("linalg_vector_norm")
def vector_norm_derivative(
    grad: Tensor, result: Tensor, x: Tensor, p: float, dims: list[int] | None
):
    if p == 0:
        shapeprop.refuse("a gradient is taken through a count; .detach() its operand")
    if p == 1:
        return unreduced(grad, x, dims) * x.sign()
    norm = unreduced(result, x, dims)
    if p == 2:
        return unreduced(over_nonzero(grad, result), x, dims) * x
    if abs(p) == math.inf:
        return shared_among((x.abs() == norm) | x.isnan(), grad, dims) * x.sign()
    ratios = over_nonzero(x.abs(), norm)
    powers = ratios.masked_fill(ratios == 0, 1).pow(p - 1).masked_fill(ratios == 0, 0)
    return unreduced(grad, x, dims) * x.sign() * powers


@differentiates("norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype")
def norm_derivative(
    grad: Tensor, result: Tensor, x: Tensor, p: Number | None, dims: list[int] | None
):
    return vector_norm_derivative(grad, result, x, 2.0 if p is None else float(p), dims)


@differentiates("norm.Scalar norm.ScalarOpt_dtype")
def whole_norm_derivative(grad: Tensor, result: Tensor, x: Tensor, p: Number | None):
    return norm_derivative(grad, result, x, p, None)


@differentiates("frobenius_norm")
def frobenius_norm_derivative(grad: Tensor, result: Tensor, x: Tensor, dims: list[int]):
    return vector_norm_derivative(grad, result, x, 2.0, dims)


@differentiates("linalg_norm.default")
def linalg_norm_derivative(
    grad: Tensor, result: Tensor, x: Tensor, p: Number | None, dims: list[int] | None
):
    if p is not None and len(reduced_axes(x, dims)) == 2:
        shapeprop.refuse("a gradient is taken through a matrix norm; write it with sums")
    return norm_derivative(grad, result, x, p, dims)


@differentiates("cdist")
def cdist_derivative(grad: Tensor, result: Tensor, x: Tensor, y: Tensor, p: float):
    if p < 1 or p == math.inf:
        shapeprop.refuse("it has a derivative only for a finite p from 1; write out its parts")
    by_offset = vector_norm_derivative(grad, result, x.unsqueeze(-2) - y.unsqueeze(-3), p, [-1])
    return by_offset.sum([-2]), -by_offset.sum([-3])


@differentiates("pdist")
def pdist_derivative(grad: Tensor, result: Tensor, x: Tensor, p: float):
    if p < 1 or p == math.inf:
        shapeprop.refuse("it has a derivative only for a finite p from 1; write out its parts")
    pairs = combinations(torch.arange(x.size(0)), 2, False)
    first, second = pairs.select(1, 0), pairs.select(1, 1)
    by_gap = vector_norm_derivative(grad, result, x[first] - x[second], p, [1])
    return torch.zeros_like(x).index_add(0, first, by_gap).index_add(0, second, -by_gap)


@differentiates("cosine_similarity")
def cosine_derivative(grad: Tensor, result: Tensor, x: Tensor, y: Tensor, dim: int, eps: float):
    sizes = (x * y).size()
    x, y = x.expand(sizes), y.expand(sizes)
    grad, cosine = grad.unsqueeze(dim), result.unsqueeze(dim)
    a, b = torch.linalg_vector_norm(x, 2, [dim], True), torch.linalg_vector_norm(y, 2, [dim], True)
    # torch's gradient passes through the lengths also where it raises them to `eps`.
    by_x = y / b.clamp_min(eps) - cosine * x / a.masked_fill(a == 0, 1)
    by_y = x / a.clamp_min(eps) - cosine * y / b.masked_fill(b == 0, 1)
    return grad * by_x / a.clamp_min(eps), grad * by_y / b.clamp_min(eps)


@differentiates("cumprod")
def cumprod_derivative(grad: Tensor, result: Tensor, x: Tensor, dim: int):
    # The first zero has the gradient of a 1 in its place, and what follows it has none.
    zeros_so_far = (x == 0).cumsum(dim)
    is_first = (x == 0) & (zeros_so_far == 1)
    by_first = cumsum_derivative(grad * x.masked_fill(is_first, 1).cumprod(dim), result, x, dim)
    by_others = cumsum_derivative(grad * result, result, x, dim) / x.masked_fill(x == 0, 1)
    return torch.where(is_first, by_first, by_others)
