"""Operators in which the last bit of a float decides a length, an index, a quotient or an order."""

import numpy as np
import onnxruntime
import pytest
import torch
from exported import exported, script

CAPABILITY = torch.backends.cpu.get_cpu_capability()


def assert_matches_at_every_length(model, proto, shortest=1):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    for length in range(shortest, 200):
        x = torch.arange(float(length))
        (got,) = session.run(None, {proto.graph.input[0].name: x.numpy()})
        np.testing.assert_allclose(got, model(x).numpy(), 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    "source",
    [
        "torch.arange(0, 1, 1 / x.size(0))",
        "torch.arange(x.size(0) * 0.1, 0, -0.1, dtype=7)",
        "torch.arange(x.size(0) * 0.1 * 30)",
        "torch.arange(0.5, x.size(0) + 1)",
        "torch.linspace(2, -5.5, x.size(0))",
        "torch.linspace(0, x.size(0) - 1, 8).long()[-1]",
        "torch.logspace(-1, 2.5, x.size(0), 3.0)",
        "torch.hann_window(x.size(0)) + torch.hann_window(x.size(0), False)",
        "torch.hamming_window(x.size(0)) + torch.hamming_window(x.size(0), False, 0.6, 0.3)",
    ],
)
def test_a_range_at_every_length(source, opset):
    model = script(source)
    assert_matches_at_every_length(model, exported(model, "f32[N]", opset=opset, exact=False))


@pytest.mark.skipif(CAPABILITY == "DEFAULT", reason="torch has no fused multiply-add here")
@pytest.mark.parametrize(
    "source",
    [
        "torch.linspace(0, 30, x.size(0)).long()",
        "torch.linspace(0, x.size(0) - 1, 16).long()",
        "torch.linspace(-3.5, 7.5, x.size(0), dtype=4)",
    ],
)
def test_indices_that_are_truncated_from_a_linspace(source):
    model = script(source)
    assert_matches_at_every_length(model, exported(model, "f32[N]", exact=False))


def test_a_traced_range():
    model = torch.jit.trace(lambda x: torch.arange(0, 1, 1 / x.size(0)), torch.zeros(4))
    assert_matches_at_every_length(model, exported(model, "f32[N]", exact=False))


def test_a_proved_length_stays_exact():
    exported(script("(torch.arange(0, x.size(0), 0.5), torch.linspace(0, 1, x.size(0)))"), "f32[N]")


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    "source",
    [
        "x // 0.1",
        "torch.div(x - 9, x % 3 - 1.3, rounding_mode='floor')",
        "x // (x % 3)",
        "(x - 50).double() % -0.3",
        "x * 100003 % 3",
        "x + x.size(0) // 0.1 + int(x.size(0) % 2.1) + int(-x.size(0) % 2.5)",
        "x.long().clamp(3, 9) + x.long().clamp(max=5) * x.long().clamp_min(x.size(0) // 2)",
    ],
)
def test_division_and_clamping(source, opset):
    model = script(source)
    assert_matches_at_every_length(model, exported(model, "f32[N]", opset=opset))


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    ("operand", "arguments"),
    [
        ("x[None, None]", "7"),
        ("x[None, None]", "100, mode='nearest-exact'"),
        ("x[None, None]", "scale_factor=2.3"),
        ("x[None, None]", "scale_factor=41.0"),
        ("x[None, None]", "scale_factor=0.7, mode='linear'"),
        ("x[None, None]", "scale_factor=2.3, mode='linear', align_corners=True"),
        ("IMAGE", "scale_factor=1.1"),
        ("IMAGE", "scale_factor=1.25, mode='bilinear'"),
        ("IMAGE", "scale_factor=[1.1, 2.3], mode='bicubic'"),
        ("IMAGE", "scale_factor=1.1, mode='bicubic'"),
        ("IMAGE", "scale_factor=[1.25, 1.01], mode='bicubic'"),
    ],
)
def test_interpolation(operand, arguments, opset):
    operand = operand.replace("IMAGE", "(x + torch.arange(3).view(1, 1, 3, 1))")
    model = script(f"F.interpolate({operand}, {arguments})")
    proto = exported(model, "f32[N]", opset=opset, exact=False, ranges={"N": (2, 999)})
    assert_matches_at_every_length(model, proto, shortest=2)


@pytest.mark.parametrize(
    "source",
    [
        "F.interpolate(x[None, None], scale_factor=3.0)",
        "F.interpolate(x[None, None], scale_factor=1.5)",
        "F.interpolate(x[None, None], x.size(0) * 4)",
        "F.interpolate(x[None, None, ::2], x.size(0))",
        "F.interpolate(x[None, None, :1].expand(1, 1, 5).cumsum(2), 13)",
    ],
)
def test_the_usual_nearest_neighbours_stay_one_resize(source):
    model = script(source)
    proto = exported(model, "f32[N]")
    assert [node.op_type for node in proto.graph.node].count("Resize") == 1
    assert_matches_at_every_length(model, proto)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(
    "source",
    [
        "(x / 10).half() == 0.1",
        "(x / 10).half() > 0.7",
        "torch.tensor(0.3, dtype=7) >= (x / 10).half()",
        "(x / 10).half() < (x.size(0) - 1) * 0.1",
        "x.to(0) > 300",
        "x.to(0) != -100",
        "x.to(1) <= x.size(0) * 3",
        "x.to(3) == 4294967297",
    ],
)
def test_a_number_is_compared_in_the_type_of_the_tensor(source, opset):
    model = script(source)
    assert_matches_at_every_length(model, exported(model, "f32[N]", opset=opset))
