import json
import os
import signal
import time

import onnx
import pytest
import torch
from torch import nn

from shapeprop import survey
from shapeprop.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    (folder / "deep").mkdir()
    convolution = torch.jit.trace(nn.Conv2d(3, 4, 1), torch.ones(1, 3, 8, 8))
    for name in ("a", "b", "deep/c"):
        convolution.save(str(folder / f"{name}.pt"))
    declared = {"vector": "f32[N]", "static": "f32[2,3]", "square": "f32[B,3,H,H]", "unknown": None}
    for name, spec in declared.items():
        torch.jit.script(nn.ReLU()).save(str(folder / f"{name}.pt"))
        if spec:
            (folder / f"{name}.json").write_text(json.dumps({"inputs": {"x": spec}}))
    (folder / "junk.pt").write_text("junk")
    (folder / "junk.onnx").write_text("junk")
    text = """<ir_version: 8, opset_import: ["": 17, "x": 1]>
        g (float[batch, ?] b, float[2] s, float[batch] a) => (float[?] y) { y = x.Odd(a, b, s) }"""
    onnx.save(onnx.parser.parse_model(text), folder / "odd.onnx")
    return folder


def test_signatures_are_counted_rarest_first(folder, capsys):
    assert main(["stats", str(folder), "--jobs", "2"]) == 0
    table, unread = capsys.readouterr().out.split("Without a signature")
    *counts, title, missing = table.splitlines()
    assert "junk.pt is not a TorchScript file" in unread
    assert counts == [
        "      1 [(S0,),(S0,S1)]",
        "      1 [(S0,)]",
        "      1 [(S0,3,S1,S1)]",
        "      1 []",
        "      3 None",
        "      3 [(S0,3,S1,S2)]",
    ]
    assert title == "Operators without a rule"
    assert "Odd" in missing


def test_a_crash_or_a_hang_costs_only_its_row(folder, capsys, monkeypatch):
    def load(path, real=survey.load):
        if path.name == "a.pt":
            os.kill(os.getpid(), signal.SIGKILL)
        if path.name == "static.pt":
            time.sleep(60)
        return real(path)

    monkeypatch.setattr(survey, "load", load)
    assert main(["stats", str(folder), "--json", "--jobs", "1", "--timeout", "2"]) == 0
    rows = {
        os.path.relpath(row["path"], folder): row["signature"] or row["error"]
        for row in map(json.loads, capsys.readouterr().out.splitlines())
    }
    assert len(rows) == 10
    assert rows["a.pt"] == "it crashed"
    assert rows["static.pt"] == "it took over 2 s"
    assert rows["b.pt"] == "[(S0,3,S1,S2)]"
    assert rows["vector.pt"] == "[(S0,)]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "is not JSON"),
        ("[]", "must hold an object"),
        ('{"inputs": 3}', "must map names to specs"),
        ('{"inputs": {"x": "f32[B"}}', "f32[B"),
    ],
)
def test_a_malformed_description_is_named(text, cause, tmp_path, capsys):
    torch.jit.script(nn.ReLU()).save(str(tmp_path / "m.pt"))
    (tmp_path / "m.json").write_text(text)
    assert main(["stats", str(tmp_path)]) == 0
    line = capsys.readouterr().out.splitlines()[-1]
    assert "m.json" in line and cause in line


def test_mobile_files_count_and_similar_names_stay_apart(tmp_path):
    torch.jit.script(nn.ReLU())._save_for_lite_interpreter(str(tmp_path / "m.ptl"))
    (tmp_path / "m.json").write_text('{"inputs": ["f32[seq len,seq_len,seq len]"]}')
    (path,) = survey.models_in(tmp_path)
    assert survey.survey(path).signature == "[(S0,S1,S0)]"


def test_bad_usage(tmp_path, capsys):
    assert main(["stats", str(tmp_path / "absent")]) == 2
    assert main(["stats", str(tmp_path), "--jobs", "0"]) == 2
    assert "is not a folder" in capsys.readouterr().err
