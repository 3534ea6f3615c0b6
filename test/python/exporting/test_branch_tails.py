"""What both sides of a branch end with is in the file once."""

import io
from collections import Counter

import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import shapeprop


def operators(graph):
    counts = Counter(node.op_type for node in graph.node)
    for node in graph.node:
        for attribute in node.attribute:
            counts += operators(attribute.g)
    return counts


class Sides(nn.Module):
    def __init__(self):
        super().__init__()
        layers = [layer for _ in range(5) for layer in (nn.Conv1d(3, 3, 3, padding=1), nn.Tanh())]
        self.body, self.last = nn.Sequential(*layers), nn.Conv1d(3, 3, 1)
        self.other = nn.Conv1d(3, 3, 1)


class SameTail(Sides):
    def forward(self, x):
        if x.sum() > 0:
            return self.body(x.sin()) + x.exp()
        return self.body(torch.cat([x[:, :, 1:], x[:, :, :1]], 2)) + x.exp()


class Nested(Sides):
    def forward(self, x):
        if x.size(2) > 4:
            if x.sum() > 0:
                return self.body(x.sin())
            return self.body(x.cos())
        return self.body(torch.cat([x, x], 2))


class InALoop(Sides):
    def forward(self, x):
        for _ in range(x.size(0)):
            x = self.body(x.sin()) if x.sum() > 0 else self.body(x.cos())
        return x


class OtherWeightsLast(Sides):
    def forward(self, x):
        return self.last(self.body(x.sin())) if x.sum() > 0 else self.other(self.body(x.cos()))


class OtherAxes(Sides):
    def forward(self, x):
        return self.body(x.sin().cumsum(1)) if x.sum() > 0 else self.body(x.sin().cumsum(2))


class AlsoReadByOneSide(Sides):
    def forward(self, x):
        if x.sum() > 0:
            y = self.last(x.sin())
            return self.body(y), y.flip(2)
        return self.body(self.last(x.cos())), x


@pytest.mark.parametrize(
    ("make", "convolutions"),
    [
        (SameTail, 5),
        (Nested, 5),
        (InALoop, 5),
        (OtherWeightsLast, 12),
        (OtherAxes, 5),
        (AlsoReadByOneSide, 7),
    ],
)
def test_only_what_differs_is_in_the_branch(make, convolutions):
    torch.manual_seed(0)
    model, file = torch.jit.script(make().eval()), io.BytesIO()
    shapeprop.export_specs(model, ["f32[B,3,T]"], file)
    written = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(written, full_check=True)
    assert operators(written.graph)["Conv"] == convolutions
    session = onnxruntime.InferenceSession(file.getvalue())
    for x in (sign * torch.rand(size // 2, 3, size) for sign in (1, -1) for size in (2, 5, 8)):
        wanted = model(x)
        got = [torch.from_numpy(each) for each in session.run(None, {"x": x.numpy()})]
        torch.testing.assert_close(got, list(wanted) if isinstance(wanted, tuple) else [wanted])
