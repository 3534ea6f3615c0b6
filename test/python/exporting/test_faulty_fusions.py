"""Patterns that ONNX Runtime would fuse into something else as it loads the file."""

import pytest
from differential import judge
from programs import Program

WEIGHT = "torch.arange(1., 7.)"


@pytest.mark.parametrize("opset", [11, 18, 23])
@pytest.mark.parametrize(
    "code",
    [
        "F.max_pool2d(F.pad(F.conv2d(x, torch.ones(2, 3, 1, 1)), [1, 1, 1, 1]), [3, 3])",
        "F.max_pool2d(F.pad(x.double(), [0, 2]).float(), [1, 2])",
        "F.avg_pool2d(F.pad(x, [2, 0]), [1, 2])",
        "x[:, :, torch.arange(x.size(2) - 1, -1, -1)]",
        "x[torch.arange(-1, x.size(0))]",
        "x.transpose(1, 3) @ torch.arange(3.)",
        f"x / (x.pow(4).mean(-1, True) + 0.1).sqrt() * {WEIGHT}",
        f"x / (torch.tensor(0.5) + x.pow(2).mean(-1, True)).sqrt() * {WEIGHT}",
        f"x / (x.pow(2).mean(-1, True) + {WEIGHT}).sqrt() * {WEIGHT}",
        f"x.double() / (x.double().pow(2).mean(-1, True) + 0.5).sqrt() * {WEIGHT}.double()",
        f"t = (x > 0).float(); m = t - t.mean(-1, True); "
        f"m / (m.pow(2).mean(-1, True) + 0.1).sqrt() * {WEIGHT} + {WEIGHT}",
        f"t = x[..., :4] + 4096; m = t - t.mean(-1, True); "
        f"m / (m.pow(2).mean(-1, True) + 0.1).sqrt() * {WEIGHT}[:4] + {WEIGHT}[:4]",
        "F.silu(x.double())",
        "x.permute(1, 2, 0, 3).double() @ torch.ones(6, 2, dtype=torch.float64)",
    ],
)
def test_the_loaded_file_computes_what_the_model_does(code, opset):
    *statements, result = code.split("; ")
    specs = ("f32[A,3,B,6]", "f32[A]", "f32[B]")
    program = Program(specs, tuple(statements), (result,), opset, 1e-4, takes_empty=False)
    assert judge(program) == ("matched", "")
