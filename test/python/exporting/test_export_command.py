import numpy as np
import onnx
import pytest
import torch
from exported import output_shapes
from torch import nn

from shapeprop.cli import main


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(9, 4)

    def forward(self, ids, unused):
        assert ids.size(1) % 4 == 0
        return self.words(ids - 100).view(ids.size(0), -1, 16)

    @torch.jit.export
    def nothing(self, x):
        return x[:0]

    @torch.jit.export
    def noisy(self, x):
        return x + torch.rand_like(x)


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.jit.script(Tokens()).save("model.pt")

    def run(*arguments):
        status = main(["export", "model.pt", *arguments])
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


TOKENS = ("out.onnx", "--input", "i64[B,T]", "--input", "f32[1]")


def test_export_describes_the_file(run):
    status, text = run(*TOKENS, "--output-names", "vectors")
    assert status == 0
    assert "vectors float32[B, T//4, 16]" in text
    assert "T % 4 == 0" in text
    assert "dropped unused" in text
    assert output_shapes(onnx.load("out.onnx")) == [["B", "T//4", 16]]


def test_verify_needs_an_example_where_made_up_values_fail(run):
    assert "Verification inconclusive" in run(*TOKENS, "--verify")[1]
    np.savez("example.npz", ids=np.arange(100, 108).reshape(2, 4))
    status, text = run(*TOKENS, "--verify", "--example", "example.npz")
    assert (status, "Verification passed B=2 T=4 passed" in text) == (0, True)


def test_verify_is_inconclusive_on_empty_outputs(run):
    status, text = run("out.onnx", "--method", "nothing", "--input", "f32[N]", "--verify")
    assert (status, "Verification inconclusive" in text) == (3, True)


def test_a_random_model_is_inconclusive_unless_its_noise_is_tolerated(run):
    noisy = ("out.onnx", "--method", "noisy", "--input", "f32[N]", "--verify")
    status, text = run(*noisy)
    assert (status, "the model is random" in text) == (3, True)
    assert run(*noisy, "--atol", "1")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("out.onnx", "--input", "i64[B,5]", "--input", "f32[1]"), 1, "cannot run on these inputs"),
        (("out.onnx", "--input", "i64[B,T"), 2, "expected ']'"),
        (("missing/out.onnx", *TOKENS[1:]), 2, "cannot write"),
        (("model.pt", *TOKENS[1:]), 2, "the model itself"),
        ((*TOKENS, "--example", "model.onnx"), 2, "cannot read"),
    ],
)
def test_errors(run, tmp_path, arguments, status, message):
    found, text = run(*arguments)
    assert (found, message in text) == (status, True)
    assert [path.name for path in tmp_path.iterdir()] == ["model.pt"]


def test_a_traced_file_needs_no_spec(run):
    torch.jit.trace(nn.Conv1d(3, 4, 1), torch.ones(2, 3, 5)).save("model.pt")
    assert run("out.onnx")[0] == 0
    assert output_shapes(onnx.load("out.onnx")) == [["S0", 4, "S1"]]


class Baked(nn.Module):
    def forward(self, x):
        return x.view(int(x.size(0)), 2, 3)


def test_a_baked_size_is_reported_or_freed(run):
    torch.jit.trace(Baked(), torch.ones(5, 6)).save("model.pt")
    assert "B cannot vary freely" in run("out.onnx", "--input", "f32[B,6]")[1]
    status, text = run("out.onnx", "--input", "f32[B,6]", "--generalize", "--verify")
    assert (status, "Verification passed" in text) == (0, True)
    assert output_shapes(onnx.load("out.onnx")) == [["B", 2, 3]]


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.ones(2)

    def forward(self, x):
        self.total = self.total + x.sum(0)
        return {"total": self.total, "same": x}, [x[x > 0], x[:1]]


def test_lifted_state_is_listed_with_its_first_value(run):
    torch.jit.script(Counter()).save("model.pt")
    status, text = run("out.onnx", "-i", "f32[B,2]")
    assert (status, "attribute 'total'" in text, "--lift-state" in text) == (1, True, True)
    status, text = run("out.onnx", "-i", "f32[B,2]", "--lift-state", "--verify")
    assert status == 0
    assert "state.total next_state.total first 1.0 everywhere, of shape [2]" in text
    assert "over 5 calls in a row" in text
    assert "NonZero 1 nodes" in text


@pytest.mark.parametrize(
    ("pick", "names"),
    [
        (["output.1.1", "0.total = sum"], ["output.1.1", "sum"]),
        (["1=rows,0.same"], ["rows.0", "rows.1", "output.0.same"]),
    ],
)
def test_outputs_are_picked_and_named(run, pick, names):
    torch.jit.script(Counter()).save("model.pt")
    status, text = run("out.onnx", "-i", "f32[B,2]", "--lift-state", "--verify", "--pick", *pick)
    assert (status, "Verification passed" in text) == (0, True)
    assert [port.name for port in onnx.load("out.onnx").graph.output] == [
        *names,
        "next_state.total",
    ]


@pytest.mark.parametrize(
    ("pick", "message"),
    [
        (["2"], "no output 'output.2' to pick; the model returns output.0.total, output.0.same,"),
        (["0.same=x"], "would be named 'x'"),
        (["1", "1.0"], "pick the same output"),
    ],
)
def test_a_bad_pick_is_named(run, pick, message):
    torch.jit.script(Counter()).save("model.pt")
    status, text = run("out.onnx", "-i", "f32[B,2]", "--freeze-state", "--pick", *pick)
    assert (status, message in text) == (2, True)
