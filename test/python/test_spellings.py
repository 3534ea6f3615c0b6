"""Inputs as people give them, for both `infer` and `annotate`."""

import json

import onnx
import pytest
import torch
from onnx import helper

from onnx_side.claims import shapes
from shapeprop.cli import main


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "模型 é").mkdir()
    return tmp_path / "模型 é"


def inferred(folder, options, capsys):
    torch.jit.script(torch.nn.Identity()).save(str(folder / "größe.pt"))
    assert main(["infer", str(folder / "größe.pt"), "--json", *options]) == 0
    [output] = json.loads(capsys.readouterr().out)["outputs"]
    return output["dtype"], output["shape"]


def annotated(folder, options, dtype, name="input"):
    code = {"float32": onnx.TensorProto.FLOAT, "int64": onnx.TensorProto.INT64}[dtype]
    ports = [[helper.make_tensor_value_info(port, code, None)] for port in (name, "y")]
    graph = helper.make_graph([helper.make_node("Identity", [name], ["y"])], "g", *ports)
    path = folder / "größe.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    assert main(["annotate", str(path), str(path), *options]) == 0
    return shapes(onnx.load(path))["y"]


IMAGE = ["B", 3, "H", "W"]


@pytest.mark.parametrize(
    ("spec", "dtype", "shape"),
    [
        (" input : f32 [ B , 3,H, W, ] ", "float32", IMAGE),
        ("F32[B,3,H,W]", "float32", IMAGE),
        ("Float32[B,3,H,W]", "float32", IMAGE),
        ("torch.float32(B, 3, H, W)", "float32", IMAGE),
        ("long[B,T]", "int64", ["B", "T"]),
        ("torch.LONG[B,T]", "int64", ["B", "T"]),
        ("(B, 3, H, W)", "float32", IMAGE),
        ("[B,3,H,W]", "float32", IMAGE),
        ("B,3,H,W", "float32", IMAGE),
        ("(B,)", "float32", ["B"]),
        ("1x3x224x224", "float32", [1, 3, 224, 224]),
        ("input=1 x 3 x 224 x 224", "float32", [1, 3, 224, 224]),
        ("i64[1x128]", "int64", [1, 128]),
        ("Bx3xHxW", "float32", IMAGE),
        ("?x3x-1", "float32", ["S0", 3, "S1"]),
        ("f32[?, 3, -1]", "float32", ["S0", 3, "S1"]),
        ("f32[batch size, batch-size]", "float32", ["batch size", "batch-size"]),
        ("batch size, 3", "float32", ["batch size", 3]),
        ("f32[box2]", "float32", ["box2"]),
        ("f32[Min(4, T)]", "float32", ["Min(4, T)"]),
        ("f32[max_len, 批量, 2*größe]", "float32", ["max_len", "批量", "2*größe"]),
    ],
)
def test_spellings(folder, capsys, spec, dtype, shape):
    assert inferred(folder, ["-i", spec], capsys) == (dtype, shape)
    assert annotated(folder, ["-i", spec], dtype) == shape


def test_a_missing_dtype_is_the_one_that_the_file_declares(folder):
    assert annotated(folder, ["-i", "(B, T)"], "int64") == ["B", "T"]


@pytest.mark.parametrize("name", ["input:0", "onnx::Conv_0", "input.1", "画像"])
def test_the_names_that_exporters_give_inputs(folder, name):
    assert annotated(folder, ["-i", f"{name}:f32[B,3]"], "float32", name) == ["B", 3]


def test_a_name_with_a_space_takes_a_range(folder, capsys):
    options = ["-i", "f32[batch size, T]", "--range", "batch size=8..8"]
    assert inferred(folder, options, capsys)[1] == [8, "T"]
