"""Models as they come: in half precision, saved on a GPU, and wanted at any opset."""

import io
import zipfile

import claims
import onnx
import pytest
import torch
from exported import exported, output_shapes, reloaded
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch import nn

import shapeprop
from shapeprop import cli


class Hybrid(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.GELU())
        self.norm, self.project = nn.LayerNorm(8), nn.Linear(8, 24)

    def forward(self, x):
        x = nn.functional.interpolate(self.stem(x), scale_factor=2.0)
        tokens = self.norm(x.flatten(2).transpose(1, 2))
        q, k, v = self.project(tokens[:, :20]).chunk(3, -1)
        scores = q @ k.transpose(1, 2) / q.size(-1) ** 0.5
        scores[:, :, 0] = 0.0
        offsets = torch.arange(scores.size(1), device=x.device).to(x.dtype)
        return (scores + offsets).softmax(-1) @ v, nn.functional.adaptive_avg_pool2d(x, [3, 2])


SHAPES = [["B", "Min(20, 4*((H + 1)//2)*((W + 1)//2))", 8], ["B", 8, 3, 2]]


@pytest.mark.parametrize(
    "opset", range(11, torch.onnx._constants.ONNX_TORCHSCRIPT_EXPORTER_MAX_OPSET + 1)
)
def test_every_opset(opset):
    proto = exported(reloaded(Hybrid()), "f32[B,3,H,W]", opset=opset, rtol=1e-3)
    assert output_shapes(proto) == SHAPES


def test_float16():
    proto = exported(reloaded(Hybrid().half()), "f16[B,3,H,W]", rtol=None)
    assert output_shapes(proto) == SHAPES
    assert {port.type.tensor_type.elem_type for port in proto.graph.output} == {
        onnx.TensorProto.FLOAT16
    }


def test_an_operator_that_onnx_has_only_in_float32():
    exported(reloaded(nn.CELU(0.5)), "f16[B,T]", rtol=None)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.project = nn.LayerNorm(8), nn.Linear(8, 8)

    def forward(self, x):
        y = self.project(self.norm(x)).view(x.size(0), -1, 4)
        return (y @ y.transpose(1, 2) * 0.5).softmax(-1)


class MatMul(OpRun):
    """The evaluator's own returns float32 for bfloat16."""

    def _run(self, a, b):
        return ((a @ b).astype(a.dtype),)


def test_bfloat16():
    """ONNX Runtime has few such kernels on the CPU, so the file is run by ONNX's own evaluator."""
    model, file = reloaded(Block().bfloat16()), io.BytesIO()
    summary = shapeprop.export_specs(model, "bf16[B,T,8]", file, opset_version=18)
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    assert output_shapes(proto) == [["B", "2*T", "2*T"]]
    assert shapeprop.verify(model, file.getvalue(), summary).status == "inconclusive"
    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    for shape in [(1, 1, 8), (2, 5, 8), (3, 2, 8)]:
        x = torch.randn(shape).bfloat16()
        (got,) = ReferenceEvaluator(proto, new_ops=[MatMul]).run(
            None, {"x": x.float().numpy().astype(bfloat16)}
        )
        assert got.dtype == bfloat16
        torch.testing.assert_close(
            torch.tensor(got.astype("float32")), model(x).float(), rtol=0, atol=0.05
        )


class MakesTensors(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        steps = torch.arange(x.size(0), device=x.device)
        return self.linear(x.to(torch.device("cpu"))) + steps[:, None] + torch.ones(4)


def as_if_saved_on_a_gpu(saved, path):
    """Its storages, and the devices that a trace wrote into its code, say cuda:0."""
    with zipfile.ZipFile(io.BytesIO(saved)) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith(("data.pkl", "constants.pkl")):
                data = data.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0")
            if name.endswith(".py"):
                data = data.replace(b'device("cpu")', b'device("cuda:0")')
            target.writestr(name, data)


def test_a_file_saved_on_a_gpu(tmp_path, capsys):
    path = tmp_path / "gpu.pt"
    as_if_saved_on_a_gpu(torch.jit.trace(MakesTensors(), torch.ones(3, 4)).save_to_buffer(), path)
    assert "cuda:0" in torch.jit.load(path, "cpu").code
    assert (
        cli.main(["export", str(path), str(tmp_path / "m.onnx"), "-i", "f32[B,4]", "--verify"]) == 0
    )
    assert "Verification passed" in capsys.readouterr().out
    assert claims.dims(onnx.load(tmp_path / "m.onnx").graph.output[0]) == ["B", 4]


@pytest.mark.parametrize("opened", [str, lambda path: torch.jit.load(path, "cpu")])
def test_a_file_saved_on_a_gpu_verifies_from_python(tmp_path, opened):
    path, file = tmp_path / "gpu.pt", io.BytesIO()
    as_if_saved_on_a_gpu(torch.jit.trace(MakesTensors(), torch.ones(3, 4)).save_to_buffer(), path)
    model = opened(path)
    summary = shapeprop.export_specs(model, ["f32[B,4]"], file)
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"
    assert isinstance(model, str) or "cuda:0" in model.code


def test_a_model_in_training_mode_verifies_as_exported_and_stays_as_it_was():
    model, file = torch.jit.script(nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())), io.BytesIO()
    summary = shapeprop.export_specs(model, ["f32[B,4]"], file)
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"
    assert all(module.training for module in model.modules())
    assert model.state_dict()["0.num_batches_tracked"] == 0
