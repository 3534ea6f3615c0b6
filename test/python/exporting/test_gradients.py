"""`torch.autograd.grad` in a scripted model becomes operators that give the same gradients."""

import io

import claims
import numpy as np
import onnx
import pytest
import torch
from exported import script
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import shapeprop

# The sine makes the gradient that reaches the expression differ from element to element.
GRADIENTS = """
def f(x, y):
  x, y = x.detach().requires_grad_(True), y.detach().requires_grad_(True)
  i = (torch.arange(x.size(0) + 2) * 2) % x.size(0)
  total = (({}) + 0.5).sin().sum() + (x * y).sum()
  for _ in range({}):
    gradients = torch.autograd.grad([total], [x, y], create_graph=True)
    a, b = gradients[0], gradients[1]
    assert a is not None and b is not None
    total = (a * y).sum() + (b * x).sum()
  gradients = torch.autograd.grad([total], [x, y])
  a, b = gradients[0], gradients[1]
  assert a is not None and b is not None
  return a, b
"""

ELEMENTWISE = """
torch.add(x, y[0], alpha=2) - torch.sub(y, x[:, :1], alpha=3) + torch.rsub(x, y) + (1 - x)
x * y / (y * y + 1) + 2 / (x.square() + 1) + torch.div(x, 0.3, rounding_mode='floor')
x % (y.abs() + 0.7) + x.fmod(y.abs() + 0.7) + x.frac() + x.floor() + y.sign() + (-x).round()
torch.addcmul(x, x, y, value=2) + torch.addcdiv(y, x, y.exp(), value=3)
x.lerp(y, y) + x.lerp(y, 0.3)
x**2 + y**3 + x**0 + x**1 + 2**x + (x.abs() + 1) ** y
x.exp().sqrt() + y.exp().rsqrt() + x.exp2() + y.expm1() + x.erf() + y.erfc() + x.logaddexp(y)
x.cosh().log() + y.cosh().log2() + x.cosh().log10() + y.square().log1p()
x.cos() + (y / 4).tan() + (x / 5).asin() + (y / 5).acos() + x.atan() + x.atan2(y + 0.1)
x.sinh() + y.tanh() + x.asinh() + (y * y + 2).acosh() + (x / 5).atanh() + x.hypot(y + 0.1)
torch.where(x > 0, x, y) + torch.where(y > 0, x, 1.0) + x.masked_fill(y > 0, y[0, 0])
x.nan_to_num() + (x / 2).sinc() + torch.xlogy(x, y.exp()) + (y / 9).erfinv()
(x / 9 + 0.5).logit() + (y * y + 1).lgamma()
x.maximum(y) + 2 * torch.min(x, y) + x.abs()
x.clamp(-1, 1) + y.clamp(min=0) + x.clamp_min(0.5) + y.clamp_max(0.5)
x.clamp(y, y.flip(1)) + x.clamp(max=y) + 2 * x.clamp_min(y)
x.sigmoid() + F.logsigmoid(y) + F.silu(x) + F.mish(y) + F.gelu(x) + F.gelu(y, approximate='tanh')
F.softplus(x, 2.0, 1.0) + y.relu() + F.threshold(x, 0.5, 2.0) + F.hardtanh(y) + F.relu6(x * 6)
F.leaky_relu(x, 0.2) + F.elu(y, 0.5) + F.selu(x) + F.celu(y, 2.0) + F.prelu(x, y[0])
F.hardswish(x * 3) + F.softshrink(y) + F.hardshrink(x) + F.dropout(x, 0.5, False)
F.glu(x, 1) + x.softmax(0)[:, :3] + y.log_softmax(-1)[:, 3:]
x.double().float().clone().contiguous().type_as(y) + torch.zeros_like(x).copy_(y[0]) + x.detach()
"""

REDUCTIONS = """
x.sum(0) + y.sum() + x.mean(1, True) + y.mean() + x.mean([0, -1]) + x.cumsum(0)
y.logsumexp(1, True)
x.prod(1) + y[0].prod()
(x.abs() + 0.5).cumprod(1)
x.sort(1)[0] + (y + torch.arange(6) / 100).topk(2)[0].sum()
x.amax(0) + y.amin([0, 1]) + x.max() + y.min() + x.max(1, True)[0] + y.min(0)[0]
x.var(1, keepdim=True) + y.var() + x.std(1, False, True) + y.std()
torch.var(x, [1], correction=2, keepdim=True)
x.norm(2, 1) + y.norm(1, 1) + torch.frobenius_norm(x, [1])
torch.linalg.norm(y, dim=1) + F.normalize(x)[:, 0]
F.cosine_similarity(x, y[:1] + 1, 1, 0.01)
torch.linalg.vector_norm(x, 3, 1) + torch.linalg.vector_norm(y, float('inf'), 1)
"""

MOVES = """
x.view(-1, 2, 3).permute(2, 0, 1).flatten(1).t().reshape(-1, 6) * y.unsqueeze(0).squeeze(0)
x.unflatten(1, [2, 3]).movedim(0, 2).transpose(0, 1).mT + y[:, :2].expand(3, -1, -1)
torch.hstack([x, y]).sum(1) + torch.vstack([x, y[0]]).sum() + torch.meshgrid(x[0], y[:, 0])[1]
x.index_fill(0, i[:1], 2.0) + y.index_copy(0, i[:1], x[:1])
x.take(i).sum() + x.masked_select(y > 0).sum()
x.diff().sum() + torch.tensordot(x, y, ([1], [1])) + torch.kron(x, y).mean() + F.mse_loss(x, y)
x.flip(0) * y.roll(2, 1) + x.tril() + y.triu(1)
x.diagonal(1).sum() + torch.diag_embed(y).sum(1) + x.trace()
x[:, 1::2] * y[:, -3:] + x[-1, 2] + y.narrow(1, -4, 3)
x.slice_scatter(y[:, :2], 1, 1, 5, 2) * y.select_scatter(x[0], 0, -1)
F.pad(x, [1, -2, 0, 1], value=2.0)
F.pad(x, [1, 2], mode='reflect') * F.pad(y, [3, 0], mode='replicate')
torch.cat([x, y * x, x[:1]]).sum(0) * torch.stack([x, y], -1)[..., 1]
x.split(2, 1)[1] * y.chunk(3, 1)[2] + x.split([1, 5], 1)[0] + y.unbind(1)[3].unsqueeze(1)
x.repeat(2, 1, 2) * y.tile([2]) + x.repeat_interleave(2, 1)
x.repeat_interleave(torch.arange(x.size(0)) % 3 + 1, 0)
x[i] * y.index_select(0, i) + F.embedding(i, x, 0) + x[i, i % 6].unsqueeze(1)
x[:, i % 6].sum(1) + y[x > 0].sum()
x.index_add(0, i, y[i], alpha=2) * y.index_put([i], x[i], True) + x.index_put([i[:1]], y[0])
x.gather(1, (y > 0).long()) * x.scatter_add(1, (x > 0).long(), y)
x.scatter_reduce(1, (x > 0).long(), y, 'sum') + y.scatter_reduce(1, (x > 0).long(), x, 'mean')
x.scatter_reduce(1, (y > 0).long() * 2, y, 'mean', include_self=False)
x.scatter(1, y.argmax(1, True), y[:, :1]) + y.scatter(1, x.argmax(1, True), 2.0)
"""

LAYERS = """
x @ y.t() + x.mm(y.t()) + x @ y[0] + x[0] @ y.t() + x[0].dot(y[0]) + torch.outer(x[:, 0], y[:, 1])
x.view(-1, 2, 3) @ y.view(-1, 3, 2) + x.view(-1, 2, 3) @ y[0].view(3, 2)
F.linear(x, y, y[:, 0]) + torch.addmm(x[:, 0], x, y.t(), beta=2, alpha=0.5) + F.linear(x[0], y)
torch.einsum('ij,kj->ik', x, y) + torch.einsum('ij,ij,k', x, y, y[:, 0]) + torch.einsum('ij->', x)
torch.einsum('...j,...j->...', x.view(-1, 2, 3), y[:1, :3]).t() + torch.einsum('ij,ik->i', x, y)
torch.cross(x[:, :3], y[:, 3:], 1) + torch.linalg.cross(x[:, 3:], y[:, :3])
torch.cat([x, y[:, :3]], 1).view(-1, 3, 3).det()
torch.inverse(x[:, :4].reshape(-1, 2, 2) + 9 * torch.eye(2))
F.layer_norm(x + torch.arange(6), [6], y[0], x[0])
F.group_norm(torch.stack([x, y + 1], 2), 2, y[0], x[0])
F.batch_norm(x, torch.ones(6), torch.ones(6) * 2, y[0], x[0])
F.conv1d(x.view(-1, 2, 3), y[0].view(2, 1, 3), x[0, :2], 2, 2, 1, 2)
F.conv2d(x[None, None], y[0].view(1, 1, 2, 3), None, [2, 3], [1, 2], [1, 2])
F.conv_transpose1d(x.t()[None], y[0].view(6, 1, 1).repeat(1, 1, 3), x[0, :2], 2, 1, 1, 2)
F.avg_pool2d(x[None], [3, 3], [2, 2], [1, 1], True, False) + F.avg_pool2d(y[None], 3, 2, 1, True)
F.avg_pool1d(x, [4])
F.conv1d(x[:, None], y[0, :4].view(1, 1, 4), None, 1, 'same')
F.adaptive_max_pool2d(x[None] + torch.arange(6) / 100, [1, 2])
F.interpolate(x[None], [9], None, 'linear') + F.interpolate(y[None], [9])
F.interpolate(x[None, None], None, [2.0, 1.5], 'bicubic', True)
torch.linalg.solve(x.t() @ x + torch.eye(6), y[0]) + (y.t() @ y + torch.eye(6)).logdet()
F.adaptive_avg_pool2d(x[None], [3, 4]) + F.adaptive_avg_pool1d(y, [4]).sum(0)
F.max_pool2d(x[None], [3, 2], [2, 1], [1, 1]) + F.max_pool2d(y[None], [1, 6]).sum()
F.instance_norm(torch.stack([x, y + 3, x * y - 3], 2), None, None, y[0], x[0])
torch.rms_norm(x + 1, [6], y[0]) + torch.rms_norm(y, y.size(), None, 0.1)
F.scaled_dot_product_attention(x[None], y[None], (x * y)[None], is_causal=True)
F.scaled_dot_product_attention(x, y, x, x @ y.t(), scale=0.3)
F.scaled_dot_product_attention(x[None], y[None], x[None], (x @ y.t() > 1)[None])
F.pixel_shuffle(x[:, :4].t()[:, None], 2) + F.pixel_unshuffle(y.view(-1, 2, 3)[..., :2], 2).sum()
"""

EXPRESSIONS = [line for line in (ELEMENTWISE + REDUCTIONS + MOVES + LAYERS).splitlines() if line]


def converted(model, *specs):
    file = io.BytesIO()
    shapeprop.export_specs(model, specs, file, opset_version=18)
    return onnx.load_from_string(file.getvalue())


def assert_close(proto, model, *args, tolerance=1e-4):
    feed = {info.name: arg.numpy() for info, arg in zip(proto.graph.input, args, strict=True)}
    with torch.jit.optimized_execution(False):
        wanted = [each.detach().numpy() for each in model(*args)]
    for got, want in zip(claims.run(proto, feed, optimize=True).values(), wanted, strict=True):
        np.testing.assert_allclose(got, want, 0, tolerance * max(abs(want).max(), 1), strict=True)


# torch cannot differentiate the last twice.
@pytest.mark.parametrize(
    "expression",
    [*EXPRESSIONS, "torch.cdist(x, y) + torch.cdist(x, x, 1.0) + torch.pdist(x).sum()"],
)
def test_first_derivatives(expression):
    model = script(GRADIENTS.format(expression, 0))
    proto = converted(model, "f32[N,6]", "f32[N,6]")
    torch.manual_seed(0)
    for rows in (1, 4):
        assert_close(proto, model, *torch.randn(2, rows, 6))
    # Halves meet the kinks, and tie.
    x, y = torch.randint(-2, 3, (2, 7, 6)) / 2
    x[1] = 0
    assert_close(proto, model, x, y)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_second_derivatives(expression):
    model = script(GRADIENTS.format(expression, 1))
    torch.manual_seed(0)
    with sdpa_kernel(SDPBackend.MATH):  # torch cannot differentiate its fused kernel twice.
        assert_close(converted(model, "f32[N,6]", "f32[N,6]"), model, *torch.randn(2, 4, 6))


@pytest.mark.parametrize(
    "layer", [nn.SiLU(), nn.GELU(), nn.Softplus(2, 1), nn.ELU(0.5), nn.LeakyReLU(), nn.Mish()]
)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_of_the_backward_pass(layer):
    def gradient(x):
        x = x.detach().requires_grad_(True)
        return torch.autograd.grad([(layer(x) * x.detach().cos()).sum()], [x])

    torch.manual_seed(0)
    proto = converted(torch.jit.trace(gradient, torch.randn(5, 6), check_trace=False), "f32[5,6]")
    assert_close(proto, gradient, torch.randn(5, 6))


@pytest.mark.parametrize(
    "call",
    [
        "slice_backward(x, [x.size(0), 13], 1, 1, 99, 2)",
        "select_backward(x, [x.size(0), 3, 6], 1, -1)",
        "tanh_backward(x, x.cos())",
        "sigmoid_backward(x, x.cos())",
        "threshold_backward(x, x.cos(), 0.5)",
        "hardtanh_backward(x, x.cos(), 0.2, 0.8)",
        "elu_backward(x, 0.5, 2, 3, True, x.cos())",
        "_log_softmax_backward_data(x, x.cos(), 0, 6)",
    ],
)
def test_backward_operators(call):
    model = script(f"[torch.ops.aten.{call}]")
    torch.manual_seed(0)
    assert_close(converted(model, "f32[N,6]"), model, torch.randn(5, 6))


class Interaction(nn.Module):
    def __init__(self):
        super().__init__()
        self.filter = nn.Sequential(nn.Linear(8, 16), nn.Softplus(), nn.Linear(16, 16))
        self.update = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 16), nn.SiLU())

    def forward(self, features, basis, edges):
        messages = features[edges[1]] * self.filter(basis)
        return features + self.update(torch.zeros_like(features).index_add_(0, edges[0], messages))


class ForceField(nn.Module):
    def __init__(self):
        super().__init__()
        self.elements = nn.Embedding(5, 16)
        self.layers = nn.ModuleList(Interaction() for _ in range(3))
        self.energy = nn.Linear(16, 1)

    def forward(self, positions, elements, edges):
        positions = positions.detach().requires_grad_(True)
        lengths = (positions[edges[0]] - positions[edges[1]]).norm(2, -1, True)
        cutoff = (torch.cos(lengths * 0.6) + 1) * (lengths < 5)
        basis = torch.exp(-((lengths - torch.linspace(0, 5, 8)) ** 2)) * cutoff
        features = self.elements(elements)
        for layer in self.layers:
            features = layer(features, basis, edges)
        energy = self.energy(features).sum()
        gradient = torch.autograd.grad([energy], [positions])[0]
        assert gradient is not None
        return energy, -gradient


def test_forces_of_a_message_passing_network():
    torch.manual_seed(0)
    model = torch.jit.script(ForceField().eval())
    proto = converted(model, "f32[N,3]", "i64[N]", "i64[2,E]")
    for atoms, pairs in [(1, 1), (3, 0), (5, 12), (60, 700)]:
        edges = torch.randint(atoms, (2, pairs))
        assert_close(proto, model, torch.randn(atoms, 3), torch.randint(5, (atoms,)), edges)
