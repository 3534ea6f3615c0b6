"""Signatures, pinned sizes and contradictions."""

import warnings

import pytest
import torch
from torch import Tensor, nn

import shapeprop


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 4)

    def forward(self, ids, mask):
        return self.embed(ids) * mask


class Skip(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2d(3, 8, 4, 4), nn.ConvTranspose2d(8, 8, 4, 4)

    def forward(self, image):
        return torch.cat([image, self.up(self.down(image))], 1)


def saved(model, tmp_path):
    model.save(str(tmp_path / "m.pt"))
    return tmp_path / "m.pt"


@pytest.mark.parametrize(
    "example",
    [
        torch.ones(1, 3, 8, 8),
        (torch.ones(3, 3, 8, 8),),
        (1, 3, 8, 8),
        [[1, 3, 8, 8]],
        "1x3x8x8",
        {"image": torch.Size([1, 3, 8, 8])},
    ],
)
def test_signature_from_an_example(example):
    assert shapeprop.signature(torch.jit.script(Skip()), example) == ["f32[S0,3,S1,S2]"]


@pytest.mark.parametrize("batch", [1, 2])
def test_a_trace_needs_no_spec(tmp_path, batch):
    example = torch.ones(batch, 5, dtype=torch.long), torch.ones(batch, 5, 1, dtype=torch.bool)
    traced = torch.jit.trace(Masked(), example)
    for model in (traced, saved(traced, tmp_path)):
        assert shapeprop.signature(model) == ["i64[S0,S1]", "bool[S0,S1,1]"]
        assert shapeprop.analyze(model).outputs[0].shape == ("S0", "S1", 4)


def test_signature_of_nested_and_default_arguments():
    @torch.jit.script
    def join(parts: dict[str, Tensor], scale: float = 1.0, axis: int = 0):
        return torch.cat([parts["S0"], parts["b"]], axis) * scale

    example = {"parts": {"S0": torch.ones(2, 3), "b": torch.ones(2, 3)}, "axis": 1}
    expected = ["{'S0':f32[S0,S1],'b':f32[S0,S2]}", "axis:1"]
    assert shapeprop.signature(join, example) == expected


def test_a_script_needs_an_example_that_runs():
    model = torch.jit.script(Skip())
    with pytest.raises(shapeprop.UsageError, match="give an example"):
        shapeprop.signature(model)
    with pytest.raises(shapeprop.UsageError, match="has no spec"):
        shapeprop.analyze(model)
    with pytest.raises(shapeprop.ModelError, match="cannot run"):
        shapeprop.signature(model, (1, 4, 8, 8))


def test_a_pinned_dim_is_warned_of():
    traced = torch.jit.trace(lambda x: x.view(len(x), x.size(1), 1), torch.ones(5, 7))
    with pytest.warns(shapeprop.ShapeWarning, match=r"B cannot .*test_sizes.py:\d+ demands B == 5"):
        shapeprop.analyze(traced, ["f32[B,T]"])
    with warnings.catch_warnings(action="error", category=shapeprop.ShapeWarning):
        assert shapeprop.analyze(traced).inputs[0].shape == (5, "S0")


@pytest.mark.parametrize("trace", [False, True])
def test_a_contradiction_reads_like_a_compiler_error(tmp_path, trace):
    model = torch.jit.trace(Skip(), torch.ones(1, 3, 8, 8)) if trace else torch.jit.script(Skip())
    with pytest.raises(shapeprop.ModelError) as raised:
        shapeprop.analyze(saved(model, tmp_path), ["f32[B,3,33,64]"])
    place = f"{__file__}:{Skip.forward.__code__.co_firstlineno + 1}"
    made_by = "aten::_convolution" if trace else "aten::conv_transpose2d"
    assert str(raised.value).split("\n  ")[1:] == [
        f"aten::cat at {place}: the other dims of joined tensors must match, but are 33 and 32",
        "operands: [f32[B,3,33,64], f32[B,8,32,64]]",
        "33 comes from dim 2 of the input 'image'",
        f"32 comes from dim 2 of f32[B,8,32,64], made by {made_by} at {place}, in up",
        "the nearest sizes that would work: image f32[B,3,32,64]",
    ]


def test_a_contradiction_names_a_weight_or_the_domain():
    model = torch.jit.script(nn.Sequential(nn.ReLU(), nn.Linear(8, 2)))
    with pytest.raises(
        shapeprop.ModelError, match=r"8 comes from dim 1 of the attribute '1\.weight'"
    ):
        shapeprop.analyze(model, ["f32[B,9]"])
    with pytest.raises(shapeprop.ModelError, match=r"it needs:\s+C == 8"):
        shapeprop.analyze(model, ["f32[B,C]"], ranges={"C": (10, 20)})
