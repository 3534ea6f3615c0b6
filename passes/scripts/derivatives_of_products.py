"""Derivatives of products of vectors and matrices."""


@differentiates("matmul linalg_matmul mm bmm mv dot vdot")
def matmul_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    if b.dim() == 1:
        return grad.unsqueeze(-1) * b, grad.unsqueeze(-1) * a
    if a.dim() == 1:
        return (b @ grad.unsqueeze(-1)).squeeze(-1), a.unsqueeze(1) * grad.unsqueeze(-2)
    if b.dim() == 2:
        return grad @ b.t(), a.flatten(0, -2).t() @ grad.flatten(0, -2)
    return grad @ b.transpose(-1, -2), a.transpose(-1, -2) @ grad


@differentiates("linear")
def linear_derivative(grad: Tensor, result: Tensor, x: Tensor, weight: Tensor):
    if weight.dim() == 1:
        return grad.unsqueeze(-1) * weight, grad.unsqueeze(-1) * x, grad
    by_weight = grad.unsqueeze(0).flatten(0, -2).t() @ x.unsqueeze(0).flatten(0, -2)
    return grad @ weight, by_weight, grad


@differentiates("addmm addmv baddbmm")
def addmm_derivative(
    grad: Tensor, result: Tensor, x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float
):
    by_a, by_b = matmul_derivative(grad * alpha, result, a, b)
    return grad * beta, by_a, by_b


@differentiates("outer ger")
def outer_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor):
    return (grad * b).sum([1]), (grad * a.unsqueeze(1)).sum([0])


@differentiates("linalg_cross")
def linalg_cross_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor, dim: int):
    return torch.linalg_cross(b, grad, dim=dim), torch.linalg_cross(grad, a, dim=dim)


@differentiates("cross")
def cross_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor, dim: int | None):
    if dim is None:
        # The first dim of size 3 is that of `a`, which may differ from that of the others.
        shapeprop.refuse("a gradient is taken through it, and it has no dim; give it one")
    return torch.cross(b, grad, dim), torch.cross(grad, a, dim)


@differentiates("trace")
def trace_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return torch.eye(x.size(0), x.size(1), dtype=grad.dtype) * grad


@differentiates("det linalg_det")
def det_derivative(grad: Tensor, result: Tensor, x: Tensor):
    # As in torch, a singular matrix gets zeros, unless it is a single number.
    singular = result == 0
    unit = torch.eye(x.size(-1), dtype=x.dtype)
    regular = torch.where(singular.unsqueeze(-1).unsqueeze(-1), unit, x)
    factor = result.masked_fill(singular & torch.tensor(x.size(-1) == 1), 1)
    return (grad * factor).unsqueeze(-1).unsqueeze(-1) * regular.inverse().transpose(-1, -2)


@differentiates("inverse linalg_inv")
def inverse_derivative(grad: Tensor, result: Tensor):
    return -(result.transpose(-1, -2) @ grad @ result.transpose(-1, -2))


@differentiates("logdet")
def logdet_derivative(grad: Tensor, result: Tensor, x: Tensor):
    return grad.unsqueeze(-1).unsqueeze(-1) * x.inverse().transpose(-1, -2)


@differentiates("linalg_solve")
def solve_derivative(grad: Tensor, result: Tensor, a: Tensor, b: Tensor, left: bool):
    if not left:
        shapeprop.refuse("it has a derivative only with `left=True`; transpose its operands")
    is_of_vectors = result.dim() < a.dim()
    if is_of_vectors:
        grad, result = grad.unsqueeze(-1), result.unsqueeze(-1)
    by_b = torch.linalg_solve(a.transpose(-1, -2), grad)
    return -by_b.matmul(result.transpose(-1, -2)), by_b.squeeze(-1) if is_of_vectors else by_b
