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
    # A cofactor is the determinant with one row replaced by a unit vector, even if `x` is singular.
    size = x.size(-1)
    units = torch.eye(size, dtype=x.dtype)
    replaced = (units != 0).reshape([size, 1, size, 1])
    cofactors = torch.where(replaced, units.unsqueeze(1), x.unsqueeze(-3).unsqueeze(-3)).det()
    return grad.unsqueeze(-1).unsqueeze(-1) * cofactors


@differentiates("inverse linalg_inv")
def inverse_derivative(grad: Tensor, result: Tensor):
    return -(result.transpose(-1, -2) @ grad @ result.transpose(-1, -2))


def spelled_term(term: str, rank: int):
    """With letters for its ellipsis, the same for dims that broadcast together."""
    return term.replace("...", "STUVWXYZ"[8 - (rank + 3 - len(term)) :])


@differentiates("einsum.default")
def einsum_derivative(grad: Tensor, result: Tensor, equation: str, operands: list[Tensor]):
    sides = (equation.replace(" ", "") + "->").split("->")
    if len(sides) != 3 or ("..." in equation and equation != equation.lower()):
        shapeprop.refuse(
            "a gradient is taken through it; use small letters, and name the result with ->"
        )
    written = sides[0].split(",")
    terms = [spelled_term(written[i], operands[i].dim()) for i in range(len(operands))]
    gradients: list[Tensor] = []
    for i in range(len(operands)):
        sources, factors = spelled_term(sides[1], grad.dim()), [grad]
        for j in range(len(operands)):
            if j != i:
                sources, factors = sources + "," + terms[j], factors + [operands[j]]
        goal = ""
        for axis in range(operands[i].dim()):
            if terms[i].count(terms[i][axis]) > 1:
                shapeprop.refuse(
                    "a gradient is taken through a repeated letter; use torch.diagonal"
                )
            if terms[i][axis] in sources:
                goal = goal + terms[i][axis]
        gradient = torch.einsum(sources + "->" + goal, factors)
        for axis in range(operands[i].dim()):
            if terms[i][axis] not in sources:
                gradient = gradient.unsqueeze(axis)
        gradients.append(gradient)
    return grad, gradients
