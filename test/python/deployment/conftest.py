import onnx
import pytest
import torch
from torch import nn

import shapeprop
from onnx_side.claims import parse
from shapeprop.cli import main


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def command(*arguments):
        status = main([*map(str, arguments)])
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def exported():
    def export(model, *specs, **options):
        script = torch.jit.script(model.eval() if isinstance(model, nn.Module) else model)
        shapeprop.export_specs(script, specs, "model.onnx", **options)
        return "model.onnx"

    return export


@pytest.fixture
def strided(exported):
    """It takes a height and a width from 12 that are multiples of 4."""
    model = nn.Sequential(nn.PixelUnshuffle(4), nn.Conv2d(48, 8, 3))
    return exported(model, "f32[B,3,H,W]", input_names=["image"])


@pytest.fixture
def written():
    def write(text, opset=18, **metadata):
        model = parse(text, opset)
        onnx.helper.set_model_props(model, {f"shapeprop.{k}": v for k, v in metadata.items()})
        onnx.save(model, "model.onnx")
        return "model.onnx"

    return write
