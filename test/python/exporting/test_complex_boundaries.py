"""No complex tensor reaches a file: it is split into its parts, or refused."""

import io

import onnxruntime
import pytest
import torch
from exported import script
from torch import nn

import shapeprop

IN_A_LIST = "def f(x: List[Tensor]):\n  return x[0].abs()"
THROUGH_A_BRANCH = """def f(x):
  z = torch.fft.rfft(x) if bool(x.sum() > 0) else torch.fft.rfft(-x)
  return z"""
THROUGH_A_LOOP = """def f(x):
  z = torch.fft.rfft(x)
  for _ in range(x.size(0)):
    z = z * z
  return z"""


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        *((body, "complex64[B,4]") for body in ("x", "x * 2", "x.abs()", "x.t()", "x.size(0)")),
        ("torch.view_as_real(x)", "complex128[B]"),
        (IN_A_LIST, "[complex64[B]]"),
    ],
)
def test_a_complex_input_is_refused(source, spec):
    with pytest.raises(shapeprop.ModelError, match=r"complex input 'x'.*view_as_complex"):
        shapeprop.export_specs(script(source), [spec], io.BytesIO())


@pytest.mark.parametrize(
    "source",
    [
        "x.to(torch.complex64) * 2",
        "(torch.ones(x.size(), dtype=torch.complex64) * x).abs()",
        "torch.randn_like(x, dtype=torch.complex64)",
        THROUGH_A_BRANCH,
        THROUGH_A_LOOP,
    ],
)
def test_a_complex_tensor_that_cannot_be_split_is_refused(source):
    with pytest.raises(shapeprop.ModelError, match="complex tensor"):
        shapeprop.export_specs(script(source), ["f32[B,4]"], io.BytesIO())


def test_a_complex_buffer_is_returned_as_pairs():
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.tensor([1 + 2j, 3 - 4j]))

        def forward(self, x):
            return x + 1, self.table

    shapeprop.export_specs(torch.jit.script(Table()), ["f32[B]"], file := io.BytesIO())
    got = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": torch.ones(2).numpy()})
    assert got[1].tolist() == [[1, 2], [3, -4]]
