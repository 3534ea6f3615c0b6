"""An example that is not contiguous gives a file that matches the model on it, or an error."""

import io

import claims
import numpy as np
import onnx
import pytest
import torch
from torch import nn

import shapeprop

EXAMPLE = torch.arange(120.0).view(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)


class Convolved(nn.Module):
    def __init__(self, rest):
        super().__init__()
        self.conv, self.rest = nn.Conv2d(3, 4, 1), rest

    def forward(self, x):
        return self.rest(self.conv(x))


def write_through_reshape(y):
    y.reshape(-1)[0] = 5
    return y


def exported(model, traced):
    file = io.BytesIO()
    model = torch.jit.trace(model, EXAMPLE) if traced else model
    shapeprop.export(model, (EXAMPLE,), file, input_names=["x"], dynamic_axes={"x": {0: "B"}})
    return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    "rest", [lambda y: y.relu_().flatten(1), lambda y: y.permute(0, 2, 3, 1).view(y.size(0), -1)]
)
def test_a_channels_last_example(rest, traced):
    model = Convolved(rest).eval()
    (found,) = claims.run(exported(model, traced), {"x": EXAMPLE.contiguous().numpy()}).values()
    np.testing.assert_allclose(found, model(EXAMPLE).detach(), 1e-4, 1e-4)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("rest", [write_through_reshape, lambda y: y.as_strided((2, 3), (3, 1))])
def test_what_depends_on_its_strides_is_refused(rest, traced):
    with pytest.raises(shapeprop.ModelError, match=r"layout|contiguous"):
        exported(Convolved(rest).eval(), traced)
