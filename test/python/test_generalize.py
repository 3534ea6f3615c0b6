import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import shapeprop
from shapeprop.cli import main


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.linear = nn.Linear(20, 20)
        self.register_buffer("table", torch.randn(64, 20))

    def forward(self, x):
        return self.function(self, x, *map(int, x.shape))


def baked(function, *shape):
    eager = Call(function).eval()
    return eager, torch.jit.trace(eager, torch.randn(shape), check_trace=False)


def assert_same(freed, eager, *shapes):
    for shape in shapes:
        x = torch.randn(shape)
        with torch.jit.optimized_execution(False):
            torch.testing.assert_close(freed(x), eager(x))


def attention(m, x, b, t, c):
    # There are as many heads as the traced batch has rows.
    q = m.linear(x).view(b, t, 5, 4).transpose(1, 2).reshape(b * 5, t, 4)
    mixed = (q @ q.transpose(1, 2)).softmax(-1) @ q
    return m.linear(mixed.view(b, 5, t, 4).transpose(1, 2).reshape(b, t, c))


SEQUENCES = {
    "attention": attention,
    "merged": lambda m, x, b, t, c: m.linear(x.view(b * t, c)).view(b, t, c),
    "hidden_in_arithmetic": lambda m, x, b, t, c: x.view(b * x.size(1), c),
    "table": lambda m, x, b, t, c: x + m.table[:t],
    "token": lambda m, x, b, t, c: (
        torch.cat([m.table[:1].expand(b, 1, c), x], 1) + m.table[: t + 1]
    ),
    "repeat": lambda m, x, b, t, c: torch.cat([m.table[:2].repeat(b, 1, 1), x], 1),
    "arange": lambda m, x, b, t, c: torch.arange(t + 1),
    "factories": lambda m, x, b, t, c: torch.full((b, t), 2.0) + x.new_ones(t) + torch.eye(t)[0],
    "forced": lambda m, x, b, t, c: torch.zeros(3 * b, t, c) + x.repeat(3, 1, 1),
    "shifted": lambda m, x, b, t, c: x[:, 1:t] - x[:, : t - 1],
    "last": lambda m, x, b, t, c: x[:, t - 1],
    "narrow": lambda m, x, b, t, c: x.narrow(1, 1, t - 1),
    "windows": lambda m, x, b, t, c: x.as_strided((b, t - 2, 3, c), (t * c, c, c, 1)),
    "unflatten": lambda m, x, b, t, c: x.flatten(0, 1).unflatten(0, (b, t)),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences_are_freed(name):
    eager, traced = baked(SEQUENCES[name], 5, 11, 20)
    before = str(traced.inlined_graph)
    freed = shapeprop.generalize(traced, ["f32[B,T,20]"])
    assert_same(freed, eager, (5, 11, 20), (2, 7, 20), (1, 30, 20))
    assert str(traced.inlined_graph) == before


IMAGES = {
    "tokens": lambda m, x, b, c, h, w: x.flatten(2).relu().view(b, c, h, w),
    "quarter": lambda m, x, b, c, h, w: F.interpolate(x, (h // 4, w // 4)),
    "back": lambda m, x, b, c, h, w: F.interpolate(F.avg_pool2d(x, 3), (h, w), mode="bilinear"),
    "fixed": lambda m, x, b, c, h, w: F.interpolate(x, (10, 10)).view(b, 300),
    "blocks": lambda m, x, b, c, h, w: x.view(b, c, h // 2, 2, w // 2, 2).sum((3, 5)),
    "zeros": lambda m, x, b, c, h, w: F.max_pool2d(x, 4) + torch.zeros(b, c, h // 4, w // 4),
}


@pytest.mark.parametrize("name", IMAGES)
def test_images_are_freed(name):
    eager, traced = baked(IMAGES[name], 5, 3, 28, 52)
    freed = shapeprop.generalize(traced, ["f32[B,3,H,W]"])
    assert_same(freed, eager, (5, 3, 28, 52), (2, 3, 44, 12))


def test_a_batch_of_one_is_freed_with_a_warning():
    eager, traced = baked(attention, 1, 11, 20)
    with pytest.warns(shapeprop.ShapeWarning, match="'B' was traced at 1"):
        freed = shapeprop.generalize(traced, ["f32[B,T,20]"])
    assert_same(freed, eager, (3, 7, 20))


def test_rewrites_are_listed_with_their_lines():
    _, traced = baked(attention, 5, 11, 20)
    result = shapeprop.free_sizes(traced, ["f32[B,T,20]"])
    first = result.rewrites[0]
    assert (first.before, first.after) == ("[5,11,5,4]", "[B,T,5,4]")
    assert first.source == f"{__file__}:{attention.__code__.co_firstlineno + 2}"
    assert result.analysis.outputs[0].shape == ("B", "T", 20)


def test_two_equal_readings_are_refused():
    _, traced = baked(IMAGES["tokens"], 5, 3, 28, 28)
    with pytest.raises(shapeprop.ModelError, match=r"(?s)aten::view at .* both fit.*Trace"):
        shapeprop.generalize(traced, ["f32[B,3,H,W]"])


def test_a_baked_tensor_is_refused():
    _, traced = baked(lambda m, x, b, t, c: x + torch.tensor([[1.0]] * t), 5, 11, 20)
    with pytest.raises(shapeprop.ModelError, match=r"(?s)'T': aten::add .*\[11,1\] is a tensor"):
        shapeprop.generalize(traced, ["f32[B,T,20]"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda m, x, b, t, c: x.sum(1) / t, "keeps its operand 11"),
        (lambda m, x, b, t, c: x[:, : t - 2], "keeps its 9, which could also be T - 2"),
    ],
)
def test_doubtful_numbers_are_named(function, message):
    with pytest.warns(shapeprop.ShapeWarning, match=message):
        shapeprop.generalize(baked(function, 5, 11, 20)[1], ["f32[B,T,20]"])


def test_traced_sizes_are_checked():
    _, traced = baked(attention, 5, 11, 20)
    with pytest.raises(shapeprop.UsageError, match="traced size of 'T'"):
        shapeprop.generalize(traced, ["f32[B,T,20]"], {"B": 5})
    with pytest.raises(shapeprop.ModelError, match="rejects them"):
        shapeprop.generalize(traced, ["f32[B,T,20]"], {"B": 5, "T": 12})
    reloaded = torch.jit.load(io.BytesIO(traced.save_to_buffer()))
    with pytest.raises(shapeprop.UsageError, match="does not remember"):
        shapeprop.generalize(reloaded, ["f32[B,T,20]"])


def test_a_function_with_nested_inputs():
    def function(pair, named):
        return pair[0].view(len(pair[0]), 1), named["k"].view(1, len(named["k"]))

    traced = torch.jit.trace(function, ((torch.ones(5),), {"k": torch.ones(7)}))
    freed = shapeprop.generalize(traced, ["(f32[A],)", "{k: f32[A+P]}"], {"A": 5, "P": 2})
    first, second = freed((torch.ones(2),), {"k": torch.ones(9)})
    assert (first.shape, second.shape) == ((2, 1), (1, 9))


def test_the_custom_op():
    eager, traced = baked(SEQUENCES["merged"], 5, 11, 20)
    module, lines = torch.ops.shapeprop.generalize(traced, ["f32[B,T,20]"], {"B": 5, "T": 11})
    assert lines[0].endswith("[55,20] -> [B*T,20]")
    assert_same(module.forward, eager, (2, 3, 20))


def test_the_command(tmp_path, capsys):
    eager, traced = baked(attention, 5, 11, 20)
    path = str(tmp_path / "m.pt")
    traced.save(path)
    assert main(["infer", path, "-i", "f32[B,T,20]"]) == 0
    assert "cannot vary freely: aten::view at" in capsys.readouterr().err
    assert main(["generalize", path, path, "-i", "f32[B,T,20]", "--traced-at", "B=5, T=3"]) == 1
    assert main(["generalize", path, path, "-i", "f32[B,T,20]"]) == 0
    assert "[25,11,4] -> [5*B,T,4]" in capsys.readouterr().out
    assert_same(torch.jit.load(path), eager, (2, 3, 20))
