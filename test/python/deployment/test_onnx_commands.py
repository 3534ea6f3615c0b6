"""What `annotate` and `infer` say of an ONNX file, and that no job on one needs torch."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import onnx
import pytest
import torch

import shapeprop
from shapeprop.annotation_check import verify_annotated
from shapeprop.inspection import Inspection

ROOT = Path(__file__).parents[3]
PICKER = """(float[B,T] x) => (int64[] y) {
    s = Constant<value_ints = [0, 4, -1]>() r = Reshape(x, s) n = NonZero(r)
    y = Concat<axis = 1>(n, n) }"""


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(
    "command", [("annotate", "model.onnx", "out.onnx"), ("infer", "model.onnx")]
)
def test_ports_constraints_and_origins(run, written, command):
    written(PICKER)
    status, out, _ = run(*command)
    assert status == 0
    assert re.search(r"x +f\w*32\[B, T\]", out) and re.search(r"y +i\w*64\[3, 2\*u0\]", out)
    assert "T % 4 == 0 Reshape at r" in lines(out)
    assert "u0 at least 0, at most B*T from NonZero at n" in lines(out)


def test_the_report_of_an_onnx_file(run, written):
    report = json.loads(run("infer", written(PICKER), "--json", "-i", "f32[2,8]")[1])
    assert (report["format"], report["inputs"][0]["shape"]) == (1, [2, 8])
    assert [(value["op"], value["shape"]) for value in report["values"]][1] == (
        "Reshape",
        [2, 4, 2],
    )
    assert run("infer", "model.onnx", "--method", "other")[0] == 2


def test_verifying(run, written):
    written(PICKER.replace("B,T", "1,8"))
    status, out, _ = run(
        "annotate", "model.onnx", "out.onnx", "-i", "[B,T]", "--simplify", "--verify"
    )
    assert status == 0 and "Verification passed" in out
    assert len([line for line in lines(out) if re.fullmatch(r"B=\d+ T=\d+ passed", line)]) == 4
    written("(float[N] x) => (float[N] y) { y = local.Mystery(x) }")
    status, out, _ = run("annotate", "model.onnx", "other.onnx", "--verify")
    assert status == 3 and "the original does not load" in out and Path("other.onnx").exists()


@pytest.mark.parametrize(
    ("fault", "detail"), [("shape", "'h' is stated to be"), ("node", "'y' differs")]
)
def test_verifying_finds_faults(written, fault, detail):
    path = written("(float[B,T] x) => (float[] y) { h = Transpose(x) y = Relu(h) }")
    model = shapeprop.annotate(onnx.load(path))
    if fault == "shape":
        model.graph.value_info[0].type.tensor_type.shape.dim[0].dim_param = "Max(2, T)"
    else:
        model.graph.node[1].op_type = "Abs"
    serialized = model.SerializeToString()
    last = verify_annotated(path, serialized, Inspection(serialized))[-1]
    assert last.status == "failed" and detail in last.detail


def test_without_torch(written):
    written(PICKER)
    torch.jit.script(torch.nn.ReLU()).save("m.pt")
    program = """if True:
        import sys
        sys.modules["torch"] = None
        import shapeprop
        from shapeprop.cli import main
        for line in ["--help", "annotate model.onnx a.onnx", "check a.onnx -i 2x8", "infer a.onnx"]:
            assert main(line.split()) == 0
        assert not {"onnx", "numpy"} & sys.modules.keys()
        assert main("annotate model.onnx a.onnx --verify".split()) == 0
        assert main("deploy a.onnx --for triton -o r".split()) == 0
        assert shapeprop.annotation.operators_with_rules() and shapeprop.trtexec_profile
        assert main("export m.pt m.onnx".split()) == 2"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "need torch: install torch==" in done.stderr


def test_every_public_name_resolves():
    assert all(getattr(shapeprop, name).__name__ == name for name in shapeprop.__all__)
    assert set(shapeprop.__all__) <= set(dir(shapeprop))
    assert not hasattr(shapeprop, "absent") and not hasattr(shapeprop, "a.b")


def test_there_is_one_version(run, strided):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert shapeprop.__version__ == onnx.load(strided).producer_version == version
    assert run("--version")[:2] == (0, f"shapeprop {version}\n")


def test_the_page_on_deploying(run):
    page = (ROOT / "docs/deploy.md").read_text()
    blocks = re.findall(r"```(python|console)\n(.*?)```", page, re.DOTALL)
    names = {}
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        for command, shown in re.findall(
            r"^\$ shapeprop (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE
        ):
            _, out, err = run(*shlex.split(command))
            assert err + out == shown
    assert Path("models/model/config.pbtxt").exists()
