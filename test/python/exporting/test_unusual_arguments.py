"""Arguments, dtypes and opsets that models rarely use: the file is right, or it is refused."""

import io

import onnx
import pytest
import torch
from exported import assert_matches, script

import shapeprop

FLOATS = torch.linspace(-2, 2, 24).view(2, 3, 4)
BYTES = (torch.arange(24) * 37 % 5 * 60).to(torch.uint8).view(2, 3, 4).tril()
SPECS = {torch.float32: "f32", torch.float16: "f16", torch.uint8: "u8", torch.int8: "i8"}


def converted(model, x, opset, first_dim="B"):
    file, spec = io.BytesIO(), f"{SPECS[x.dtype]}[{first_dim},3,4]"
    shapeprop.export_specs(model, [spec], file, opset_version=opset)
    return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize("first_dim", ["B", 2])
@pytest.mark.parametrize(
    ("code", "x", "opset"),
    [
        ("torch.celu(x, -1)", FLOATS, 18),
        ("x.clamp(1, -1)", FLOATS, 9),
        ("x.repeat_interleave(0, 2)", FLOATS, 18),
        ("x[:, :1].expand(-1, 0, -1)", FLOATS, 18),
        ("x.sum([0, 1, 2], True) * torch.zeros(0, 4)", FLOATS, 18),
        ("x[:, :1].expand(-1, 0, -1)", FLOATS.half(), 18),
        ("torch.randint(1, [3], dtype=None) + x.long()[0, :, 0]", FLOATS, 18),
        ("torch._unique2(x, True, False, True)", FLOATS.round(), 18),
        ("F.scaled_dot_product_attention(x, x, x, None, 1.0)", FLOATS, 18),
        ("F.max_pool1d_with_indices(x, [2])", BYTES, 18),
        ("F.max_pool1d_with_indices(x.masked_fill(x < 0, -math.inf), [2])[1]", FLOATS, 18),
        ("x.sort()[0]", BYTES, 10),
        ("x.sort()[0]", BYTES.to(torch.int8) - 128, 10),
        ("x.pow(x % 3)", BYTES.to(torch.int8) % 5, 18),
    ],
)
def test_the_file_gives_what_torch_does(code, x, opset, first_dim):
    model = script(f"{code}, x + 1")  # So that the input stays where the result is constant.
    assert_matches(converted(model, x, opset, first_dim), model, x)


@pytest.mark.parametrize(
    ("code", "x", "opset", "reason"),
    [
        ("F.interpolate(x[None], [5, 7], mode='bilinear')", BYTES, 18, "fixed point"),
        ("F.interpolate(x[None], [2, 2], mode='bicubic', antialias=True)", BYTES, 18, "fixed"),
        ("torch.view_copy(x, 3)", FLOATS, 18, "view_copy"),
        ("torch.grid_sampler(x[None], x[None, :, :, :2], 3, 0, True)", FLOATS, 18, "a mode"),
        ("torch.linalg.lstsq(x, x, 0.25)[0]", FLOATS, 18, "gelsd"),
        ("torch._weight_norm(x, x, 0)", FLOATS, 18, "one scale for each norm"),
        ("x.topk(0)", FLOATS, 9, "10 or later"),
        ("x.split(1)", FLOATS, 12, "13 or later"),
        ("x[:, :1] if bool(x.sum() > 0) else x[:1]", FLOATS, 10, "11 or later"),
    ],
)
def test_what_would_differ_is_refused(code, x, opset, reason):
    with pytest.raises(shapeprop.ModelError, match=reason):
        converted(script(code), x, opset)
