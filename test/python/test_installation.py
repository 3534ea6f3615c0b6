"""What happens beside another torch, and where the native code is found."""

import subprocess
import sys

import onnx
import pytest
import torch

import shapeprop
from onnx_side.claims import parse


def run_python(program, folder):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_another_torch_is_refused_before_any_native_code_loads(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.9.1+cpu'")
    done = run_python(
        "import _shapeprop_command as c; import sys; sys.argv[1:] = ['stats', '.']; exit(c.main())",
        tmp_path,
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert f"built for torch {torch.__version__.rpartition('.')[0]}, but torch 2.9.1+cpu" in line


@pytest.mark.parametrize(
    "removal",
    [
        "sys.modules['torch.onnx._internal.torchscript_exporter'] = None",
        "del torch.onnx._internal.torchscript_exporter.utils._run_symbolic_function",
    ],
)
def test_nothing_needs_the_private_parts_of_the_exporter(tmp_path, removal):
    torch.jit.script(torch.nn.ReLU()).save(str(tmp_path / "m.pt"))
    onnx.save(parse("(float[B] x) => (float[] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    program = f"""if True:
        import sys, torch.onnx
        {removal}
        from shapeprop.cli import main
        assert main(["infer", "m.pt", "-i", "f32[B]"]) == 0
        assert main(["annotate", "m.onnx", "m.onnx"]) == 0
        assert main(["export", "m.pt", "out.onnx", "-i", "f32[B]"]) == 0"""
    done = run_python(program, tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_library_and_its_cmake_package_can_be_found():
    shapeprop.analyze(torch.jit.script(torch.nn.ReLU()), ["f32[B]"])
    with open("/proc/self/maps") as mapped:
        assert str(shapeprop.library_path()) in mapped.read()
    prefix = shapeprop.cmake_prefix_path()
    places = [prefix, prefix / "lib/cmake/shapeprop"]
    assert any((place / "shapeprop-config.cmake").is_file() for place in places)
