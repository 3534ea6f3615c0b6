"""Quantized modules, whose weights are packed into objects."""

import pytest
import torch
from torch import nn
from torch.ao.nn import quantized
from torch.ao.nn.quantized import dynamic

from rules.oracle import judge


class Quantizing(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        result = self.layer(torch.quantize_per_tensor(x, 0.1, 3, torch.quint8))
        return result.dequantize(), result.int_repr()


class Arithmetic(nn.Module):
    def __init__(self):
        super().__init__()
        self.ops = quantized.QFunctional()

    def forward(self, x):
        return self.ops.cat([self.ops.add_relu(x, x), self.ops.mul(x, x)], 1)


CASES = {
    "linear": (lambda: Quantizing(quantized.Linear(3, 4)), (2, 5, 3)),
    "conv1d": (lambda: Quantizing(quantized.Conv1d(3, 4, 3, 2, 1)), (2, 3, 9)),
    "conv2d": (lambda: Quantizing(quantized.Conv2d(4, 6, 3, (1, 2), (2, 0), 2, 2)), (1, 4, 8, 9)),
    "conv3d": (lambda: Quantizing(quantized.Conv3d(2, 3, 2)), (1, 2, 4, 5, 6)),
    "transposed": (lambda: Quantizing(quantized.ConvTranspose2d(2, 3, 3, 2, 1, 1)), (1, 2, 4, 5)),
    "batch norm": (lambda: Quantizing(quantized.BatchNorm2d(3)), (1, 3, 4, 5)),
    "pooling": (lambda: Quantizing(nn.Sequential(nn.MaxPool2d(2), nn.ReLU())), (1, 3, 4, 5)),
    "arithmetic": (lambda: Quantizing(Arithmetic()), (2, 3)),
    "dynamic linear": (lambda: dynamic.Linear(3, 4), (2, 5, 3)),
    "dynamic lstm": (lambda: dynamic.LSTM(3, 4, 2, bidirectional=True), (5, 2, 3)),
    "dynamic gru cell": (lambda: dynamic.GRUCell(3, 4), (2, 3)),
    "embedding": (lambda: quantized.Embedding(5, 8), (2, 3)),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", CASES)
def test_quantized_module(name, monkeypatch):
    # On some CPUs the default engine picks oneDNN, which skips its checks if the result is empty.
    if "fbgemm" in torch.backends.quantized.supported_engines:
        monkeypatch.setattr(torch.backends.quantized, "engine", "fbgemm")
    build, shape = CASES[name]
    example = torch.rand(shape).to(torch.int64 if name == "embedding" else torch.float32)
    verdict = judge(torch.jit.trace(build().eval(), example), [example], variants=25)
    assert verdict.runs > 1
    assert verdict.faults + verdict.inexact == []
