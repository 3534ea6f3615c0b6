"""A tensor with no elements goes through the export as it goes through the model."""

import pytest
import torch
from exported import assert_matches, exported, script

SELECTED = "def f(x):\n  y = x[x[:, 0] > 0]\n  return "


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    "result",
    [
        "y.sum(-1), y.prod(-1), y.amax(-1), y.argmax(-1), y.norm(2, -1), y.sum(None)",
        "y.mean(), y.mean(0), y.mean([-1], True)",
        "y.topk(2), y.sort(), y[None].argsort(-1, True)",
        "y @ x[0], y.mv(x[0])",
        "torch.stack([piece.sum(0) for piece in y.long().split(2)])",
    ],
)
def test_a_selection_of_nothing(result, opset, request):
    if "split" in result and opset < 13:
        reason = "the stock exporter stacks the pieces, and the runtime refuses unequal ones"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    model = script(SELECTED + result)
    proto = exported(model, "f32[N,4]", opset=opset, exact=False)
    assert_matches(proto, model, -1 - torch.rand(3, 4))
