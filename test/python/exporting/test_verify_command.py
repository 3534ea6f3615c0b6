"""What `export --verify` reads and leaves on disk."""

import contextlib
import io
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from shapeprop.cli import main, staging
from shapeprop.verification import read_example, write_example

BIT_FOR_BIT = ("--rtol", "0", "--atol", "0")


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    torch.jit.script(nn.Sequential(nn.Linear(64, 64), nn.GELU())).save("model.pt")

    def run(*arguments, spec="f32[B,64]"):
        status = main(["export", "model.pt", "model.onnx", "-i", spec, *arguments])
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


def files():
    return sorted(path.name for path in Path().iterdir())


def test_a_file_that_fails_is_kept_aside_with_inputs_that_fail_again(run):
    assert run("--verify", spec="f32[2,64]")[0] == 0
    assert files() == ["model.onnx", "model.pt"]
    good = Path("model.onnx").read_bytes()
    status, text = run("--verify", *BIT_FOR_BIT)
    assert (status, "The first value that differs is the result of aten::" in text) == (1, True)
    assert Path("model.onnx").read_bytes() == good
    assert files() == ["model.failed.npz", "model.failed.onnx", "model.onnx", "model.pt"]
    assert onnx.load("model.failed.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_param
    status, text = run("--example", "model.failed.npz", *BIT_FOR_BIT)
    assert (status, "B=2 failed example" in text) == (1, True)


def test_weights_that_lie_apart_follow_their_file(run):
    def publish(factor, target):
        model = onnx.load("source.onnx")
        for weight in model.graph.initializer:
            weight.raw_data = (onnx.numpy_helper.to_array(weight) * factor).tobytes()
        with staging.staged("model.onnx") as file:
            with contextlib.chdir(file.parent):  # onnx looks there for a file of that name.
                onnx.save(model, file.name, save_as_external_data=True, location="model.onnx.data")
            staging.publish(file, target)

    def result(path):
        return onnxruntime.InferenceSession(path).run(None, {"input": np.ones((1, 64), "f")})[0]

    run()
    Path("model.onnx").rename("source.onnx")
    publish(1, "model.onnx")
    publish(0, staging.failed_name("model.onnx", ".onnx"))
    assert {"model.onnx.data", "model.failed.onnx.data"} < set(files())
    assert np.array_equal(result("model.onnx"), result("source.onnx"))
    assert not result("model.failed.onnx").any()


def test_an_npy_file_is_the_first_input(run):
    np.save("x.npy", np.asfortranarray(np.linspace(-1, 1, 7 * 64).reshape(7, 64).astype(">f8")))
    status, text = run("--example", "x.npy")
    assert (status, "B=7 passed example" in text) == (0, True)


def saved(save, *arrays):
    file = io.BytesIO()
    save(file, *arrays)
    return file.getvalue()


ARCHIVE = saved(np.savez_compressed, np.arange(64.0)[None])
BAD_EXAMPLES = {
    "empty": (b"", "it is empty"),
    "text": (b"1, 2, 3", "neither an .npy nor an .npz file"),
    "no arrays": (saved(np.savez), "holds no arrays"),
    "torch": (saved(lambda file: torch.save(torch.ones(1, 64), file)), "holds no arrays"),
    "objects": (saved(np.save, np.array([{}])), "cannot read the example"),
    "cut archive": (ARCHIVE[:-30], "cannot read the example"),
    "damaged archive": (ARCHIVE[:70] + bytes(40) + ARCHIVE[110:], "cannot read the example"),
    "cut array": (saved(np.save, np.ones((1, 64)))[:-9], "cannot read the example"),
    "transposed": (saved(np.save, np.ones((64, 2))), "has the shape [64, 2]"),
}


@pytest.mark.parametrize("name", BAD_EXAMPLES)
def test_a_bad_example_is_named_and_nothing_is_written(run, name):
    content, message = BAD_EXAMPLES[name]
    Path("example").write_bytes(content)
    status, text = run("--example", "example")
    assert (status, message in text) == (2, True), text
    assert files() == ["example", "model.pt"]


def test_inputs_of_any_name_can_be_saved(tmp_path):
    arrays = {name: np.array(at) for at, name in enumerate(["file", "allow_pickle", "a/b:0", "é"])}
    write_example(tmp_path / "inputs.npz", arrays)
    assert read_example(tmp_path / "inputs.npz") == arrays
