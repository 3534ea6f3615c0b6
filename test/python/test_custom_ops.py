import json
import subprocess
import sys
from pathlib import Path

import onnx
import torch

import shapeprop  # noqa: F401  Loads the library, which the test then finds.
from onnx_side.claims import dims

PROGRAM = """
import sys, torch
torch.ops.load_library(sys.argv[1])
model = torch.jit.load(sys.argv[2])
print(torch.ops.shapeprop.infer(model, ["f32[B,3,H,W]"], assume=["H % 2 == 0"]))
torch.ops.shapeprop.export_onnx(model, ["f32[B,3,H,W]"], sys.argv[3], assume=["H % 2 == 0"])
assert "shapeprop" not in sys.modules
"""


def test_the_ops_need_no_python_package(tmp_path):
    mapped = Path("/proc/self/maps").read_text().splitlines()
    library = next(line.split(maxsplit=5)[5] for line in mapped if "libshapeprop.so" in line)
    torch.jit.script(torch.nn.Conv2d(3, 8, 3, 2, 1)).save(str(tmp_path / "m.pt"))
    command = [sys.executable, "-I", "-c", PROGRAM, library, tmp_path / "m.pt", tmp_path / "m.onnx"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert report["outputs"][0]["shape"] == ["B", 8, "H//2", "(W + 1)//2"]
    assert dims(onnx.load(tmp_path / "m.onnx").graph.output[0]) == report["outputs"][0]["shape"]
