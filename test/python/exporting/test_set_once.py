"""State that the first call works out is no state if every call would work out the same."""

import io

import onnxruntime
import pytest
import torch
from torch import nn

import shapeprop

SOURCE = """
def forward(self, x):
    small = torch.avg_pool1d(x, 4, 4, 0, True)
    {before}
    if {guard}:
        {set_up}
    {after}
    scales = self.scales
    assert scales is not None
    return small * scales[0] + extra
"""
STRIDE = "2 ** float(torch.tensor({} / {}).log2().round())"
PARTS = {
    "before": "extra = torch.zeros([1])",
    "guard": "self.scales is None",
    "set_up": f"self.scales = [{STRIDE.format('small.size(2)', 'x.size(2)')}]",
    "after": "pass",
}


def model(**parts):
    class MultiScaleRoIAlign(nn.Module):
        scales: list[float] | None

        def __init__(self):
            super().__init__()
            self.scales = None

    module = torch.jit.script(MultiScaleRoIAlign().eval())
    lines = {
        part: code.replace("; ", "\n" + " " * (8 if part == "set_up" else 4))
        for part, code in (PARTS | parts).items()
    }
    module.define(SOURCE.format(**lines))
    return module


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"set_up": "self.scales = [0.5]"},
        {"after": "if self.scales is None:\n        self.scales = [7.0]"},
    ],
    ids=["stride", "constant", "twice"],
)
def test_what_every_call_would_work_out_alike_exports(parts):
    module, file = model(**parts), io.BytesIO()
    with pytest.warns(shapeprop.ShapeWarning, match="'scales'.*on every call"):
        shapeprop.export_specs(module, ["f32[B,2,T]"], file)
    session = onnxruntime.InferenceSession(file.getvalue())
    for length in (40, 13, 301):
        x = torch.randn(2, 2, length)
        (got,) = session.run(None, {"x": x.numpy()})
        torch.testing.assert_close(torch.tensor(got), module._c.forward(x))


DEPEND_ON_HISTORY = {
    "a size": {"set_up": "self.scales = [float(x.size(2))]"},
    "a test of a size": {"set_up": "self.scales = [1.0 if x.size(2) > 4 else 2.0]"},
    "elements": {"set_up": "self.scales = [float(x.max())]"},
    "chance": {"set_up": "self.scales = [float(torch.rand([]))]"},
    "an order of size": {"set_up": f"self.scales = [{STRIDE.format('x.size(2)', 8)}]"},
    "its inverse": {"set_up": f"self.scales = [{STRIDE.format(8, 'min(x.size(2), 99)')}]"},
    "unrelated sizes": {"set_up": f"self.scales = [{STRIDE.format('x.size(0)', 'x.size(2)')}]"},
    "an appended size": {"set_up": "s: List[float] = []; s.append(x.size(2) / 2); self.scales = s"},
    "a write through a view": {
        "set_up": "self.scales = [float(t.sum())]",
        "before": "extra = 0; t = torch.zeros([2]); t[:1].add_(x.sum())",
    },
    "a second effect": {"set_up": "self.scales = [0.5]; extra += 1"},
    "a second result": {"set_up": "self.scales = [0.5]; extra = extra + 1"},
    "a read before": {"before": "extra = 1 if self.scales is None else 2"},
    "a test used twice": {
        "before": "first = self.scales is None; extra = int(first)",
        "guard": "first",
    },
    "a later write": {"after": "s = self.scales; assert s is not None; s[0] += 1.0"},
    "a later assignment": {
        "after": "s = self.scales; assert s is not None; self.scales = [s[0] * 2]"
    },
    "a shared list": {
        "before": "extra = 0; s = [0.5]",
        "set_up": "self.scales = s",
        "after": "s[0] = float(x.sum())",
    },
}


@pytest.mark.parametrize("name", DEPEND_ON_HISTORY)
def test_state_that_changes_later_results_is_refused(name):
    with pytest.raises(shapeprop.ModelError, match="writes to its attribute 'scales'"):
        shapeprop.export_specs(model(**DEPEND_ON_HISTORY[name]), ["f32[B,2,T]"], io.BytesIO())
