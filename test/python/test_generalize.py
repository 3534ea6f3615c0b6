import io
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import shapeprop
from shapeprop.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:no constraint forces")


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


def constant(array):
    return torch.from_numpy(np.array(array, dtype=np.float32))


def distances(t):
    return np.arange(t)[None] - np.arange(t)[:, None]


def sinusoids(t):
    angles = np.arange(t)[:, None] / 100 ** (np.arange(10) / 10)
    return constant(np.stack([np.sin(angles), np.cos(angles)], 2).reshape(t, 20))


def scores(x):
    return x @ x.transpose(1, 2)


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
    "mean": lambda m, x, b, t, c: x.sum(1) / t,
    "mean_of_all": lambda m, x, b, t, c: x.sum((0, 1)) * (1 / (b * t)),
    "unbiased": lambda m, x, b, t, c: x.square().sum(1) / (t - 1),
    "gram": lambda m, x, b, t, c: x.transpose(1, 2) @ x / (t * c),
    "scale": lambda m, x, b, t, c: x * t**-0.5 + x * math.log(t),
    "scale_of_the_width": lambda m, x, b, t, c: scores(x) / math.sqrt(c) * 0.5,
    "end_of_a_table": lambda m, x, b, t, c: x + m.table[64 - t :],
    "swapped": lambda m, x, b, t, c: torch.cat([scores(x)] * 2, 2).view(b, 2 * t, t),
    "clamped": lambda m, x, b, t, c: (torch.arange(t) * 3).clamp(0, 2 * t - 1),
    "lengths": lambda m, x, b, t, c: torch.full((b,), t),
    "repeated": lambda m, x, b, t, c: x[:, 0].repeat_interleave(t, 0) + x.flatten(0, 1),
    "pooled": lambda m, x, b, t, c: F.avg_pool1d(x.transpose(1, 2), t),
    "padded_to_a_length": lambda m, x, b, t, c: F.pad(x, (0, 0, 0, 64 - t)) + m.table,
    "listed_lengths": lambda m, x, b, t, c: torch.tensor([t] * b),
    "ones": lambda m, x, b, t, c: x + torch.tensor([[1.0]] * t),
    "positions": lambda m, x, b, t, c: x + m.table[torch.tensor(list(range(t)))],
    "reversed": lambda m, x, b, t, c: x[:, torch.tensor(list(range(t))[::-1])],
    "linspace": lambda m, x, b, t, c: x * constant(np.linspace(-1, 1, t))[:, None],
    "causal": lambda m, x, b, t, c: scores(x) + constant(np.triu(np.full((t, t), -np.inf), 1)),
    "window": lambda m, x, b, t, c: scores(x) * constant(abs(distances(t)) <= 2),
    "chunks": lambda m, x, b, t, c: (
        scores(x) * constant(np.arange(t)[None] // 3 <= np.arange(t)[:, None] // 3)
    ),
    "relative": lambda m, x, b, t, c: m.table[torch.from_numpy(distances(t) + t - 1)],
    "clipped": lambda m, x, b, t, c: m.table[torch.from_numpy(distances(t).clip(-3, 3) + 3)],
    "alibi": lambda m, x, b, t, c: (
        scores(x)[:, None] - constant(np.multiply.outer([0.5, 0.3, 0.07], abs(distances(t))))
    ),
    "sinusoids": lambda m, x, b, t, c: x + sinusoids(t),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences_are_freed(name):
    eager, traced = baked(SEQUENCES[name], 5, 11, 20)
    before = str(traced.inlined_graph)
    freed = shapeprop.generalize(traced, ["f32[B,T,20]"])
    assert_same(freed, eager, (5, 11, 20), (2, 7, 20), (1, 30, 20))
    assert str(traced.inlined_graph) == before


def windows(m, x, b, c, h, w):
    rows, columns = -(-h // 8), -(-w // 8)
    x = F.pad(x, (0, -w % 8, 0, -h % 8)).view(b, c, rows, 8, columns, 8).softmax(3)
    return x.reshape(b, c, rows * 8, columns * 8)[:, :, :h, :w]


IMAGES = {
    "windows": windows,
    "global_pool": lambda m, x, b, c, h, w: F.avg_pool2d(x, (h, w)),
    "grid": lambda m, x, b, c, h, w: x[:, :2] + constant(np.mgrid[:h, :w] / [[[h]], [[w]]]),
    "box": lambda m, x, b, c, h, w: x[:, 0, 0, :4] * torch.tensor([w, h, w, h]),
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


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "function",
    [
        lambda m, x, b, t, c: m.table[None].repeat(b, 1, 1),
        lambda m, x, b, t, c: x.sum(0) / b,
        lambda m, x, b, t, c: x.repeat(2, 1, 1)[:, :2] / 2,
        lambda m, x, b, t, c: x.sum() + torch.zeros(b, t),
    ],
)
@pytest.mark.filterwarnings("ignore::shapeprop.ShapeWarning")
def test_a_small_batch_is_told_from_other_small_numbers(function, batch):
    eager, traced = baked(function, batch, 11, 20)
    assert_same(shapeprop.generalize(traced, ["f32[B,T,20]"]), eager, (3, 7, 20))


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


def test_guesses_are_listed():
    _, traced = baked(lambda m, x, b, t, c: x.view(b * t, c).sum(0) * torch.ones(t, 1), 5, 11, 20)
    rewrites = shapeprop.free_sizes(traced, ["f32[B,T,20]"]).rewrites
    assert [(each.after, each.is_guess) for each in rewrites] == [("[B*T,20]", False), ("T", True)]
    with pytest.warns(shapeprop.ShapeWarning, match=r"no constraint forces.*\n.*ones.*11 -> T$"):
        shapeprop.generalize(traced, ["f32[B,T,20]"])


DOUBTFUL = {
    "term": lambda m, x, b, t, c: x.view(b, t, c) + t,
    "near_the_end": lambda m, x, b, t, c: x.view(b, t, c)[:, : t - 2],
    "same_padding": lambda m, x, b, t, c: F.max_pool1d(F.pad(x.view(b, t, c).mT, (t % 2, 1)), 3, 2),
    "loop": lambda m, x, b, t, c: sum(x.view(b, t, c)[:, i] for i in range(t)),
    "chunks": lambda m, x, b, t, c: sum(x[:, i : i + 4].sum(1) for i in range(0, t, 4)).view(b, c),
    "indices": lambda m, x, b, t, c: x.view(b, t, c)[
        :, torch.tensor([i * i % t for i in range(t)])
    ],
    "table": lambda m, x, b, t, c: x.view(b, t, c) * constant(np.hanning(t))[:, None],
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_dim_in_doubt_stays_fixed_and_the_other_is_freed(name):
    eager, traced = baked(DOUBTFUL[name], 3, 11, 20)
    with pytest.warns(shapeprop.ShapeWarning, match=r"'T' stays 11: .*test_generalize.py"):
        result = shapeprop.free_sizes(traced, ["f32[B,T,20]"])
    assert [(each.name, each.is_inherent) for each in result.fixed] == [("T", False)]
    saved = torch.jit.load(io.BytesIO(result.model.save_to_buffer()))
    assert_same(saved, eager, (3, 11, 20), (7, 11, 20))
    with pytest.raises(torch.jit.Error, match="holds only for T == 11"):
        saved(torch.ones(3, 14, 20))
    with pytest.raises(shapeprop.ModelError, match="'T' stays 11"):
        shapeprop.generalize(traced, ["f32[B,T,20]"])


@pytest.mark.parametrize(
    ("function", "shape", "weight"),
    [
        (lambda m, x, b, t, c: x.view(b, t, c) + m.table, (5, 64, 20), "table"),
        (lambda m, x, b, t, c: m.linear(x.view(b, t * c)), (3, 10, 2), "linear.weight"),
    ],
)
def test_a_weight_that_pins_a_size_is_named(function, shape, weight):
    eager, traced = baked(function, *shape)
    with pytest.warns(shapeprop.ShapeWarning, match=f"'T' stays .*py:.*the weight '{weight}'"):
        freed = shapeprop.generalize(traced, [f"f32[B,T,{shape[2]}]"])
    assert_same(freed, eager, (7, *shape[1:]))


PAIRED = {
    "term": DOUBTFUL["term"],
    "near_the_end": DOUBTFUL["near_the_end"],
    "a_constant_that_looks_like_a_size": lambda m, x, b, t, c: x.view(b, t, c)[:, :10] * 11,
    "any_factor": lambda m, x, b, t, c: F.leaky_relu(x, 0.37 / t),
    "any_line": lambda m, x, b, t, c: torch.arange(3 * t + 2),
}


@pytest.mark.parametrize("name", PAIRED)
def test_a_second_trace_settles_doubt(name):
    eager, traced = baked(PAIRED[name], 5, 11, 20)
    second = torch.jit.trace(eager, torch.ones(3, 18, 20))
    freed = shapeprop.generalize(traced, ["f32[B,T,20]"], other_traces=[second])
    assert_same(freed, eager, (2, 7, 20), (1, 30, 20))


def test_traces_that_take_other_steps_are_refused():
    eager, traced = baked(DOUBTFUL["loop"], 5, 11, 20)
    second = torch.jit.trace(eager, torch.ones(3, 18, 20))
    with pytest.raises(shapeprop.ModelError, match=r"different steps .*test_generalize.py"):
        shapeprop.generalize(traced, ["f32[B,T,20]"], other_traces=[second])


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


def test_the_command_takes_a_second_trace(tmp_path):
    eager, traced = baked(IMAGES["tokens"], 5, 3, 28, 28)
    first, second, freed = (str(tmp_path / f"{name}.pt") for name in "abc")
    traced.save(first)
    torch.jit.trace(eager, torch.ones(2, 3, 9, 14)).save(second)
    assert main(["generalize", first, freed, "-i", "f32[5,3,H,W]"]) == 1
    assert main(["generalize", first, freed, "-i", "f32[B,3,H,W]", "--other-trace", second]) == 0
    assert_same(torch.jit.load(freed), eager, (1, 3, 6, 10))
