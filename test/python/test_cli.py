import json
import os
import subprocess
import sys
import zipfile

import onnx
import pytest
import torch
from torch import nn

from shapeprop.cli import main


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 4, 4)
        self.blocks = nn.Sequential(nn.ReLU(), nn.ReLU(), nn.ReLU())

    def forward(self, image, scale: float = 2.0):
        return self.blocks(self.stem(image)).flatten(2) * scale

    @torch.jit.export
    def positives(self, x):
        return x.nonzero()

    @torch.jit.export
    def foreign(self, x):
        return torch.ops.cli_test.mystery(torch.ops.cli_test.mystery(x))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    library = torch.library.Library("cli_test", "DEF")
    library.define("mystery(Tensor x) -> Tensor")
    path = tmp_path_factory.mktemp("cli") / "modèle [bold].pt"
    torch.jit.script(Patches()).save(str(path))
    yield str(path)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([*map(str, arguments)])
        out, err = capsys.readouterr()
        return status, [" ".join(line.split()) for line in out.splitlines()], err

    return run


def test_infer_prints_what_a_person_needs(run, model):
    status, lines, _ = run("infer", model, "--input", "f32[B,3,H,W]", "--assume", "W % 4 == 0")
    assert status == 0
    assert {
        "image f32[B, 3, H, W]",
        "scale float 2.0 (default)",
        "stem f32[B, 8, H//4, W//4]",
        "blocks f32[B, 8, H//4, W//4]",
        "B, H, W in 1..16777216",
        "W % 4 == 0",
        "positives",
    } <= {line.replace("blocks.0 to 2", "blocks") for line in lines}
    line = Patches.forward.__code__.co_firstlineno + 1
    assert f"H >= 4 aten::conv2d at test_cli.py:{line}, in stem" in lines


def test_all_and_json_list_every_value(run, model):
    _, [text], _ = run("infer", model, "-i", "f32[B,3,8,8]", "--json")
    report = json.loads(text)
    assert report["outputs"][0]["shape"] == ["B", 8, 4]
    _, lines, _ = run("infer", model, "-i", "f32[B,3,8,8]", "--all")
    assert sum(line.startswith("%") for line in lines) == len(report["values"]) > 5


@pytest.mark.parametrize("text", ["N=0..9", " N = 0 .. 9", "N=0:9", "N=0-9", "N=[0, 9]"])
def test_method_and_range(run, model, text):
    _, lines, _ = run("infer", model, "--method", "positives", "-i", "f32[N]", "--range", text)
    assert {"N in 0..9", "0 i64[u0, 1]", "u0 at least 0, at most N"} <= set(lines)


def test_operators_without_a_rule_are_counted(run, model):
    status, lines, _ = run("infer", model, "--method", "foreign", "-i", "f32[N]")
    assert status == 0
    assert "Constraints (the model may have more)" in lines
    assert any(line.startswith("cli_test::mystery 2x at test_cli.py:") for line in lines)


def test_a_model_that_cannot_run_exits_with_1(run, model):
    status, lines, err = run("infer", model, "-i", "f32[B,4,H,W]")
    assert (status, lines) == (1, [])
    assert "aten::conv2d" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-i", "f32[B,3"], "expected ']'"),
        (["-i", "f33[B]"], "'f33' is not a dtype"),
        (["-i", "mask:f32[B]"], "there is no input 'mask'"),
        (["-i", "f32[B]", "--method", "encode"], "no method 'encode'"),
        (["-i", "f32[B]", "--method", "\udcff"], "no method"),
        (["-i", "f32[B]", "--range", "B"], "such as P=0..4096"),
        (["-i", "f32[B]", "--range", "B=5..2"], "is empty"),
        (["-i", "f32[B]", "--range", "B=1..2", "--range", "B=1..3"], "two ranges"),
        (["-i", "f32[B]", "--assume", "Q > 1"], "'Q'"),
        (["--load-library", "absent.so"], "absent.so"),
        (["--frobnicate"], "unrecognized arguments"),
    ],
)
def test_bad_usage_exits_with_2(run, model, arguments, message):
    status, lines, err = run("infer", model, *arguments)
    assert (status, lines) == (2, [])
    assert message in err


def write_zip(path, name):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, "x")


def write_truncated(path):
    torch.jit.script(nn.ReLU()).save(str(path))
    path.write_bytes(path.read_bytes()[:300])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.touch(), "not a TorchScript file"),
        (lambda path: path.write_text("version https://git-lfs"), "Git LFS pointer"),
        (lambda path: torch.save(nn.Linear(1, 1).state_dict(), path), "state_dict"),
        (lambda path: torch.save(nn.Linear(1, 1), path), "pickled module"),
        (lambda path: write_zip(path, "m/archive_format"), ".pt2"),
        (lambda path: write_zip(path, "m/notes.txt"), "zip archive"),
        (lambda path: write_zip(path, "m/constants.pkl"), "corrupt"),
        (write_truncated, "truncated"),
    ],
)
def test_other_files_are_named_as_what_they_are(run, tmp_path, write, message):
    write(tmp_path / "m.pt")
    status, _, err = run("infer", tmp_path / "m.pt", "-i", "f32[B]")
    assert status == 2
    assert message in err


def test_annotate(run, tmp_path):
    text = """<ir_version: 8, opset_import: ["": 17]>
        doubled (float[N] x) => (float[?] y) { y = Concat<axis = 0>(x, x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "in.onnx")
    assert run("annotate", tmp_path / "in.onnx", tmp_path / "out.onnx")[0] == 0
    [output] = onnx.load(tmp_path / "out.onnx").graph.output
    assert output.type.tensor_type.shape.dim[0].dim_param == "2*N"
    assert run("annotate", tmp_path / "absent.onnx", tmp_path / "out.onnx")[0] == 2


def test_text_stays_text(run, model):
    _, _, err = run("infer", "[red]:smile:\x1b[2J.pt")
    assert "[red]:smile:\\x1b[2J.pt" in err
    _, lines, _ = run("infer", model, "--method", "positives", "-i", "f32['[b]\x1b]0;x\x07']")
    assert "x f32[[b]\\x1b]0;x\\x07]" in lines
    _, _, err = run("infer", model, "--\x1b[2J")
    assert "--\\x1b[2J" in err


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr("shapeprop.loading.load", interrupt)
    assert run("infer", __file__) == (130, [], "")


def test_a_closed_pipe_ends_quietly(tmp_path):
    torch.jit.script(nn.ReLU()).save(str(tmp_path / "m.pt"))
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "_shapeprop_command", "infer", tmp_path / "m.pt", "-if32[B]"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
