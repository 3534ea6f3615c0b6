"""Values that ONNX Runtime's own kernels get wrong."""

import io

import onnxruntime
import pytest
import torch
from exported import assert_matches, exported, script

import shapeprop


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


@pytest.mark.parametrize(
    "code",
    [
        "F.max_pool1d(x, [2])",
        "F.max_pool2d(x[None], [1, 3], [1, 1], [0, 1])",
        "F.adaptive_max_pool1d(x, [1])",
        "F.max_pool1d((x @ torch.eye(x.size(1))).masked_fill(x < 1, -float('inf')), [2])",
    ],
)
def test_a_max_pool_keeps_nan_and_infinity(code):
    x = torch.randn(3, 19)
    x[2], x[1, 4:9] = -torch.inf, -torch.inf
    x[0, 7] = torch.nan
    model = script(code)
    proto = exported(model, "f32[B,T]")
    for each in (x, x.nan_to_num(0, 0, 0)):
        assert_matches(proto, model, each)


@pytest.mark.parametrize(
    "code",
    [
        "x @ x.transpose(1, 2)",
        "F.group_norm(x, 2)",
        "x.nonzero()[:, 0] % x.nonzero().size(0)",
        "x.nonzero()[:, 0] // x.nonzero().size(0)",
    ],
)
def test_a_size_of_zero_gives_what_the_model_does(code):
    model = script(code)
    proto = exported(model, "f32[B,4,T]", exact=False)
    for length in (3, 0):
        assert_matches(proto, model, torch.ones(2, 4, length))


@pytest.mark.parametrize("opset", [13, 18, 22])
@pytest.mark.parametrize(
    "name",
    [f"torch.{arc}{kind}" for arc in ("", "a") for kind in ("sinh", "cosh", "tanh")]
    + [f"torch.{name}" for name in ("asin", "acos", "atan", "erf")]
    + [f"F.{name}" for name in ("softplus", "mish", "gelu", "elu", "selu", "hardswish")],
)
def test_functions_that_it_lacks_in_float64(name, opset):
    magnitudes = torch.cat(
        [torch.logspace(-300, 300, 61, dtype=torch.float64), torch.rand(500) * 7]
    )
    special = torch.tensor([0, 0.5, 1 - 2**-20, 1, 1 + 2**-20, 700, torch.nan])
    x = torch.cat([magnitudes, special, -magnitudes, -special])
    model = script(f"{name}(x)")
    file = io.BytesIO()
    shapeprop.export_specs(model, ["f64[N]"], file, opset_version=opset)
    (got,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": x.numpy()})
    # The activations are sums, of which the runtime keeps only an absolute accuracy.
    rtol, atol = (1e-13, 0) if name.startswith("torch") else (1e-9, 1e-14)
    torch.testing.assert_close(torch.tensor(got), model(x), rtol=rtol, atol=atol, equal_nan=True)
