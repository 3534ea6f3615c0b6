"""Values that ONNX Runtime's own kernels get wrong."""

import pytest
import torch
from exported import assert_matches, exported, script


@pytest.mark.parametrize(
    "code", ["x.amax(1)", "x.min(0)", "x.argmax(1)", "x.argmin()", "x.sort(1)", "x.topk(2)"]
)
def test_a_nan_is_not_passed_over(code):
    x = torch.randn(3, 19)
    x[0, 7], x[1, 0], x[0, 2] = torch.nan, torch.nan, torch.inf
    model = script(code)
    assert_matches(exported(model, "f32[B,T]"), model, x)


@pytest.mark.parametrize(
    "code", ["x.amax(1)", "x.min()", "torch.maximum(x, x.flip([1]))", "x.clamp(1, 2**40)"]
)
def test_extremes_of_large_integers_are_exact(code):
    torch.manual_seed(0)
    x = torch.randint(2**33, (3, 40)) - 2**32
    model = script(code)
    assert_matches(exported(model, "i64[B,T]"), model, x)


@pytest.mark.parametrize("length", [600, 1024])
def test_a_long_transform_is_accurate_and_its_file_small(length):
    model = script("torch.fft.irfft(torch.fft.rfft(x) * 2, x.size(1))")
    for spec in (f"f32[B,{length}]", "f32[B,T]"):
        proto = exported(model, spec)
        assert proto.ByteSize() < 50_000
        assert_matches(proto, model, torch.randn(2, length))
