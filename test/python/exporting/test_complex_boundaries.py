"""A complex tensor crosses the edge of a file, a branch or a loop as pairs of real numbers."""

import io

import onnxruntime
import pytest
import torch
from exported import exported, script
from torch import nn

import shapeprop

IN_A_LIST = "def f(x: List[Tensor]):\n  return x[0].abs()"
THROUGH_A_BRANCH = """def f(x):
  z = torch.fft.rfft(x) if bool(x.sum() > 0) else torch.fft.rfft(-x)
  return z"""
THROUGH_A_LOOP = """def f(x):
  z = torch.fft.rfft(x)
  for _ in range(x.size(0)):
    z = z * 1j + 1
  return z"""


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        *((body, "complex64[B,4]") for body in ("x", "x * 2", "x.abs()", "x.t()", "x.size(0)")),
        ("torch.view_as_real(x)", "complex128[B]"),
        (IN_A_LIST, "[complex64[B]]"),
    ],
)
def test_a_complex_input_is_taken_as_pairs(source, spec):
    model, file = script(source), io.BytesIO()
    summary = shapeprop.export_specs(model, [spec], file)
    assert onnxruntime.InferenceSession(file.getvalue()).get_inputs()[0].shape[-1] == 2
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"


@pytest.mark.parametrize(
    "source",
    [
        "x.to(torch.complex64) * 2",
        "(torch.ones(x.size(), dtype=torch.complex64) * x).abs()",
        THROUGH_A_BRANCH,
        THROUGH_A_LOOP,
    ],
)
def test_a_complex_tensor_is_made_and_passed_on(source):
    exported(script(source), "f32[B,4]")


def test_a_complex_tensor_that_cannot_be_split_is_refused():
    source = "torch.randn_like(x, dtype=torch.complex64)"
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
