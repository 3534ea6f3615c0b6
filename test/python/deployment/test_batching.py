"""Batching is on only where a request gets the same result in a batch as alone."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

import shapeprop
from shapeprop import ModelError, triton_repository

torch.manual_seed(0)
LAYERS = nn.ModuleDict(
    {
        "encoder": nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        "across": nn.TransformerEncoderLayer(4, 2, 8),
        "lstm": nn.LSTM(4, 3, batch_first=True),
        "along": nn.GRU(4, 3),
        "conv": nn.Sequential(nn.Conv1d(4, 6, 1), nn.GroupNorm(2, 6), nn.AdaptiveAvgPool1d(1)),
    }
)

APART = {
    "encoder": lambda x: LAYERS.encoder(x),
    "lstm": lambda x: LAYERS.lstm(x)[0],
    "conv": lambda x: LAYERS.conv(x.transpose(1, 2)),
    "merged": lambda x: x.flatten(0, 1).softmax(1).view_as(x),
    "time first": lambda x: x.transpose(0, 1).flatten(0, 1).exp().view(-1, x.size(0), 4).sum(0),
    "token": lambda x: torch.cat([torch.ones(1, 1, 4).expand(x.size(0), -1, -1), x], 1).cumsum(1),
    "slices": lambda x: functional.pad(x.flip(1)[:, ::2], (1, 2)) / x.size(1),
    "einsum": lambda x: torch.einsum("btc,buc->btu", x, x),
}
MIXING = {
    "across": lambda x: LAYERS.across(x),
    "along": lambda x: LAYERS.along(x)[0],
    "mean": lambda x: x - x.mean(0),
    "max": lambda x: x / x.max(),
    "softmax": lambda x: x.softmax(0),
    "cumsum": lambda x: x.cumsum(0),
    "flip": lambda x: x.flip(0),
    "roll": lambda x: x.roll(1, 0),
    "sort": lambda x: x.sort(0).values,
    "shift": lambda x: functional.pad(x, (0, 0, 0, 0, 1, -1)),
    "count": lambda x: x / x.size(0),
    "position": lambda x: x + torch.arange(x.size(0)).view(-1, 1, 1),
    "first": lambda x: x + x[:1],
    "scrambled": lambda x: x.transpose(0, 1).reshape(x.shape),
    "einsum": lambda x: torch.einsum("btc,atc->btc", x, x),
    "similarity": lambda x: x.flatten(1) @ x.flatten(1).T @ x.flatten(1),
    "statistics": lambda x: functional.batch_norm(x.transpose(1, 2), None, None, training=True),
}


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.layers = function, LAYERS

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "apart"),
    [
        pytest.param(function, cases is APART, id=name)
        for cases in (APART, MIXING)
        for name, function in cases.items()
    ],
)
def test_against_the_runtime(function, apart):
    model = torch.jit.trace(Call(function).eval(), torch.randn(3, 5, 4), check_trace=False)
    shapeprop.export_specs(model, ["f32[B,T,4]"], "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    batch = np.random.default_rng(0).standard_normal((3, 5, 4), "f")
    [together], *alone = (session.run(None, {"x": x}) for x in (batch, *batch[:, None]))
    assert np.allclose(together, np.concatenate([row for [row] in alone]), atol=1e-4) == apart
    result = triton_repository("model.onnx", "repository")
    assert bool(result.max_batch_size) == apart, result.reason


@pytest.mark.parametrize(
    ("ports", "metadata", "most", "reason"),
    [
        ("float[B,2] x, float[B,2] w", {"constraints": '["B <= 5"]'}, 5, ""),
        ("float[B,2] x, float[B,2] w", {"ranges": '{"B": [1, 64]}'}, 64, ""),
        ("float[B,2] x, float[B,2] w", {"ranges": '{"B": [2, 64]}'}, 0, "B from 2"),
        ("float[B,2] x, float[B,2] w", {"constraints": '["B % 2 == 1"]'}, 0, "vary freely"),
        ("float[B,T] x, float[B,T] w", {"constraints": '["B*T <= 99"]'}, 0, "needs B*T <= 99"),
        ("float[B,2] x, float[1,2] w", {}, 0, "first dim of 'w' is 1"),
        ("float[B,B] x, float[B,B] w", {}, 0, "another dim of 'x'"),
        ("float[3,2] x, float[3,2] w", {}, 0, "cannot vary"),
    ],
)
def test_the_shapes_must_allow_it(written, ports, metadata, most, reason):
    path = written(f"({ports}) => (float[?,?] y) {{ y = Add(x, w) }}", **metadata)
    result = triton_repository(path, "repository")
    assert result.max_batch_size == most and reason in result.reason
    if not most:
        with pytest.raises(ModelError, match="cannot be on"):
            triton_repository(path, "other", batching="on")


def test_the_user_may_know_better(written):
    path = written("(float[B,2] x) => (float[B,2] y) { y = Softmax<axis = 0>(x) }")
    assert "Softmax at y" in triton_repository(path, "auto").reason
    assert triton_repository(path, "on", batching="on").max_batch_size == 8


@pytest.mark.parametrize(("axis", "most"), [(1, 8), (0, 0)])
def test_a_branch_must_not_turn_on_the_batch(written, axis, most):
    path = written(f"""(float[B,T] x) => (float[B,T] y) {{
        n = Shape<start = {axis}, end = {axis + 1}>(x) k = Constant<value_ints = [4]>()
        c = Less(n, k)
        y = If(c) <then_branch = a () => (float[] p) {{ p = Neg(x) }},
                   else_branch = b () => (float[] q) {{ q = Relu(x) }}> }}""")
    assert triton_repository(path, "repository").max_batch_size == most
